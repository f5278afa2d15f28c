"""One engine, built once, against oracles at other sizes."""

import random

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from cases import TYPE_NAMES, Cases, call, mismatch
from command import relative_error
from test_windows import MODES, convolve, deconvolve, expect_pools, random_axes, window_arguments

AXES = ["depth", "height", "width"]
HEADER = [
    'weights w = "weights.safetensors"',
    "dim batch in 1..3",
    *(f"dim {axis} in 7..20" for axis in AXES),
]


class RangedCases(Cases):
    """Its inputs are [batch, channels, ...], with the last of the spatial dimensions."""

    def input(self, tensor, name=None, attributes=""):
        name = super().input(tensor, name)
        shape = ", ".join(["batch", str(tensor.shape[1]), *AXES[2 - tensor.ndim :]])
        self.lines[-1] = f"input {name}: {TYPE_NAMES[tensor.dtype]}[{shape}] {attributes}"
        return name


def windows_at(seed, rank, batch, sizes):
    """The same script and weights at every size."""
    cases, weights, rng = RangedCases(seed), Cases(seed), random.Random(f"{rank} {seed}")

    def sized_axes(mode):
        axes = random_axes(rng, rank, mode)
        for axis, size in zip(axes, sizes, strict=True):
            axis.size = size
        return axes

    for mode in rng.sample(MODES, 2):
        x = cases.sample(rng, batch, rng.choice([1, 3, 8, 19]), *sizes)
        expect_pools(cases, rng, x, sized_axes(mode), mode)
    for layer, oracle in [("conv", convolve), ("conv", convolve), ("deconv", deconvolve)]:
        mode, channels = rng.choice(MODES), rng.choice([3, 8, 24])
        axes, groups = sized_axes(mode), rng.choice([1, 1, channels])
        x = cases.randn(batch, channels, *sizes, dtype=torch.float16)
        kernel = weights.randn(channels, channels // groups, *(a.window for a in axes), dtype=torch.float16)
        bias = weights.randn(channels, dtype=torch.float16)
        operands = cases.input(x), cases.constant(kernel), cases.constant(bias)
        cases.expect(
            call(layer, *operands, groups=groups, **window_arguments(axes, mode)),
            oracle(x, kernel, bias, axes, mode, groups),
        )
    return cases


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_windows_at_random_sizes(netrun, device, rank, seed):
    rng = random.Random(seed)
    shapes = [(rng.randint(2, 3), [rng.randint(7, 20) for _ in range(rank)]), (1, [16] * rank)]
    every = [windows_at(seed, rank, *shape) for shape in shapes]
    assert every[0].lines == every[1].lines
    save_file(every[0].weights, netrun.folder / "weights.safetensors")
    script = netrun.script("\n".join([*HEADER, *every[0].lines, ""]))
    built = netrun("build", script, "-o", "a.engine", "--device", device, "--tune-seconds", 0)
    assert "warning" not in built.stderr

    for cases in every:
        results = netrun.evaluate("a.engine", cases.inputs, cases.expected, "--device", device)
        for name, (expression, expected, exact) in cases.expected.items():
            assert mismatch(torch.from_numpy(results[name]), expected, exact) is None, expression
    log = netrun("a.engine", *netrun.save_inputs(every[0].inputs), "--device", device, "--verbose").stderr
    assert "the general plan around" in log and "lowered" not in log


def test_a_branch_on_a_dimension_is_not_decided_by_the_constants_that_it_reads(netrun, device):
    script = netrun.script("""
        dim n in 1..16
        dim k in 2..2
        input x: f32[n, k]
        keep = arange(k) > 0
        if n <= 3 { y = x + 100 } else { y = where(keep, x, 0) }
        if n > 3 { gain = tensor(2.0) } else { gain = tensor(3.0) }
        output z = y * gain
    """)
    netrun("build", script, "-o", "a.engine", "--device", device, "--tune-seconds", 0)
    for n in 1, 2, 3, 4, 9:
        x = np.ones((n, 2), np.float32)
        z = netrun.evaluate("a.engine", {"x": x}, ["z"], "--device", device)["z"]
        np.testing.assert_array_equal(z, x * 303 if n <= 3 else x * [0, 2])


def test_a_check_compares_a_count_from_data_with_a_dimension(netrun, device):
    script = netrun.script("""
        dim n in 1..8
        input x: f32[n]
        assert len(x[x > 100]) < n, "all are large"
        output y = x + 1
    """)
    netrun("build", script, "-o", "a.engine", "--device", device, "--tune-seconds", 0)
    x = np.float32([1, 200, 3])
    np.testing.assert_array_equal(
        netrun.evaluate("a.engine", {"x": x}, ["y"], "--device", device)["y"], x + 1
    )
    large = netrun.save_inputs({"x": x + 100})
    assert "all are large" in netrun("a.engine", *large, "--device", device, status=1).stderr


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = reshape(reshape(x, [2, -1])[::-1], [n])", [2, 3, 0, 1]),
        ("j = 0; while j < n { j += 2; y = y + 1 }", [2, 3, 4, 5]),
    ],
)
def test_a_refit_may_switch_on_a_branch_that_has_no_general_plan(netrun, body, expected):
    script = netrun.script(f"""
        dim n in 2..8
        input x: f32[n]
        weights w = "off.safetensors"
        y = x
        if param(w.flag, []) > 0 {{ {body} }}
        output z = y
    """)
    for name, flag in ("off", -1.0), ("on", 1.0):
        save_file({"flag": torch.tensor(flag)}, netrun.folder / f"{name}.safetensors")
    netrun("build", script, "-o", "off.engine", "--device", "cpu")
    refit = "--weights", "on.safetensors"
    netrun("build", "off.engine", *refit, "-o", "on.engine", "--device", "cpu")
    for engine, *options in ["on.engine"], ["off.engine", *refit]:
        z = netrun.evaluate(
            engine, {"x": np.arange(4, dtype=np.float32)}, ["z"], *options, "--device", "cpu"
        )["z"]
        np.testing.assert_array_equal(z, expected)


