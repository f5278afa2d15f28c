"""What models spell out becomes a call of the library, and what only looks alike does not."""

import numpy as np
import pytest

from onnx_text import assert_same, check, normal, parse, run_oracle

NUMBERS = {
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "root2": 2**0.5,
    "slope": 0.7978845608,
    "cubic": 0.044715,
    "eps": 1e-6,
    "zero": 0,
    "never": -np.inf,
    "lowest": np.finfo(np.float32).min,
    "eighth": 0.125,
}
CONSTANTS = {name: np.float32(number) for name, number in NUMBERS.items()} | {
    "rows": [1],
    "gain": normal(8),
    "shift": normal(8, seed=1),
}

ERF = "a = Div(x, root2) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"
TANH = """h = Mul(half, x) p = Pow(x, three) q = Mul(p, cubic) r = Add(x, q) s = Mul(r, slope) t = Tanh(s)
          u = Add(one, t) y = Mul(h, u)"""
NORM = """m = ReduceMean<axes = [-1]>(x) c = Sub(x, m) s = Pow(c, two) v = ReduceMean<axes = [-1]>(s)
          e = Add(v, eps) r = Sqrt(e) n = Div(c, r) g = Mul(n, gain) y = Add(g, shift)"""
PEAK = "m = ReduceMax<axes = [1]>(x) z = Sub(x, m) e = Exp(z) s = ReduceSum(e, rows) "
RMS = """s = Mul(x, x) v = ReduceMean<axes = [2]>(s) e = Add(v, eps) r = Sqrt(e) i = Reciprocal(r)
         n = Mul(x, i) y = Mul(gain, n)"""


@pytest.mark.parametrize(
    ("nodes", "call", "is_raised"),
    [
        (ERF, "= gelu(x)", True),
        (ERF.replace("root2", "two"), "gelu", False),
        (ERF.replace("half", "two"), "gelu", False),
        (TANH, '= gelu(x, approximate = "tanh")', True),
        (TANH.replace("cubic", "half"), "gelu", False),
        ("s = Sigmoid(x) y = Mul(s, x)", "= silu(x)", True),
        (PEAK + "y = Div(e, s)", "= softmax(x, axis = 1)", True),
        (PEAK + "l = Log(s) y = Sub(z, l)", "= log_softmax(x, axis = 1)", True),
        (PEAK.replace("[1]", "[2]") + "l = Log(s) y = Sub(z, l)", "softmax", False),
        (NORM, "= LayerNorm(x, w.gain, eps = 1e-6)", True),
        (NORM.replace("[-1]", "[1]"), "orm(", False),
        (NORM.replace("Sub(x, m)", "Sub(m, x)"), "LayerNorm", False),
        (RMS, "= RMSNorm(x, w.gain, eps = 1e-6)", True),
    ],
)
def test_activations_and_norms(netrun, nodes, call, is_raised):
    model = parse(f"g (float[n, 8, 8] x) => (float[n, 8, 8] y) {{ {nodes} }}", opset=13, **CONSTANTS)
    assert (call in check(netrun, model, {"x": normal(2, 8, 8)})) == is_raised


def test_a_group_norm(netrun):
    model = parse("""
    g (float[n, 6, 5] x) => (float[n, 6, 5] y) {
      size = Shape(x)  a = Reshape(x, grouped)  b = InstanceNormalization(a, ones, zeros)
      c = Reshape(b, size)  d = Mul(c, gain)  y = Add(d, shift)
    }""", grouped=[0, 2, -1], ones=np.float32([1, 1]), zeros=np.float32([0, 0]),
    gain=normal(6, 1), shift=normal(6, 1, seed=1))  # fmt: skip
    assert "= GroupNorm(x, w.gain, 2)" in check(netrun, model, {"x": normal(3, 6, 5)})


@pytest.mark.parametrize("turn", ["<perm = [0, 1, 2]>", "<perm = [1, 2, 0]>", ""])
def test_attention_on_keys_that_come_transposed(netrun, turn):
    model = parse(f"""
    g (float[4, 4, 4] q, float[4, 4, 4] k, float[4, 4, 4] v) => (float[4, 4, 4] y) {{
      a = Transpose{turn}(k)  b = Transpose<perm = [2, 0, 1]>(a)  c = Neg(b)
      products = MatMul(q, c)  shares = Softmax(products)  y = MatMul(shares, v)
    }}""")
    inputs = {name: normal(4, 4, 4, seed=seed) for seed, name in enumerate("qkv")}
    assert "attention(" in check(netrun, model, inputs)


ATTENTION = """
g (float[n, 2, t, 8] q, float[n, 2, t, 8] k, float[n, 2, t, 8] v, bool[n, t] keep) => (float[n, 2, t, 8] y) {
  size = Shape(keep)
  count = Gather(size, i1)
  keys = Range(i0, count, i1)
  queries = Unsqueeze(keys, last)
  back = LessOrEqual(keys, queries)
  ahead = Less(keys, queries)
  padding = Unsqueeze(keep, middle)
  both = And(back, padding)
  mask = Where(%s, zero, %s)
  turned = Transpose<perm = [0, 1, 3, 2]>(k)
  products = MatMul(q, turned)
  scaled = Mul(products, eighth)
  scores = Add(scaled, mask)
  shares = Softmax(scores)
  holes = IsNaN(shares)
  clean = Where(holes, zero, shares)
  y = MatMul(clean, v)
}"""


