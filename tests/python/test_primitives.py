"""Sorts, scans, scatters, searches and NMS against PyTorch, NumPy and torchvision.

The sizes are on both sides of each point at which the GPU changes its method.
"""

import math

import numpy as np
import pytest
import torch
from torchvision import ops

from cases import Cases, call


def with_specials(cases, *shape, dtype=torch.float32):
    """Many ties, both zeros, infinities and NaNs."""
    x = (4 * cases.randn(*shape)).round() / 2
    for share, value in [(50, math.nan), (40, math.inf), (30, -math.inf), (10, -0.0)]:
        x[cases.randint(0, share, *shape) == 0] = value
    return x.to(dtype)


def expect_sort(cases, x, k, axis, descending):
    values, index = (part.narrow(axis, 0, k) for part in x.sort(dim=axis, descending=descending, stable=True))
    name = f"found{len(cases.lines)}"
    cases.lines.append(f"{name} = {call('topk', cases.input(x), k, axis, descending)}")
    cases.expect(f"{name}[0]", values, exact=True)
    cases.expect(f"{name}[1]", index)


def test_sort(netrun, device):
    cases = Cases()
    for rows, length in [(3, 1), (70, 5), (9, 33), (2, 1024), (3, 1025), (2, 9000)]:
        expect_sort(cases, with_specials(cases, rows, length), length, 1, rows % 2 == 1)
    expect_sort(cases, cases.randn(1, 70000), 70000, 1, False)
    expect_sort(cases, cases.randn(900, 1100, dtype=torch.float16), 600, 1, True)
    expect_sort(cases, cases.randn(7, 3, 2), 7, 0, False)
    for length in (100, 5000):
        expect_sort(cases, with_specials(cases, 2, length, dtype=torch.float16), length, 1, True)
        expect_sort(cases, with_specials(cases, 2, length, dtype=torch.float64), length, 1, False)
        expect_sort(cases, cases.randint(-(2**62), 2**62, 2, length), length, 1, True)
    expect_sort(cases, cases.randint(-128, 128, 2, 5000, dtype=torch.int8), 5000, 1, False)
    expect_sort(cases, cases.randint(0, 256, 2, 50, dtype=torch.uint8), 50, 1, True)
    cases.check(netrun, device, all_tactics=True)


def test_topk(netrun, device):
    cases = Cases()
    for length, k in [(10, 0), (1000, 5), (1025, 1), (40000, 50), (3000, 512)]:
        expect_sort(cases, with_specials(cases, 2, length), k, 1, True)
        expect_sort(cases, cases.randn(2, length), k, 1, False)
    # The best all fall to a few threads, so that the first bound admits too many.
    clustered = cases.randn(1, 64, 1024)
    clustered[..., :60] += 100
    expect_sort(cases, clustered.flatten(1), 300, 1, True)
    expect_sort(cases, cases.randint(-9, 9, 2, 4000), 20, 1, False)
    x = cases.randn(3, 9)
    cases.expect(f"topk({cases.input(x)}, {cases.input(torch.tensor([4]))})[0]", x.topk(4)[0])
    cases.check(netrun, device, all_tactics=True)


def test_scans(netrun, device):
    cases = Cases()
    for shape, axis in [
        ((1,), 0),
        ((300, 7), 1),
        ((5, 257), 1),
        ((2, 20000), 1),
        ((3, 19, 5), 1),
        ((0, 3), 0),
    ]:
        x = cases.randint(-9, 10, *shape)
        name = cases.input(x)
        cases.expect(call("cumsum", name, axis), x.cumsum(axis))
        cases.expect(call("cumsum", name, axis, True, True), x.flip(axis).cumsum(axis).flip(axis) - x)
    x = cases.randn(3, 5000)
    cases.expect(call("cumsum", cases.input(x), -1), x.double().cumsum(-1).float())
    cases.expect(call("cumsum", cases.input(x.half()), -1), x.half().double().cumsum(-1).half())
    cases.expect(call("cumsum", cases.input(x > 0), 0), (x > 0).cumsum(0))
    cases.expect(call("cumprod", cases.input(x[:, :9]), 1), x[:, :9].cumprod(1))
    x = x.index_fill(1, torch.tensor(700), math.nan)
    cases.expect(call("cummax", cases.input(x), 1), x.cummax(1)[0], exact=True)
    x = cases.randint(-128, 128, 2, 300, dtype=torch.int8)
    cases.expect(call("cummin", cases.input(x), 1), x.cummin(1)[0])
    cases.check(netrun, device, all_tactics=True)


