"""Every format as a raw buffer, in and out, against the layouts that TensorRT documents."""

import numpy as np
import pytest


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
