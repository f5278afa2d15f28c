"""Matrix products, attention, norms, resizing and reductions, against PyTorch in f64."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from cases import FLOATS, Cases, call


@FLOATS
def test_matmul(netrun, device, dtype):
    cases = Cases()
    for left, right in [
        ((1, 1), (1, 1)),
        ((5, 7), (7, 3)),
        ((1, 2048), (2048, 1000)),
        ((128, 384), (384, 1536)),
        ((2, 197, 72), (72, 200)),
        ((3, 17, 33), (3, 33, 9)),
        ((2, 1, 16, 64), (3, 64, 24)),
        ((40,), (40, 6)),
        ((2, 6, 40), (40,)),
    ]:
        for declare in (cases.input, cases.constant):
            a, b = cases.randn(*left, dtype=dtype), cases.randn(*right, dtype=dtype)
            cases.expect(call("matmul", cases.input(a), declare(b)), (a.double() @ b.double()).to(dtype))

    x, kernel, bias = (cases.randn(*shape, dtype=dtype) for shape in [(3, 50, 64), (96, 64), (96,)])
    cases.weights |= {"dense.weight": kernel / 8, "dense.bias": bias}
    y = F.linear(x.double(), kernel.double() / 8, bias.double())
    cases.expect(f"{cases.input(x)} |> Linear(w.dense, 96) |> gelu", F.gelu(y).to(dtype))
    cases.check(netrun, device)


@FLOATS
def test_attention(netrun, device, dtype):
    cases = Cases()
    for batch, heads, queries, keys, size in [(2, 3, 5, 9, 8), (1, 4, 70, 70, 64)]:
        q, k, v = (cases.randn(batch, heads, tokens, size, dtype=dtype) for tokens in (queries, keys, keys))
        operands = [cases.input(tensor) for tensor in (q, k, v)]
        padding = cases.randn(batch, 1, 1, keys) > -0.5
        sparse = cases.randn(queries, keys) > 0
        sparse[1] = False
        added = cases.randn(1, heads, queries, keys, dtype=dtype)
        causal = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
        for named, mask, scale in [
            ({}, None, None),
            ({"scale": 0.05}, None, 0.05),
            ({"mask": cases.input(padding)}, padding, None),
            ({"mask": cases.input(sparse)}, sparse, None),
            ({"mask": cases.input(added)}, added.double(), None),
            ({"causal": True}, causal, None),
        ]:
            y = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), mask, scale=scale)
            cases.expect(call("attention", *operands, **named), y.to(dtype))
    cases.check(netrun, device)


def test_attention_on_the_cpu_averages_values_whose_sum_overflows(netrun):
    cases = Cases()
    q, k = cases.randn(1, 2, 5, 8), cases.randn(1, 2, 40, 8)
    v = torch.full((1, 2, 40, 8), 3e38)
    cases.expect(call("attention", *map(cases.input, (q, k, v))), v[:, :, :5])
    cases.check(netrun, "cpu")


@FLOATS
def test_a_fill_hides_keys_that_are_not_finite(netrun, device, dtype):
    cases = Cases()
    q, k, v = (cases.randn(2, 3, 70, 32, dtype=dtype) for _ in range(3))
    k[:, :, 5], k[:, :, 66] = torch.nan, torch.inf
    by_key = k[:, :1, None, :, 0].isfinite()
    by_pair = by_key & (cases.randn(70, 70) > 0)
    by_pair[:, :, 1] = False
    queries, keys, values = (cases.input(tensor) for tensor in (q, k, v))
    for keep in by_key, by_pair:
        weights = ((q.double() @ k.double().mT).where(keep, -1e4) / 8).softmax(-1)
        scores = f"where({cases.input(keep)}, matmul({queries}, {keys}, transpose_b = true), -1.0e4) / 8"
        cases.expect(f"matmul(softmax({scores}), {values})", (weights @ v.double()).to(dtype))
        mask = cases.input(torch.where(keep, 0, -1e30))
        cases.expect(
            call("attention", queries, keys, values, mask=mask, scale=1 / 8), (weights @ v.double()).to(dtype)
        )
    cases.check(netrun, device)


def test_gelu_of_every_f16_is_within_one_spacing(netrun, device):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = x[np.abs(x) < 100]
    script = netrun.script(f"input x: f16[{len(x)}]\noutput y = gelu(x)")
    y = netrun.evaluate(script, {"x": x}, ["y"], "--device", device)["y"]
    exact = F.gelu(torch.from_numpy(x).double()).numpy()
    # Even in f32, 1 + erf has an error that grows with x.
    allowed = np.spacing(np.abs(exact).astype(np.float16)) + 2.0**-24 * np.abs(x.astype(float))
    assert (np.abs(y - exact) <= allowed).all()


@FLOATS
def test_norms(netrun, device, dtype):
    cases = Cases()
    for shape in [(3, 5), (2, 7, 384), (3, 4099)]:
        # The squares of these overflow f16.
        x = (300 * cases.randn(*shape) + 100).to(dtype)
        gain, bias = (cases.randn(shape[-1], dtype=dtype) for _ in range(2))
        name, width = cases.input(x), shape[-1:]
        cases.expect(f"layer_norm({name})", F.layer_norm(x.double(), width).to(dtype))
        cases.expect(
            call("layer_norm", name, cases.constant(gain), cases.constant(bias), eps=5000.0),
            F.layer_norm(x.double(), width, gain.double(), bias.double(), 5000.0).to(dtype),
        )
        cases.expect(f"softmax({name})", x.double().softmax(-1).to(dtype))

    x = cases.randn(2, 6, 5, 7, dtype=dtype)
    norm = {key: cases.randn(6).double() for key in ("weight", "bias", "running_mean", "running_var")}
    norm["running_var"] = norm["running_var"].abs()
    cases.weights |= {f"norm.{key}": tensor.float() for key, tensor in norm.items()}
    cases.bind(x=x)
    cases.expect("BatchNorm(x, w.norm, eps = 0.125)", F.batch_norm(x.double(), **norm, eps=0.125).to(dtype))
    for axis in (0, 1, -1):
        cases.expect(f"softmax(x, axis = {axis})", x.double().softmax(axis).to(dtype))
    cases.check(netrun, device)


@FLOATS
def test_resize(netrun, device, dtype):
    cases = Cases()
    x = cases.randn(2, 3, 13, 22, dtype=dtype)
    cases.bind(x=x)
    for size in [(26, 44), (5, 7), (20, 9), (1, 1)]:
        cases.expect(call("resize", "x", size), F.interpolate(x.double(), size).to(dtype), exact=True)
        for antialias in (False, True):
            y = F.interpolate(x.double(), size, mode="bilinear", antialias=antialias)
            cases.expect(call("resize", "x", size, mode='"linear"', antialias=antialias), y.to(dtype))
    cases.check(netrun, device)


@FLOATS
def test_reductions(netrun, device, dtype):
    cases = Cases()
    x, long = cases.randn(3, 4, 5, 6, dtype=dtype), cases.randn(2, 70001).abs().to(dtype)
    holed = cases.randn(3, 40, dtype=dtype)
    holed[1, 17] = math.nan
    cases.bind(x=x, long=long, holed=holed)
    for layer, oracle in {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}.items():
        cases.expect(f"{layer}(x)", oracle(x.double()).to(dtype))
        for axes, keep in [(0, False), (-1, True), ([2, 3], False), ([0, 2], True)]:
            cases.expect(call(layer, "x", axes=axes, keep=keep), oracle(x.double(), axes, keep).to(dtype))
        cases.expect(f"{layer}(holed, axes = 1)", oracle(holed.double(), 1).to(dtype))
    cases.expect("prod(x, axes = 1)", x.double().prod(1).to(dtype))
    # An f16 accumulator would stop growing at 2048.
    cases.expect("mean(long, axes = 1)", long.double().mean(1).to(dtype))
    cases.expect("argmax(x, axis = 2)", x.argmax(2))
    cases.check(netrun, device)
