"""ONNX's branches, loops, sequences and extents from data, against ONNX Runtime."""

import numpy as np
import pytest

from onnx_text import assert_same, check, normal, parse, run_oracle, save

BRANCH = """
g (bool c, float[n, 3] x) => (float[?, 3] y, float[n, 3] z) {
  h = Relu(x)
  y, z = If(c) <
    then_branch = a () => (float[?, 3] p, float[?, 3] q) { p = Concat<axis = 0>(h, x)  q = Add(h, bias) },
    else_branch = b () => (float[?, 3] r, float[?, 3] s) { r = Mul(h, bias)  s = Identity(x) }>
}"""

LOOP = """
g (int64 most, float[3] x) => (float[3] a, float[3] b, float[?, 3] rows) {
  yes = Constant<value = bool {1}>()
  half = Mul(x, x)
  a, b, rows = Loop(%s, yes, x, half) <body =
    step (int64 i, bool going, float[3] p, float[3] q)
      => (bool more, float[3] p2, float[3] q2, float[3] row) {
      count = Cast<to = 1>(i)
      p2 = Identity(q)
      q2 = Sum(p, q, count)
      row = Mul(p, x)
      top = ReduceMax<keepdims = 0>(q2)
      limit = Constant<value = float {40}>()
      more = %s
    }>
}"""


def test_a_branch_on_data_may_give_different_extents(netrun, device):
    cases = [{"c": np.array(truth), "x": normal(2, 3)} for truth in [True, False]]
    script = check(netrun, parse(BRANCH, bias=normal(3)), *cases, device=device)
    assert "if c {" in script


@pytest.mark.parametrize(
    ("condition", "written"),
    [
        ("c = Greater(count, five)", "if n > 5 {"),
        ("short = LessOrEqual(count, five)  long = Not(short)  c = Cast<to = 9>(long)", "if not (n <= 5) {"),
        ("a = Less(five, count)  b = Less(count, most)  c = And(a, b)", "if 5 < n and n < 8 {"),
    ],
)
def test_a_branch_on_a_shape_guards_an_index(netrun, device, condition, written):
    model = parse(f"""
    g (float[n] x) => (float y) <int64 five = {{5}}, int64 most = {{8}}> {{
      count = Size(x)  {condition}
      y = If(c) <then_branch = a () => (float p) {{ p = Gather(x, five) }},
                 else_branch = b () => (float q) {{ q = ReduceSum<keepdims = 0>(x) }}>
    }}""")
    assert written in check(netrun, model, *({"x": normal(n)} for n in (3, 5, 6, 9)), device=device)


def test_a_branch_on_a_count_from_data_guards_an_index(netrun, device):
    model = parse("""
    g (float[6] x) => (float y) <int64 two = {2}, float zero = {0}> {
      positive = Greater(x, zero)  kept = Compress(x, positive)  count = Size(kept)  c = Greater(count, two)
      y = If(c) <then_branch = a () => (float p) { p = Gather(kept, two) },
                 else_branch = b () => (float q) { q = ReduceSum<keepdims = 0>(x) }>
    }""")
    check(netrun, model, *({"x": np.arange(6, dtype=np.float32) - n} for n in (0, 3, 9)), device=device)


def test_a_shape_from_data_may_copy_an_extent_or_leave_one_open(netrun):
    model = parse("g (float[2, 6] x, int64[2] s) => (float[?, ?] y) { y = Reshape(x, s) }")
    shapes = [3, 4], [-1, 3], [0, -1], [0, 0], [1, -1]
    check(netrun, model, *({"x": normal(2, 6), "s": np.array(shape)} for shape in shapes))
    for shape in [-1, -1], [5, -1], [-2, 6]:
        netrun("model.net", *netrun.save_inputs({"x": normal(2, 6), "s": np.array(shape)}), status=1)


def test_a_shape_from_data_serves_a_reshape_and_a_fill(netrun):
    model = parse("""g (float[2, 6] x, int64[2] s) => (float[?, ?] y) {
      a = Reshape(x, s)
      b = ConstantOfShape<value = float[1] {2}>(s)
      y = Add(a, b)
    }""")
    check(netrun, model, {"x": normal(2, 6), "s": np.array([4, 3])})


def test_an_opset_of_the_future_is_refused(netrun):
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }", opset=30)
    assert "its opset is 30" in netrun("check", save(netrun, model), status=1).stderr


def test_a_branch_that_the_shapes_decide_is_gone_with_its_unsupported_operators(netrun):
    model = parse("""
    g (float[n, 1] x) => (float[n] y) {
      last = Shape<start = 1>(x)
      c = Equal(last, one)
      y = If(c) <then_branch = a () => (float[?] p) { p = Squeeze(x, one) },
                 else_branch = b () => (float[?] q) { q = local.Unknown(x) }>
    }""", one=[1])  # fmt: skip
    x = normal(4, 1)
    np.testing.assert_array_equal(netrun.evaluate(save(netrun, model), {"x": x}, ["y"])["y"], x[:, 0])


@pytest.mark.parametrize(
    ("count", "condition", "heading"),
    [
        ("most", "Identity(going)", "for i in range(count) {"),
        ("most", "Less(top, limit)", "for i in range(count) while going {"),
        ('""', "Less(top, limit)", "for i in range(max_extent) while going {"),
        ("nine", "Identity(going)", "for i in range(9) while true {"),
    ],
)
def test_loops_carry_and_stack(netrun, device, count, condition, heading):
    cases = [{"most": np.array(most), "x": np.float32([1, 2, 0.5])} for most in [2, 20]]
    assert heading in check(netrun, parse(LOOP % (count, condition), nine=9), *cases, device=device)