@pytest.mark.parametrize(
    ("truths", "outside", "arguments"),
    [
        ("back", "never", "scale = 0.125, causal = true"),
        ("back", "lowest", "scale = 0.125, causal = true"),
        ("padding", "never", "mask = keep[:, none, none], scale = 0.125"),
        ("both", "never", "mask = keep[:, none, none], scale = 0.125, causal = true"),
        ("ahead", "never", "mask = "),
        # A query that sees no key attends to all of them, which `causal` would change.
        ("both", "lowest", "mask = mask, scale = 0.125)"),
    ],
)
def test_attention_and_its_mask(netrun, truths, outside, arguments):
    model = parse(ATTENTION % (truths, outside), i0=0, i1=1, last=[-1], middle=[1, 2], **CONSTANTS)
    inputs = {name: normal(3, 2, 4, 8, seed=seed) for seed, name in enumerate("qkv")}
    keep = np.array([[1, 1, 1, 0], [0, 0, 1, 1], [0, 0, 0, 0]], bool)
    assert f"attention(q, k, v, {arguments}" in check(netrun, model, inputs | {"keep": keep})


def test_a_causal_choice_of_a_tensor_is_no_causal_mask(netrun):
    constants = CONSTANTS | {"slopes": normal(2, 1, 1)}
    model = parse(ATTENTION % ("back", "slopes"), i0=0, i1=1, last=[-1], middle=[1, 2], **constants)
    inputs = {name: normal(3, 2, 4, 8, seed=seed) for seed, name in enumerate("qkv")}
    assert "causal" not in check(netrun, model, inputs | {"keep": np.ones((3, 4), bool)})


TURNED = "turned = Transpose<perm = [1, 2, 0]>(k) "
SHARED_PARTS = {
    "a norm before its bias": """
        b = InstanceNormalization(q, ones, zeros)  part = Mul(b, gain)  y = Add(part, shift)""",
    "scores behind two views": f"""{TURNED}
        part = MatMul(q, turned)  flat = Reshape(part, square)  scores = Reshape(flat, cube)
        shares = Softmax(scores)  y = MatMul(shares, q)""",
}


@pytest.mark.parametrize("name", SHARED_PARTS)
def test_a_part_that_something_else_reads_stays_as_it_is(netrun, name):
    ports = "(float[4, 4, 4] q, float[4, 4, 4] k) => (float[4, 4, 4] y, float[4, 4, 4] part)"
    constants = {"ones": np.ones(4, np.float32), "zeros": np.zeros(4, np.float32), "gain": normal(4, 1)}
    constants |= {"shift": normal(4, 1, seed=1), "square": [8, 8], "cube": [4, 4, 4]}
    model = parse(f"g {ports} {{ {SHARED_PARTS[name]} }}", **constants)
    check(netrun, model, {"q": normal(4, 4, 4), "k": normal(4, 4, 4, seed=1)})


LENGTH = "l = ReduceL2<axes = [-1]>(h) "


@pytest.mark.parametrize(
    ("nodes", "is_raised"),
    [
        (LENGTH + "c = Clip(l, tiny)  s = Shape(h)  e = Expand(c, s)  y = Div(h, e)", True),
        (LENGTH + "c = Max(l, tiny)  y = Div(h, c)", True),
        (LENGTH + "c = Clip(l, tiny, half)  y = Div(h, c)", False),
        (LENGTH + "c = Clip(l, tiny)  a = Abs(h)  y = Div(a, c)", False),
        (LENGTH + "c = Add(l, tiny)  r = Reciprocal(c)  y = Mul(h, r)", False),
        (LENGTH + "c = Less(l, tiny)  d = Where(c, one, l)  y = Div(h, d)", False),
        (LENGTH + "c = Equal(l, zero)  d = Where(c, tiny, l)  y = Div(h, d)", False),
        ("a = Abs(h)  s = Sum(a, tiny, a)  y = Log(s)", False),
        (
            """a = Abs(h)  count = Size(x)
            y = Loop(count, "", a) <body = b(int64 i, bool c, float[n, 8] old) => (bool d, float[n, 8] new) {
              d = Identity(c)  new = Max(old, tiny) }>""",
            False,
        ),
    ],
)
def test_an_epsilon_outlasts_f16(netrun, device, nodes, is_raised):
    constants = CONSTANTS | {"tiny": np.float32(1e-12), "k": 2 * np.eye(8, dtype=np.float32)}
    model = parse(f"g (float[n, 8] x) => (float[n, 8] y) {{ h = MatMul(x, k) {nodes} }}", 13, **constants)
    inputs = {"x": normal(3, 8) * np.float32([[0], [1], [10]])}
    assert ("normalize(" in check(netrun, model, inputs)) == is_raised
    actual = netrun.evaluate("model.onnx", inputs, ["y"], "--precision", "f16", "--device", device)
    assert_same(actual, run_oracle(netrun.folder / "model.onnx", inputs), 2e-3)
