"""Positions and extents that a model computes from its dimensions or from data, against ONNX Runtime."""

import numpy as np
import pytest

from onnx_text import check, normal, parse

INTEGERS = {"i0": 0, "i20": 20, "zero": [0], "one": [1], "two": [2], "last": [-1], "end": [2**63 - 1]}


def model_of(nodes, rank=1, **constants):
    result = ", ".join("?" * rank)
    return parse(f"g (float[n] x) => (float[{result}] y) {{ {nodes} }}", **INTEGERS, **constants)


def test_a_computed_index_before_the_start_is_an_error(netrun):
    model = model_of("n = Size(x)  i = Sub(n, i20)  e = Gather(x, i)  y = Unsqueeze(e, zero)")
    check(netrun, model, *({"x": normal(n)} for n in (10, 19, 20, 30)))
    netrun("run", "model.net", *netrun.save_inputs({"x": normal(9)}), status=1)


@pytest.mark.parametrize("ends", ["zero, one", "one, two", "last, end", "penult, last"])
@pytest.mark.parametrize(
    "use",
    ["y = Sub(t, e)", "s = Shape(t)  y = Expand(e, s)", "c = IsNaN(e)  y = Where(c, e, t)"],
)
def test_a_slice_of_one_element_broadcasts(netrun, ends, use):
    model = model_of(f"t = Slice(x, two, end)  e = Slice(t, {ends})  {use}", penult=[-2])
    check(netrun, model, {"x": normal(4)}, {"x": normal(11)})


def test_a_slice_that_meets_nothing_longer_may_be_empty(netrun):
    check(netrun, model_of("e = Slice(x, one, two)  y = Add(e, e)"), {"x": normal(1)}, {"x": normal(3)})


COUNT = "r = Relu(x)  s = Sign(r)  t = Cast<to = 7>(s)  count = ReduceSum(t)  row = Unsqueeze(x, zero) "


@pytest.mark.parametrize(
    "nodes",
    [
        # As PyTorch writes `pad` and `expand`.
        """a = Concat<axis = 0>(last, count, zero, zero)  b = Reshape(a, pairs)
        c = Slice(b, last, start, zero, last)  d = Transpose(c)  e = Reshape(d, last)
        f = Cast<to = 7>(e)  y = Pad(row, f)""",
        """a = Concat<axis = 0>(count, last)  b = Equal(a, last)  c = Where(b, one, a)  y = Expand(row, c)""",
        """n = Shape(x)  a = Concat<axis = 0>(count, n)  b = Equal(a, last)  c = Where(b, one, a)
        y = Expand(row, c)""",
    ],
)
def test_a_list_keeps_its_known_entries(netrun, device, nodes):
    model = model_of(COUNT + nodes, 2, pairs=[-1, 2], start=[1 - 2**63])
    assert check(netrun, model, {"x": np.float32([1, -1, 2, 3])}, device=device).count("extent(") == 1


@pytest.mark.parametrize(
    ("arguments", "step", "is_measured"),
    [
        ("half, n, step", 1, False),
        ("half, n, step", 0.75, False),
        ("n, half, step", -1.5, False),
        ("n, half, step", 0.5, False),
        ("half, n, step", 0.1, True),
        ("half, step, n", 30.25, False),
        ("peak, n, step", 0.5, True),
    ],
)
def test_a_range_of_fractions(netrun, device, arguments, step, is_measured):
    nodes = f"s = Size(x)  n = Cast<to = 1>(s)  peak = ReduceMax<keepdims = 0>(x)  y = Range({arguments})"
    model = model_of(nodes, half=np.float32(0.5), step=np.float32(step))
    script = check(netrun, model, *({"x": normal(n)} for n in (1, 2, 5)), device=device)
    assert ("extent(" in script) == is_measured