def test_a_loop_without_a_count_never_stops_short_in_silence(netrun):
    model = save(netrun, parse(LOOP % ('""', "Less(top, limit)")))
    inputs = netrun.save_inputs({"most": np.array(0), "x": np.float32([1, 2, 0.5])})
    assert "needs more rounds" in netrun(model, *inputs, "--set", "max_extent=2", status=1).stderr


def test_a_while_loop_with_a_branch_inside(netrun, device):
    model = parse("""
    g (int64 n) => (int64 last, int64 total) {
      start = Greater(n, one)
      last, total = Loop(huge, start, n, one) <body =
        step (int64 i, bool going, int64 k, int64 sum) => (bool more, int64 next, int64 sum2) {
          rest = Mod(k, two)
          odd = Equal(rest, one)
          next = If(odd) <then_branch = a () => (int64 p) { t = Mul(k, three)  p = Add(t, one) },
                          else_branch = b () => (int64 q) { q = Div(k, two) }>
          sum2 = Add(sum, i)
          more = Greater(next, one)
        }>
    }""", one=1, two=2, three=3, huge=2**63 - 1)  # fmt: skip
    assert "while going {" in check(netrun, model, {"n": np.array(7)}, {"n": np.array(1)}, device=device)


def test_scan_along_an_open_axis_in_both_directions(netrun, device):
    model = parse("""
    g (float[2] start, float[2, t] x, float[t, 2] y) => (float[2] last, float[2, t] rows) {
      last, rows = Scan(start, x, y) <num_scan_inputs = 2, scan_input_axes = [1, 0],
        scan_input_directions = [0, 1], scan_output_axes = [-1], scan_output_directions = [1],
        body = step (float[2] h, float[2] a, float[2] b) => (float[2] h2, float[2] row) {
          s = Add(h, a)
          h2 = Tanh(s)
          row = Mul(h2, b)
        }>
    }""")
    cases = [{"start": normal(2), "x": normal(2, t), "y": normal(t, 2)} for t in [1, 6]]
    assert "for i in range(t) {" in check(netrun, model, *cases, device=device)


@pytest.mark.parametrize("piece", ["Mul(x, count)", "Mul(x, length)"])
def test_a_loop_that_appends_to_a_tensor(netrun, piece):
    is_observed = "length" in piece
    measure = "size = Size(all)  length = Cast<to = 1>(size)" if is_observed else ""
    model = parse(f"""
    g (int64 most, float[2, 3] x) => (float[?, 3] y) {{
      y = Loop(most, "", x) <body =
      step (int64 i, bool going, float[?, 3] all) => (bool more, float[?, 3] longer) {{
        more = Identity(going)  count = Cast<to = 1>(i)  {measure}  piece = {piece}
        longer = Concat<axis = 0>(all, piece)
      }}>
    }}""")
    cases = [{"most": np.array(most), "x": normal(2, 3)} for most in [3, 0]]
    if not is_observed:
        assert "rows += [" in check(netrun, model, *cases)
        return
    # Its rounds differ in shape, so they have to be known.
    assert "whose shape changes" in netrun("check", save(netrun, model), status=1).stderr
    assert_same(
        netrun.evaluate("model.onnx", cases[0], ["y"]), run_oracle(netrun.folder / "model.onnx", cases[0])
    )


def test_a_loop_that_grows_a_sequence_is_written_out(netrun):
    model = parse("""
    g (float[6, 2] x) => (float[?, 2] y) {
      parts = SplitToSequence(x)
      count = SequenceLength(parts)
      empty = SequenceEmpty()
      all = Loop(count, "", empty) <body =
        step (int64 i, bool going, seq(float[?, 2]) s) => (bool more, seq(float[?, 2]) s2) {
          more = Identity(going)
          part = SequenceAt(parts, i)
          twice = Add(part, part)
          s2 = SequenceInsert(s, twice, zero)
        }>
      fewer = SequenceErase(all)
      y = ConcatFromSequence<axis = 0>(fewer)
    }""", zero=0)  # fmt: skip
    assert "for " not in check(netrun, model, {"x": normal(6, 2)})


RAMP = """
g (float[n] x) => (float[n, ?] y) {
  total = ReduceSum<keepdims = 0>(x)
  count = Cast<to = 7>(total)
  places = Range(zero, count, one)
  counts = Unsqueeze(count, first)
  rows = Shape(x)
  size = Concat<axis = 0>(rows, counts)
  ones = ConstantOfShape<value = float[1] {1}>(size)
  ramp = Cast<to = 1>(places)
  y = Mul(ones, ramp)
}"""


def test_extents_from_data_have_a_limit_that_is_a_setting(netrun, device):
    cases = [{"x": np.float32(x)} for x in [[1, 2.5], [0], [3, 3, 3]]]
    script = check(netrun, parse(RAMP, zero=0, one=1, first=[0]), *cases, device=device)
    assert "full([n, count], 1.0, f32)" in script
    inputs = netrun.save_inputs(cases[2])
    netrun("model.net", *inputs, "--device", device, "--set", "max_extent=8", status=1)


def test_an_input_that_decides_axes_is_taken_from_the_command_and_asserted(netrun):
    model = save(
        netrun,
        parse("g (float[2, 3] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, axes) }"),
    )
    assert "ReduceSum with its input 1 known only at run time" in netrun("check", model, status=1).stderr
    inputs = {"x": normal(2, 3), "axes": np.array([1])}
    expected = run_oracle(netrun.folder / model, inputs)
    assert_same(netrun.evaluate(model, inputs, ["y"]), expected)
    netrun("import", model, *netrun.save_inputs(inputs))
    others = netrun.save_inputs(inputs | {"axes": np.array([0])})
    assert "'axes' decides axes or shapes" in netrun("model.net", *others, status=1).stderr
