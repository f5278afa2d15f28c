"""Elementwise layers, types, slicing and formulas, against PyTorch."""

import math

import torch
import torch.nn.functional as F

from cases import FLOATS, TYPE_NAMES, Cases


@FLOATS
def test_elementwise_floats(netrun, device, dtype):
    cases = Cases()
    inputs = {"x": 2 * cases.randn(3, 5, 33), "y": cases.randn(5, 1), "p": cases.randn(3, 5, 33).abs() + 0.1}
    inputs["x"][0, 0, :2] = torch.tensor([math.nan, 0.0])
    cases.bind(**{name: tensor.to(dtype) for name, tensor in inputs.items()})
    x, y, p = (tensor.to(dtype).double() for tensor in inputs.values())
    for expression, expected in {
        "x + y": x + y,
        "1 - x * y": 1 - x * y,
        "x / p": x / p,
        "-x ** 2": -(x**2),
        "p ** y": p**y,
        "abs(x)": x.abs(),
        "relu(x)": x.relu(),
        "sigmoid(x)": x.sigmoid(),
        "silu(x)": F.silu(x),
        "tanh(x)": x.tanh(),
        "gelu(x)": F.gelu(x),
        'gelu(x, approximate = "tanh")': F.gelu(x, approximate="tanh"),
        "exp(x)": x.exp(),
        "log(p)": p.log(),
        "sqrt(p)": p.sqrt(),
        "sin(x) + cos(y)": x.sin() + y.cos(),
        "floor(x) + ceil(y)": x.floor() + y.ceil(),
        "maximum(x, y)": torch.maximum(x, y),
        "minimum(x, y)": torch.minimum(x, y),
        "clip(x, -1, 0.5)": x.clip(-1, 0.5),
        "where(x > y, p, 0)": torch.where(x > y, p, 0),
    }.items():
        cases.expect(expression, expected.to(dtype))
    cases.expect("x <= y", x <= y)
    cases.expect("x != x", x.isnan())
    cases.check(netrun, device)


def test_integers_and_types(netrun, device):
    cases = Cases()
    a, b = cases.randint(-50, 50, 4, 9, dtype=torch.int32), cases.randint(1, 7, 9, dtype=torch.int32)
    b[::2] *= -1
    big = cases.randint(2**60, 2**61, 5)
    pixels = cases.randint(0, 256, 4, 9, dtype=torch.uint8)
    x, half = 20 * cases.randn(4, 9), cases.randn(4, 9, dtype=torch.float16)
    cases.bind(a=a, b=b, big=big, pixels=pixels, x=x, half=half)
    for expression, expected in {
        "a * b - 3": a * b - 3,
        "a // b": a // b,
        "a % b": a % b,
        "a / b": a / b,
        "big + 1": big + 1,
        "sum(a, axes = 0)": a.sum(0, dtype=torch.int32),
        "max(big)": big.max(),
        "pixels / 255": pixels / 255,
        "a * half": a * half,
        "x + half": x + half,
        "a * 0.5": a * 0.5,
        "(a > 0) & (b < 0)": (a > 0) & (b < 0),
        "cast(x, f64) / 3": x.double() / 3,
    }.items():
        cases.expect(expression, expected)
    for dtype, name in TYPE_NAMES.items():
        cases.expect(f"cast(abs(x), {name})", x.abs().to(dtype), exact=True)
    cases.expect("cast(x, i32)", x.int())
    cases.expect("cast(cast(x, bf16), f32)", x.bfloat16().float(), exact=True)
    cases.expect("cast(cast(x, f16), f32)", x.half().float(), exact=True)
    cases.expect("cast(cast(x, fp8), f32)", x.to(torch.float8_e4m3fn).float(), exact=True)
    cases.check(netrun, device)


