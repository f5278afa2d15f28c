"""Every format as a raw buffer, in and out, against the layouts that TensorRT documents."""

import math
import random

import numpy as np
import pytest
import torch

from cases import Cases, random_format


def pad_axis(x, axis, multiple, filler):
    widths = [(0, 0)] * x.ndim
    widths[axis] = (0, -x.shape[axis] % multiple)
    return np.pad(x, widths, constant_values=filler)


def blocked(lanes):
    def pack(x, filler):
        x = pad_axis(x, 1, lanes, filler)
        return np.moveaxis(x.reshape(len(x), -1, lanes, *x.shape[2:]), 2, -1)

    return pack


def channel_last(lanes):
    return lambda x, filler: np.moveaxis(pad_axis(x, 1, lanes, filler), 1, -1)


def dla_linear(x, filler):
    return pad_axis(x, -1, 64 // x.itemsize, filler)


def dla_hwc4(x, filler):
    return pad_axis(channel_last(4)(x, filler), 2, 64 // (4 * x.itemsize), filler)


IMAGE, VOLUME = (2, 19, 3, 5), (2, 35, 2, 3, 5)
FORMATS = {
    "linear": (IMAGE, lambda x, filler: x),
    "chw2": (IMAGE, blocked(2)),
    "chw4": (IMAGE, blocked(4)),
    "chw16": (IMAGE, blocked(16)),
    "chw32": (IMAGE, blocked(32)),
    "cdhw32": (VOLUME, blocked(32)),
    "hwc": (IMAGE, channel_last(1)),
    "hwc8": (IMAGE, channel_last(8)),
    "hwc16": (IMAGE, channel_last(16)),
    "dhwc": (VOLUME, channel_last(1)),
    "dhwc8": (VOLUME, channel_last(8)),
    "dla_linear": (IMAGE, dla_linear),
    "dla_hwc4": ((2, 3, 3, 5), dla_hwc4),
}


@pytest.mark.parametrize(("type_name", "dtype"), [("f16", np.float16), ("i8", np.int8)])
def test_raw_buffers(netrun, device, type_name, dtype):
    """What lies in an input's padding has no effect, and an output's padding is zero."""
    rng = np.random.default_rng(0)
    garbage = np.nan if dtype == np.float16 else 99
    lines, arguments, expected = [], [], {}
    for name, (shape, pack) in FORMATS.items():
        x = rng.integers(-50, 50, shape).astype(dtype)
        pack(x, garbage).tofile(netrun.folder / f"{name}.bin")
        lines += [
            f"input {name}_in: {type_name}{list(shape)} @format({name})",
            f"output {name}_plain = {name}_in",
            f"output {name}_packed = {name}_in + 1 @format({name})",
        ]
        arguments += ["--input", f"{name}_in={name}.bin"]
        expected |= {f"{name}_plain": x, f"{name}_packed": pack(x + 1, 0)}
    for name in expected:
        arguments += ["--output", f"{name}={name}.bin"]
    netrun("run", netrun.script("\n".join(lines)), *arguments, "--device", device)
    for name, values in expected.items():
        np.testing.assert_array_equal(np.fromfile(netrun.folder / f"{name}.bin", dtype), values.ravel(), name)


def test_the_cheapest_allowed_format_is_chosen(netrun):
    script = netrun.script(
        """
        input x: f16[1, 3, 32, 32] @format(linear, hwc8)
        output y = conv(x, full([16, 3, 3, 3], 0.1, f16), pad = 1) @format(chw32, hwc8)
        output z = max_pool(x, 2, 2) @format(chw16, chw2, chw4)
        """
    )
    tensors = netrun.json("inspect", script, "--target", "sm_90")["tensors"]
    keys = ["format", "strides", "vectorized_dim", "components_per_element"]
    assert [[tensor[key] for key in keys] for tensor in tensors] == [
        ["hwc8", [1024, 1, 32, 1], 1, 8],
        ["hwc8", [2048, 1, 64, 2], 1, 8],
        ["chw2", [512, 256, 16, 1], 1, 2],
    ]


def expect_reformat(cases, rng, shape):
    x = cases.sample(rng, *shape)
    name = cases.input(x, attributes=random_format(rng, shape))
    expression, expected = rng.choice([(name, x), (f"maximum({name}, 1)", x.clamp(min=1))])
    cases.expect(expression, expected, True, random_format(rng, shape))


def random_extents(rng):
    extents = [1, 2, 3, 4, 6, 7, 8, 12, 16, 19]
    return [rng.choice([*extents, 32, 33, 64, 72]), *rng.choices(extents, k=rng.choice([1, 2, 2, 2, 3]))]


def test_reformats(netrun, device, seed):
    cases, rng = Cases(seed), random.Random(seed)
    for _ in range(12):
        expect_reformat(cases, rng, [rng.randint(1, 3), *random_extents(rng)])
    cases.check(netrun, device, all_tactics=True)


@pytest.mark.gpu
def test_reformats_that_fill_a_gpu(netrun, seed):
    cases, rng = Cases(seed), random.Random(seed)
    for _ in range(3):
        extents = random_extents(rng)
        extents[0] = max(extents[0], 3)
        expect_reformat(cases, rng, [1_100_000 // math.prod(extents) + 1, *extents])
    cases.check(netrun, "cuda", all_tactics=True)


def test_long_reductions(netrun, device, seed):
    """A GPU cuts these into parts."""
    cases, rng = Cases(seed), random.Random(seed)
    shape = [rng.randint(2, 5), rng.choice([3, 8, 20]), rng.randint(60, 90), rng.randint(60, 90)]
    x = cases.randint(-100, 100, *shape, dtype=rng.choice([torch.int32, torch.float32]))
    name = cases.input(x, attributes=random_format(rng, shape))
    for axes in [[0, 1, 2, 3], [0, 2, 3], [2, 3]]:
        cases.expect(f"sum({name}, axes = {axes})", x.sum(axes, dtype=x.dtype), exact=True)
    cases.expect(
        f"min({name} + arange({shape[3]}, type = i32))", (x + torch.arange(shape[3]).int()).min(), exact=True
    )
    cases.check(netrun, device, all_tactics=True)