@torch.no_grad()
def test_one_engine_runs_loops_and_stages_at_every_size(netrun, device):
    torch.manual_seed(0)
    model = torch.nn.LSTM(32, 64)
    save_file(model.state_dict(), netrun.folder / "weights.safetensors")
    script = netrun.script("""
        precision f16
        dim steps in 1..4096 @tune(16)
        dim batch in 1..8
        input x: f32[steps, batch, 32]
        weights w = "weights.safetensors"
        output states = LSTM(x, w, 64)[0]
        sums = []
        for row in x[0] { sums += [sum(row[row > 0])] }
        output positive = stack(sums)
        total = x[0, 0, 0] * 0
        for item in x[0, 0][x[0, 0] > 0] { total += item }
        output first = total
    """)
    built = netrun("build", script, "-o", "a.engine", "--device", device, "--tune-seconds", 0)
    assert "warning" not in built.stderr
    cache = netrun.folder / "cache"
    for steps, batch in [(1, 1), (37, 3), (4001, 2)]:
        x = torch.randn(steps, batch, 32)
        positive = x[0].relu().sum(1)
        expected = {"states": model(x)[0], "positive": positive, "first": positive[0]}
        outputs = [f"--output={name}={name}.npy" for name in expected]
        arguments = *netrun.save_inputs({"x": x.numpy()}), *outputs, "--device", device, "--verbose"
        # Saving the engine once more would ready the profile's plan too.
        log = netrun("a.engine", *arguments, env={"NETRUN_CACHE_DIR": str(cache), "NETRUN_RELOAD": ""}).stderr
        assert "the general plan around" in log and "the plan for" not in log
        for name, tensor in expected.items():
            assert relative_error(np.load(netrun.folder / f"{name}.npy"), tensor) < 2e-3, name
    # Whatever is compiled goes into the cache.
    assert not list(cache.glob("kernels/*"))


@pytest.mark.gpu
def test_cudnn_serves_every_size_with_odd_channels(netrun):
    """Its kernels then clear memory first, and planning tries them on a few bytes in place of the tensors."""
    torch.manual_seed(0)
    layers = [(15, 128, 1), (128, 114, 1), (114, 51, 3), (51, 40, 3), (40, 13, 1)]
    model = torch.nn.Sequential(*(torch.nn.Conv2d(*layer) for layer in layers))
    save_file(model.state_dict(), netrun.folder / "weights.safetensors")
    pipe = " |> ".join(
        f"Conv(w[{i}], {channels}, {window})" for i, (_, channels, window) in enumerate(layers)
    )
    script = netrun.script(f"""
        dim batch in 1..4
        dim width in 5..60
        input x: f16[batch, 15, 9, width] @format(hwc8)
        weights w = "weights.safetensors"
        output y = x |> {pipe} @format(hwc8)
    """)
    options = "--device", "cuda", "--providers", "cudnn", "--tune-seconds", 0
    netrun("build", script, "-o", "a.engine", "--precision", "f16", *options)
    x = torch.randn(3, 15, 9, 37).half()
    y = netrun.evaluate("a.engine", {"x": x.numpy()}, ["y"], *options)["y"]
    assert relative_error(y, model(x.float()).detach()) < 2e-3