def scattered(x, index, values, axis, join):
    """One update after another, in f32 for f16."""
    result = (x.float() if x.dtype == torch.float16 else x.clone()).numpy()
    places = list(np.indices(index.shape, sparse=True))
    places[axis] = index.numpy()
    if join is None:
        result[tuple(places)] = values.numpy()
    else:
        join.at(result, tuple(places), values.numpy().astype(result.dtype))
    return torch.from_numpy(result).to(x.dtype)


def test_scatter(netrun, device):
    cases = Cases()
    joins = {None: None, '"sum"': np.add, '"prod"': np.multiply, '"max"': np.maximum, '"min"': np.minimum}
    for reduce, shape, at, axis, dtype in [
        *((reduce, (3, 40), (3, 600), 1, torch.float32) for reduce in joins),
        ('"sum"', (6, 5, 3), (6, 9, 3), 1, torch.float16),
        (None, (6, 5, 3), (9, 5, 3), 0, torch.float16),
        ('"sum"', (70000,), (5000,), 0, torch.float32),
        (None, (6, 5, 3), (2, 4, 7), 2, torch.float32),
        ('"sum"', (2, 7), (2, 0), 1, torch.float32),
    ]:
        x, values = cases.randn(*shape, dtype=dtype), cases.randn(*at, dtype=dtype)
        index = cases.randint(-shape[axis], shape[axis], *at)
        expression = call("scatter", *map(cases.input, (x, index, values)), axis, reduce)
        cases.expect(expression, scattered(x, index, values, axis, joins[reduce]), exact=True)
    x, index = cases.randint(0, 9, 50, dtype=torch.int32), cases.randint(0, 50, 2000, dtype=torch.int32)
    cases.expect(
        call("scatter", cases.input(x), cases.input(index), 1, 0, '"sum"'), x + index.bincount().int()
    )
    cases.check(netrun, device, all_tactics=True)


def test_put(netrun, device):
    cases = Cases()
    x, rows = cases.randn(2, 3, 10, 8, dtype=torch.float16), cases.randint(0, 10, 2, 4)
    values = cases.randn(2, 3, 4, 8, dtype=torch.float16)
    cases.bind(x=x, rows=rows, values=values)
    each = rows[:, None, :, None].expand_as(values)
    cases.expect("put(x, rows, values, 2)", scattered(x, each, values, 2, None), exact=True)
    cases.expect("put(x, rows[0], values, 2)", scattered(x, each[[0, 0]], values, 2, None), exact=True)
    cases.expect("put(x, rows[0, 0], 7, -2)", x.index_fill(2, rows[0, :1], 7), exact=True)
    cases.expect("put(x, -1, x[:, 0], 1)", x[:, [0, 1, 0]], exact=True)
    # The old value is still needed, and then it is not.
    cases.lines += ["y = x * 2", "z = put(y, 0, 1)"]
    doubled = (2 * x).index_fill(0, torch.tensor([0]), 1)
    cases.expect("z + y", doubled + 2 * x)
    cases.expect("put(put(x * 2, 0, 1), 1, 1)", torch.ones_like(x))
    table, ids, updates = cases.randn(50, 6), cases.randint(0, 50, 1500), cases.randn(1500, 6)
    cases.bind(table=table, ids=ids, updates=updates)
    cases.expect('put(table, ids, updates, reduce = "sum")', table.index_add(0, ids, updates))
    places = torch.tensor([[1, -1], [0, 2], [1, 2]])
    expected = x.index_put((places[:, 0], places[:, 1]), torch.tensor(3.0).half(), accumulate=True)
    cases.expect(f'scatter_nd(x, {cases.input(places)}, 3, "sum")', expected)
    cases.check(netrun, device, all_tactics=True)


@pytest.mark.parametrize("expression", ["put(x, i, 1)", "put(x, i - 5, 1)", "scatter_nd(x, i[none], 1)"])
def test_a_scatter_out_of_range_is_reported(netrun, device, expression):
    script = netrun.script(f"input x: f32[4]\ninput i: i64[1]\noutput y = {expression}")
    inputs = netrun.save_inputs({"x": np.zeros(4, np.float32), "i": np.array([4])})
    error = netrun(script, *inputs, "--device", device, status=1).stderr
    assert "script.net:3:" in error
    assert "an index is out of range" in error