def test_slicing_and_joining(netrun, device):
    cases = Cases()
    x, y, table = cases.randn(4, 6, 10), cases.randn(4, 2, 10), cases.randn(50, 12)
    ids = cases.randint(0, 50, 3, 7)
    cases.bind(x=x, y=y, ids=ids)
    cases.weights["table.weight"] = table
    for expression, expected in {
        "x": x,
        "x[1]": x[1],
        "x[-1, 2, 3]": x[-1, 2, 3],
        "x[:, 1:5:2, -3:]": x[:, 1:5:2, -3:],
        "x[:, ::-1, none]": x.flip(1)[:, :, None],
        "x[:, :, 8:1:-3]": x[:, :, [8, 5, 2]],
        "x[:, 4:100]": x[:, 4:],
        "x[:, 3:3]": x[:, 3:3],
        "reshape(x, [-1, 5, 3])": x.reshape(-1, 5, 3),
        "transpose(x, [2, 0, 1])": x.permute(2, 0, 1),
        "x |> transpose([1, 0, 2]) |> reshape([8, 30])": x.transpose(0, 1).reshape(8, 30),
        "concat([x, y, x[:, :1]], 1)": torch.cat([x, y, x[:, :1]], 1),
        "concat([relu(y), y], -1)": torch.cat([y.relu(), y], -1),
        "stack([x, -x], 1)": torch.stack([x, -x], 1),
        "Embedding(ids, w.table, 50, 12)": table[ids],
        "tensor(shape(x), i64)": torch.tensor(x.shape),
        "full([2, 3], 1.5, f32)": torch.full((2, 3), 1.5),
        "x + arange(10)": x + torch.arange(10),
    }.items():
        cases.expect(expression, expected, exact=True)
    cases.check(netrun, device)


@FLOATS
def test_formulas(netrun, device, dtype):
    cases = Cases()
    inputs = {"x": cases.randn(2, 8, 6, 6), "a": cases.randn(9, 31), "b": cases.randn(31, 5)}
    order = cases.randint(0, 9, 20)
    cases.bind(order=order, **{name: tensor.to(dtype) for name, tensor in inputs.items()})
    x, a, b = (tensor.to(dtype).double() for tensor in inputs.values())
    for number, (indices, body, expected) in enumerate(
        [
            ("i, j", "sum(a[i, k] * b[k, j] for k)", a @ b),
            ("j, i", "a[i, j] * 2 + i", a.T * 2 + torch.arange(9)),
            ("i, j", "a[order[i], j]", a[order]),
            ("i, j < 31", "a[i, j] - a[i, j - 1] if j > 0 else 0", a.diff(prepend=a[:, :1])),
            ("i, j", "a[i, j] - max(a[i, k] for k)", a - a.amax(1, keepdim=True)),
            ("i", "min(sum(a[i, k] * b[k, j] for k) for j)", (a @ b).amin(1)),
            (
                "n, c, i < 3, j < 3",
                "sqrt(mean(x[n, c, 2 * i + r, 2 * j + s] ** 2 for r < 2, s < 2))",
                F.avg_pool2d(x**2, 2).sqrt(),
            ),
            (
                "n, c < 2, i < 12, j < 12",
                "x[n, 4 * c + 2 * (i % 2) + j % 2, i // 2, j // 2]",
                F.pixel_shuffle(x, 2),
            ),
        ]
    ):
        cases.lines.append(f"formula{number}[{indices}] = {body}")
        cases.expect(f"formula{number}", expected.to(dtype))
    cases.lines.append("peaks[i] = any(a[i, k] > 2 for k)")
    cases.expect("peaks", (a > 2).any(1))
    cases.check(netrun, device)


def test_an_index_out_of_range_is_reported(netrun, device):
    cases = Cases()
    cases.bind(x=cases.randn(4), at=torch.tensor([1, 4]))
    cases.lines += ["picked[i] = x[at[i]]", "output y = picked"]
    script = netrun.script("\n".join(cases.lines))
    result = netrun("run", script, *netrun.save_inputs(cases.inputs), "--device", device, status=1)
    assert "range" in result.stderr
