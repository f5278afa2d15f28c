"""Explicit quantization and stated ranges, against integer arithmetic in NumPy and PyTorch."""

import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.numpy import save_file

from command import EXAMPLES, relative_error

TYPES = {"i8": np.int8, "u8": np.uint8}


def quantize(x, scale, dtype, zero=0):
    limits = np.iinfo(dtype)
    return np.clip(np.rint(x / scale) + zero, limits.min, limits.max).astype(dtype)


def to_fp8(x):
    return torch.tensor(x).float().clamp(-448, 448).to(torch.float8_e4m3fn).double().numpy()


def conv(x, kernel, **options):
    return F.conv2d(torch.tensor(x).double(), torch.tensor(kernel).double(), **options).numpy()


def codes(rng, dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def with_weights(netrun, text, **weights):
    save_file(weights, netrun.folder / "w.safetensors")
    return netrun.script(f'weights w = "w.safetensors"\n{text}')


def test_rounding_is_to_even_and_saturates(netrun, device):
    # Multiplying by the reciprocal of this scale would miss some of the ties.
    scale = np.float32(0.3)
    x = np.append(np.arange(-300, 300, 0.5, np.float32) * scale, np.float32([np.inf, -np.inf, 1e30, -1e30]))
    script = netrun.script(f"""
        input x: f32[{len(x)}]
        output signed = quantize(x, 0.3)
        output odd = quantize(x, 0.3, u8, 3)
        output small = dequantize(quantize(x, 0.3, fp8), 1)
        output back = dequantize(odd, 0.3, 3)
    """)
    found = netrun.evaluate(script, {"x": x}, ["signed", "odd", "small", "back"], "--device", device)
    assert np.array_equal(found["signed"], quantize(x, scale, np.int8))
    assert np.array_equal(found["odd"], quantize(x, scale, np.uint8, 3))
    assert np.array_equal(found["small"], to_fp8(x / scale))
    assert np.array_equal(found["back"], (found["odd"].astype(np.float32) - 3) * scale)


@pytest.mark.parametrize("case", range(4))
@pytest.mark.parametrize("exact", [True, False], ids=["powers of two", "any scales"])
def test_a_quantized_block_gives_the_integers_of_its_definition(netrun, device, seed, case, exact):
    """A convolution, a shortcut, a pool and a concatenation. Powers of two merge exactly, and make ties."""
    choose, rng = random.Random(4 * seed + case), np.random.default_rng([seed, case])
    name, dtype = list(TYPES.items())[case % 2]
    zero_in, zero_out = (int(codes(rng, dtype)) if case > 0 else 0 for _ in range(2))
    channels, window, dilation = choose.choice([16, 24, 64]), choose.choice([1, 3]), choose.choice([1, 2])
    groups, pad = channels if case == 3 else 1, dilation * (window // 2)
    x = codes(rng, dtype, 3, channels, 9, 12)
    kernel = rng.integers(-3, 4, (channels, channels // groups, window, window), np.int8)
    bias = rng.integers(-500, 500, channels, np.int32)
    s_in, s_out, s_kernel = 0.5, 1.0, 2.0 ** rng.integers(-6, -2, channels)
    if not exact:
        s_in, s_out, s_kernel = (
            np.float32(s * rng.uniform(0.8, 1.2, np.shape(s))) for s in (s_in, s_out, s_kernel)
        )
    script = with_weights(
        netrun,
        f"""
        input q: {name}[3, {channels}, 9, 12]
        layer Q(x) = quantize(x, {float(s_out)}, {name}, {zero_out})
        layer DQ(q) = dequantize(q, {float(s_out)}, {zero_out})
        x = dequantize(q, {float(s_in)}, {zero_in})
        kernel = dequantize(param(w.kernel), param(w.scales), axis = 0)
        bias = dequantize(param(w.bias), param(w.scales) * {float(s_in)}, axis = 0)
        output y = Q(conv(x, kernel, bias, pad = {pad}, dilation = {dilation}, groups = {groups}) + x)
        pooled = DQ(Q(max_pool(DQ(y), 3, stride = 1, pad = 1)))
        output z = Q(concat([pooled, DQ(y)], 1))
        """,
        kernel=kernel,
        scales=np.float32(s_kernel),
        bias=bias,
    )
    real = (x.astype(float) - zero_in) * float(s_in)
    sums = conv(real, kernel, padding=pad, dilation=dilation, groups=groups) + bias[:, None, None] * float(
        s_in
    )
    expected = quantize(sums * s_kernel[:, None, None] + real, float(s_out), dtype, zero_out)

    found = netrun.evaluate(script, {"q": x}, ["y", "z"], "--device", device)
    difference = np.abs(found["y"].astype(int) - expected)
    assert difference.max() <= (0 if exact else 1) and difference.mean() < 1e-3
    pooled = F.max_pool2d(torch.tensor(found["y"]).float(), 3, 1, 1).numpy()
    assert np.array_equal(found["z"], np.concatenate([pooled, found["y"]], 1))
    if groups == 1 and netrun.has_8_bit_kernels(device):
        assert netrun.product_precisions(script, "--device", device) == ["i8"]


@pytest.mark.parametrize("largest", [3, 127], ids=["within f32", "beyond f32"])
def test_integer_products_are_exact(netrun, device, largest):
    rng = np.random.default_rng(0)
    a = rng.integers(250, 256, (40, 4096), np.uint8)
    b = rng.integers(largest - 2, largest + 1, (4096, 24)).astype(np.int8)
    text = """
        input a: u8[40, 4096]
        input zero: u8[1]
        output y = matmul(remove_zero_point(a, zero), remove_zero_point(param(w.b)))
    """
    script = with_weights(netrun, text, b=b)
    found = netrun.evaluate(script, {"a": a, "zero": np.uint8([7])}, ["y"], "--device", device)["y"]
    assert np.array_equal(found, (a.astype(np.int64) - 7) @ b.astype(np.int64))
    if netrun.has_8_bit_kernels(device):
        assert netrun.product_precisions(script, "--device", device) == ["i8"]


def test_weights_with_zero_points_multiply_in_floats(netrun):
    rng = np.random.default_rng(0)
    a, b = codes(rng, np.uint8, 5, 32), codes(rng, np.uint8, 32, 8)
    text = "input a: u8[5, 32]\noutput y = matmul(dequantize(a, 0.5, 100), dequantize(param(w.b), 0.25, 90))"
    found = netrun.evaluate(with_weights(netrun, text, b=b), {"a": a}, ["y"])["y"]
    assert np.array_equal(found, (a - 100.0) @ (b - 90.0) / 8)


def rounded(x, peak, precision):
    """As the manual gives it."""
    if precision == "i8":
        return quantize(x, peak / 127, np.int8) * (peak / 127)
    return to_fp8(x)


def rounded_kernel(kernel, precision):
    peaks = np.abs(kernel).max(tuple(range(1, kernel.ndim)), keepdims=True)
    return rounded(kernel, peaks, "i8") if precision == "i8" else to_fp8(kernel * 448 / peaks) * peaks / 448


@pytest.mark.parametrize("precision", ["i8", "fp8"])
def test_ranges_quantize_as_the_manual_says(netrun, device, precision):
    rng = np.random.default_rng(0)
    x = rng.normal(0, 1, (2, 32, 12, 12)).astype(np.float16)
    gains = 2.0 ** rng.integers(-8, 1, (32, 1, 1, 1))
    a, b = (
        np.float32(rng.normal(0, 0.1, (32, 32, 3, 3)) * gains),
        np.float32(rng.normal(0, 0.2, (48, 32, 1, 1))),
    )
    text = f"""
        input x: f16[2, 32, 12, 12] @range(-3, 2)
        h = relu(conv(x, param(w.a), pad = 1) + 0.25) @range(0, 5) @precision({precision})
        output y: f32 = conv(max_pool(h, 2, stride = 2), param(w.b)) @precision({precision})
    """
    script = with_weights(netrun, text, a=a, b=b)
    h = np.maximum(
        conv(rounded(x.astype(float), 3, precision), rounded_kernel(a, precision), padding=1) + 0.25, 0
    )
    expected = conv(
        F.max_pool2d(torch.tensor(rounded(h, 5, precision)), 2).numpy(), rounded_kernel(b, precision)
    )
    plain = conv(F.max_pool2d(torch.tensor(conv(x, a, padding=1) + 0.25).relu(), 2).numpy(), b)

    found = netrun.evaluate(script, {"x": x}, ["y"], "--device", device)["y"]
    assert relative_error(found, expected) < relative_error(plain, expected) / 5
    if netrun.has_8_bit_kernels(device):
        assert netrun.product_precisions(script, "--device", device) == [precision] * 2
    netrun("verify", script, "--device", device, "--all-tactics")


WIDE = "h = x * tensor([1.5] * 32 + [1500.0] * 32, f16) @range(-6000, 6000)\n"
NARROW = "part = h[:, :32] @range(-6, 6)\n"


@pytest.mark.parametrize(
    "text",
    [
        "part = clip(x, -65504, 65504)",
        "part = minimum(x, 1000)",
        WIDE + NARROW + "rest = h[:, 32:] @range(-6000, 6000)\noutput z = Linear(rest, w.b, 16)",
        WIDE + NARROW + "output z = Linear(h, w.b, 16)",
    ],
    ids=["clip", "minimum", "slice beside a slice", "slice beside the whole"],
)
def test_a_layer_is_not_given_a_far_wider_range_than_its_own(netrun, text):
    script = netrun.script(f"""
        precision int8
        weights w = random
        input x: f16[8, 64] @range(-4, 4)
        {text}
        output y = Linear(part, w.a, 16)
    """)
    inputs = {"x": np.random.default_rng(0).uniform(-4, 4, (8, 64)).astype(np.float16)}
    found, exact = (
        netrun.evaluate(script, inputs, ["y"], "--device", "cpu", *options)["y"]
        for options in [(), ("--precision", "f32")]
    )
    assert set(netrun.product_precisions(script, "--device", "cpu")) == {"i8"}
    assert relative_error(found, exact) < 0.02


def test_a_layer_after_an_extent_from_data_verifies(netrun):
    script = netrun.script("""
        precision int8
        input x: f16[40, 32] @range(-4, 4)
        weights w = random
        index, count = nonzero(x[:, 0] > 0, 40)
        output y = x[:count] |> Linear(w.fc, 32)
    """)
    (output,) = netrun.json("verify", script, "--device", "cpu")["outputs"]
    assert 0.003 < output["error"] < 0.03


@pytest.mark.parametrize("precision", ["i8", "fp8"])
def test_a_general_plan_multiplies_in_8_bits(netrun, device, precision):
    script = netrun.script(f"""
        dim n in 4..8 @tune(6)
        input x: f16[n, 64, 14, 14] @range(-4, 4)
        weights w = random
        a = x |> Conv(w.a, 64, 3, pad = 1) |> relu @range(0, 4) @precision({precision})
        output y = relu(Conv(a, w.b, 64, 1) + a) @precision({precision})
    """)
    netrun("build", script, "-o", "a.engine", "--device", device, "--tune-seconds", "0")
    netrun("verify", "a.engine", "--dim", "n=7", "--device", device)
    if netrun.has_8_bit_kernels(device):
        assert netrun.product_precisions("a.engine", "--dim", "n=7", "--device", device) == [precision] * 2


POOLS_AND_CONCATS = """
    precision int8
    input x: f16[64, 64, 56, 56] @range(-4, 4)
    weights w = random
    a = x |> Conv(w.a, 128, 3, pad = 1) |> relu @range(0, 4)
    b = a |> max_pool(2, stride = 2) |> Conv(w.b, 128, 3, pad = 1) |> relu
    c = a |> avg_pool(2, stride = 2) @range(0, 3)
    both = concat([b, c |> Conv(w.c, 128, 3, pad = 1)], 1) @range(-5, 5)
    output y = both |> Conv(w.d, 128, 3, pad = 1)
"""


@pytest.mark.parametrize("where", [["--device", "cpu"], ["--target", "sm_90"]], ids=str)
def test_tensors_stay_in_8_bits_through_pools_and_concatenations(netrun, where):
    steps = netrun.json("inspect", netrun.script(POOLS_AND_CONCATS), *where)["steps"]
    assert [step["outputs"][0]["type"] for step in steps] == ["i8"] * (len(steps) - 1) + ["f16"]


def test_a_layer_runs_in_8_bits_only_where_that_is_faster(netrun):
    script = netrun.script("""
        precision int8
        dim batch in 1..128
        input x: f16[batch, 256, 14, 14] @range(-4, 4)
        weights w = random
        h = x |> Conv(w.a, 256, 3, pad = 1) |> relu @range(0, 4)
        means = h |> Conv(w.b, 256, 3, pad = 1) |> mean(axes = [2, 3]) @range(-1, 1)
        output y = means |> Linear(w.classifier, 10)
    """)
    assert netrun.product_precisions(script, "--target", "sm_90", "--dim", "batch=128") == [
        "i8",
        "i8",
        "f16",
    ]
    assert set(netrun.product_precisions(script, "--target", "sm_90", "--dim", "batch=1")) == {"f16"}
    assert set(netrun.product_precisions(script, "--target", "sm_80", "--dim", "batch=128")) == {"f16"}


def test_a_tensor_with_no_range_is_named(netrun):
    error = netrun(
        "run", EXAMPLES / "resnet18.net", "--weights", "random", "--precision", "int8", status=1
    ).stderr
    assert "8 bits need a range for 'layer1.0.conv1.input', 'layer1.0.conv2.input'" in error
    assert "conv.net:3:" in error and "netrun calibrate" in error