def test_searches(netrun, device):
    cases = Cases()
    for shape in [(1,), (4, 5, 6), (9000,), (300, 300)]:
        x = cases.randint(0, 3, *shape) // 2
        cases.lines.append(f"index, count = nonzero({cases.input(x)})")
        cases.expect("index[:count]", x.nonzero())
        cases.expect("index", x.nonzero_static(size=x.numel(), fill_value=0))
    x = cases.randn(6, 7)
    cases.bind(x=x)
    cases.expect("nonzero(x > 0, 5)[0]", (x > 0).nonzero()[:5])
    cases.expect("nonzero(x > 0, 5)[1]", torch.tensor(5))
    cases.expect("x[x > 0]", x[x > 0])
    cases.expect("x[x > 9]", x[x > 9])
    cases.expect("softmax(x[:, x[0] > 0])", x[:, x[0] > 0].softmax(-1))
    cases.expect("compress(x, x[0, :4] > 0, 1)", x[:, :4][:, x[0, :4] > 0])
    cases.check(netrun, device, all_tactics=True)


def test_unique(netrun, device):
    cases = Cases()
    x = cases.randint(0, 2, 3, 20, 1)
    cases.bind(x=x)
    for axis in (None, 1):
        cases.lines.append(f"parts = {call('unique', 'x', axis)}")
        for i, part in enumerate(np.unique(x.numpy(), True, True, True, axis)):
            cases.expect(f"parts[{i}]", torch.from_numpy(part.ravel() if i else part))
    cases.lines.append(f"parts = unique({cases.input(torch.tensor([2.0, 1, 1, 3, 4, 3]))}, sorted = false)")
    for i, part in enumerate([[2.0, 1, 3, 4], [0, 1, 3, 4], [0, 1, 1, 2, 3, 2], [1, 2, 2, 1]]):
        cases.expect(f"parts[{i}]", torch.tensor(part))
    cases.check(netrun, device)


def random_boxes(cases, *shape):
    corners = 30 * cases.randn(*shape, 2)
    return torch.cat([corners, corners + 5 + 20 * cases.randn(*shape, 2).abs()], -1)


def test_nms(netrun, device):
    cases = Cases()
    for n in (1, 40, 256, 3000):
        boxes, scores, labels = random_boxes(cases, n), cases.randn(n), cases.randint(0, 3, n)
        arguments = f"{cases.input(boxes)}, {cases.input(scores)}, 0.3"
        kept = ops.nms(boxes, scores, 0.3)
        for options, expected in [
            ("", kept),
            (", limit = 100, threshold = 0.5", kept[scores[kept] > 0.5][:100]),
            (
                f", classes = {cases.input(labels)}",
                ops.boxes._batched_nms_vanilla(boxes, scores, labels, 0.3),
            ),
        ]:
            cases.lines.append(f"index, count = nms({arguments}{options})")
            cases.expect("index[:count]", expected)
    cases.check(netrun, device, all_tactics=True)


def test_class_nms(netrun, device):
    cases = Cases()
    boxes, scores = random_boxes(cases, 2, 60), cases.randn(2, 3, 60)
    cases.bind(
        boxes=boxes, scores=scores, centred=ops.box_convert(boxes, "xyxy", "cxcywh"), six=torch.tensor([6])
    )
    rows = [
        [item, label, box]
        for item in range(2)
        for label in range(3)
        for box in ops.nms(boxes[item], scores[item, label], 0.25)[:6].tolist()
        if scores[item, label, box] > 1
    ]
    by_score = sorted(rows, key=lambda row: (row[0], -scores[tuple(row)]))
    for arguments, expected in [
        ("boxes[..., [2, 3, 0, 1]], scores, 6, 0.25, 1", rows),
        ("centred, scores, six, 0.25, 1, centers = true", rows),
        ("expand(boxes[:, :, none], [2, 60, 3, 4]), scores, 6, 0.25, 1, by_score = true", by_score),
    ]:
        cases.lines.append(f"rows, count = class_nms({arguments})")
        cases.expect("rows[:count]", torch.tensor(expected))
    cases.check(netrun, device)


def test_one_engine_serves_every_length(netrun, device):
    script = netrun.script("""
        dim n in 0..20000 @tune(10)
        input x: f32[n]
        values, order = sort(x)
        output sums = cumsum(values > 0, 0)
        output restored = put(x * 0, order, values)
        output count = nonzero(x > 0)[1]
    """)
    netrun("build", script, "-o", "any.engine", "--device", device, "--tune-seconds", 0)
    for n in (0, 700, 20000):
        x = Cases(n).randn(n).numpy()
        found = netrun.evaluate("any.engine", {"x": x}, ["sums", "restored", "count"], "--device", device)
        assert np.array_equal(found["sums"], np.cumsum(np.sort(x) > 0))
        assert np.array_equal(found["restored"], x)
        assert found["count"] == (x > 0).sum()
