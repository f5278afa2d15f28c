"""The importer as a user meets it: the command, the scripts that it writes, files and messages."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from command import BINARY
from onnx_text import assert_same, check, normal, parse, run_oracle, save

DENSE = "g (float[batch, 4] x) => (float[batch, 8] y) { p = MatMul(x, m)  s = Add(p, b)  y = Relu(s) }"


def dense():
    return parse(DENSE, m=normal(4, 8), b=normal(8))


def rename(model, names):
    graph = model.graph
    for item in [*graph.input, *graph.output, *graph.initializer]:
        item.name = names.get(item.name, item.name)
    for node in graph.node:
        for ports in [node.input, node.output]:
            ports[:] = [names.get(name, name) for name in ports]
    return model


def test_every_command_takes_a_model(netrun):
    model, inputs = save(netrun, dense()), {"x": normal(3, 4)}
    expected = run_oracle(netrun.folder / model, inputs)
    np.save(netrun.folder / "y.npy", expected["y"])
    given = netrun.save_inputs(inputs)
    assert "f32[batch, 8]" in netrun("check", model).stdout
    assert_same(netrun.evaluate(model, inputs, ["y"]), expected)
    netrun("verify", model, *given, "--expect", "y.npy")
    assert netrun.json("bench", model, *given, "--tune-seconds", 0)["median_ms"] > 0
    netrun("build", model, "--dim", "batch=1..4", "--tune-seconds", 0, "-o", "model.engine")
    (netrun.folder / model).unlink()
    assert_same(netrun.evaluate("model.engine", inputs, ["y"]), expected)


def test_without_a_range_an_engine_plans_each_size_on_first_use(netrun):
    model, inputs = save(netrun, dense()), {"x": normal(3, 4)}
    assert "'batch' has no range" in netrun("build", model, "--tune-seconds", 0, "-o", "model.engine").stderr
    assert_same(netrun.evaluate("model.engine", inputs, ["y"]), run_oracle(netrun.folder / model, inputs))


def test_the_script_has_the_models_names_and_pytorchs_weights(netrun):
    model = rename(dense(), {"m": "onnx::MatMul_7", "b": "head.0.bias", "y": "class/scores:0"})
    netrun("import", save(netrun, model), "--dim", "batch=1..32", "--dim", "batch=8")
    assert (netrun.folder / "model.net").read_text() == (
        "# Imported from model.onnx.\n"
        "dim batch in 1..32 @tune(8)\n"
        "input x: f32[batch, 4]\n"
        'weights w = "model.safetensors"\n\n'
        'output class_scores_0: f32[batch, 8] = x |> Linear(w.head[0], 8) |> relu @name("class/scores:0")\n'
    )
    np.testing.assert_array_equal(
        load_file(netrun.folder / "model.safetensors")["head.0.weight"], normal(4, 8).T
    )
    assert "exists" in netrun("import", "model.onnx", status=2).stderr


@pytest.mark.parametrize(
    ("nodes", "names"),
    [
        ("y = Gemm<transB = 1>(x, m)", {"fc.weight"}),
        ("t = Transpose(m)  y = MatMul(x, t)", {"fc.weight"}),
        ("y = MatMul(x, m)", {"fc_imported.weight"}),
        ("e = Exp(m)  y = Mul(x, e)", {"fc.weight_imported"}),
        ("t = Transpose(m)  p = MatMul(x, t)  y = Mul(p, m)", {"fc_imported.weight", "fc.weight_imported"}),
    ],
    ids=["as it is", "transposed and back", "transposed", "folded", "stored twice"],
)
def test_a_weight_has_the_models_name_only_if_it_can_be_replaced_under_it(netrun, nodes, names):
    model = parse(f"g (float[8, 8] x) => (float[8, 8] y) {{ {nodes} }}", m=normal(8, 8))
    check(netrun, rename(model, {"m": "fc.weight"}), {"x": normal(8, 8, seed=1)})
    stored = load_file(netrun.folder / "model.safetensors")
    assert stored.keys() == names
    if "fc.weight" in stored:
        np.testing.assert_array_equal(stored["fc.weight"], normal(8, 8))


def test_only_the_weights_of_an_earlier_import_are_replaced(netrun):
    arguments = ["import", save(netrun, dense()), "-o", "model.net"]
    checkpoint = netrun.script("mine", "model.safetensors")
    assert "would replace 'model.safetensors'" in netrun(*arguments, status=1).stderr
    netrun.script('weights w = "model.safetensors"', "model.net")
    netrun(*arguments, status=1)
    assert checkpoint.read_text() == "mine"
    checkpoint.unlink()
    netrun(*arguments)
    netrun(*arguments)


def test_keep_names_names_every_tensor(netrun):
    netrun("import", save(netrun, rename(dense(), {"p": "/fc/MatMul_output_0"})), "--keep-names")
    script = (netrun.folder / "model.net").read_text()
    assert '@name("/fc/MatMul_output_0")' in script
    assert '@name("s")' in script


ODD_NAMES = [
    'a") \noutput z = 1 #',
    "if",
    "f32",
    "w",
    "relu",
    "0",
    "_1",
    "\\",
    "名前",
    "a.bias.b",
    "output",
    "x y",
]


@pytest.mark.parametrize("options", [[], ["--keep-names"]], ids=["raised", "kept"])
@pytest.mark.parametrize("shift", range(4))
def test_names_stay_text(netrun, shift, options):
    names = ODD_NAMES[3 * shift :] + ODD_NAMES[: 3 * shift]
    model = rename(dense(), dict(zip("mbpsxy", names, strict=False)))
    for node, name in zip(model.graph.node, names[6:], strict=False):
        node.name = f"/{name}/{names[0]}.0/Op"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = names[9]
    netrun("import", save(netrun, model), *options)
    np.save(netrun.folder / "x.npy", normal(3, 4))
    result = netrun("model.net", "--input", "x.npy", "--output", "y.npy")
    assert "warning" not in result.stderr
    expected = np.maximum(normal(3, 4) @ normal(4, 8) + normal(8), 0)
    np.testing.assert_allclose(np.load(netrun.folder / "y.npy"), expected, atol=1e-5)
    assert len(netrun.json("check", "model.net")["outputs"]) == 1


def test_shape_arithmetic_becomes_expressions(netrun):
    model = parse("""
    g (float[n, 6, w] x) => (float[?, ?, ?] y) {
      size = Shape(x)
      rows = Gather(size, first)
      width = Gather(size, last)
      real = Cast<to = 1>(width)
      scaled = Mul(real, half)
      rounded = Ceil(scaled)
      stop = Cast<to = 7>(rounded)
      cut = Slice(x, first, stop, last)
      twice = Mul(rows, two)
      target = Concat<axis = 0>(twice, three, last)
      folded = Reshape(cut, target)
      open = Equal(target, last)
      ones = ConstantOfShape<value = int64[1] {1}>(three)
      wide = Where(open, ones, target)
      y = Expand(folded, wide)
    }""", first=[0], last=[-1], two=[2], three=[3], half=np.float32(0.5))  # fmt: skip
    script = check(netrun, model, {"x": normal(2, 6, 5)}, {"x": normal(1, 6, 8)})
    assert "= reshape(x[:, :, :(w + 1) // 2], [2 * n, 3, -1])" in script


@pytest.mark.parametrize("odd", ["none", "activation", "tap"])
def test_blocks_that_are_alike_become_a_loop(netrun, odd):
    nodes, weights = ["h0 = Abs(x)", "shared = Sin(x)"], {}
    for i in range(4):
        last = "Sigmoid" if (odd, i) == ("activation", 2) else "Tanh"
        steps = [f"p{i} = MatMul(h{i}, m{i})", f"a{i} = {last}(p{i})", f"b{i} = Mul(a{i}, shared)"]
        steps += [f"c{i} = Add(b{i}, a{i})", f"h{i + 1} = Add(c{i}, h{i})"]
        nodes += [f'["/blocks.{i}/fc/Op{j}"] {step}' for j, step in enumerate(steps)]
        weights[f"m{i}"] = normal(5, 5, seed=i)
    outputs = "float[n, 5] h4" + (", float[n, 5] a1" if odd == "tap" else "")
    model = parse(f"g (float[n, 5] x) => ({outputs}) {{ {' '.join(nodes)} }}", **weights)
    rounds = {"none": "4", "activation": "2", "tap": "2, 4"}[odd]
    assert f"for i in range({rounds}) {{ block = w.blocks[i]" in check(netrun, model, {"x": normal(2, 5)})


def test_a_table_narrows_an_open_dimension(netrun):
    model = parse("""
    g (float[n, 2] x) => (float[n, 2] y) {
      count = Shape<end = 1>(x)  rows = Slice(table, first, count)  y = Add(x, rows)
    }""", table=normal(20, 2), first=[0])  # fmt: skip
    assert "dim n in 1..20 " in check(netrun, model, {"x": normal(20, 2)})
    inputs = netrun.save_inputs({"x": normal(21, 2)})
    assert "n = 21 lies outside its range 1..20" in netrun("model.onnx", *inputs, status=1).stderr


@pytest.mark.parametrize(("rows", "others"), [(4, 1), (1, 4), (4, 4), (1, 1)])
def test_an_open_dimension_of_one_broadcasts(netrun, rows, others):
    model = parse("""
    g (float[n, 3] a, float[m, 3] b, float[k, 3] c) => (float[?, 3] y, float[4, 3] z) {
      y = Add(a, b)  z = Mul(c, table)
    }""", table=normal(4, 3))  # fmt: skip
    inputs = {"a": normal(rows, 3), "b": normal(others, 3, seed=1), "c": normal(others, 3, seed=2)}
    expected = run_oracle(netrun.folder / save(netrun, model), inputs)
    assert_same(netrun.evaluate("model.onnx", inputs, expected), expected)
    limits = "--dim", f"n={rows}..{rows}", "--dim", f"m={others}..{others}", "--dim", f"k={others}"
    netrun("build", "model.onnx", *limits, "-o", "model.engine")
    assert_same(netrun.evaluate("model.engine", inputs, expected), expected)


@pytest.mark.parametrize("limits", [(), ("--dim", "h=5..32", "--dim", "w=5..32")])
def test_a_model_builds_though_it_does_not_take_its_least_sizes(netrun, limits):
    model = parse("g (float[n, 2, h, w] x) => (float[] y) { y = SpaceToDepth<blocksize = 4>(x) }")
    inputs = {"x": normal(2, 2, 12, 8)}
    expected = run_oracle(netrun.folder / save(netrun, model), inputs)
    netrun("build", "model.onnx", *limits, "-o", "model.engine")
    assert_same(netrun.evaluate("model.engine", inputs, expected), expected)


def test_an_open_dimension_or_rank_takes_any_size_from_the_inputs(netrun):
    model = parse("g (float[?, n] x, float[] y) => (float[] z) { z = Concat<axis = 0>(x, y) }")
    inputs = {"x": normal(0, 3), "y": normal(2, 3)}
    np.testing.assert_array_equal(netrun.evaluate(save(netrun, model), inputs, ["z"])["z"], inputs["y"])
    assert "gives the input 'y' no rank" in netrun("check", "model.onnx", status=1).stderr
    assert "it has batch" in netrun("check", save(netrun, dense()), "--dim", "n=1..2", status=1).stderr


def test_functions_with_attributes_defaults_and_omitted_inputs(netrun):
    model = parse("""
    g (float[2, 3] x) => (float[2, 3] y) { a = local.Outer<slope = 0.5>(x, top)  y = local.Outer(a) }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Outer <slope: float = 3.0> (x, high) => (y) {
      h = local.Inner<factor: float = @slope>(x)  y = Clip(h, "", high)
    }
    <domain: "local", opset_import: ["": 18]>
    Inner <factor> (x) => (y) { y = LeakyRelu<alpha: float = @factor>(x) }
    """, top=np.float32(0.25))  # fmt: skip
    x = normal(2, 3)
    a = np.minimum(np.where(x < 0, x / 2, x), 0.25)
    y = netrun.evaluate(save(netrun, model), {"x": x}, ["y"])["y"]
    np.testing.assert_allclose(y, np.where(a < 0, 3 * a, a))


def test_f16_weights_keep_their_type(netrun):
    model = parse("""
    g (int64[n] ids) => (float16[n, 4] rows, float16[n, 8] y) {
      rows = Gather(table, ids)  y = MatMul(rows, m)
    }""", table=normal(9, 4, dtype=np.float16), m=normal(4, 8, dtype=np.float16))  # fmt: skip
    check(netrun, model, {"ids": np.array([8, 0, 3])}, tolerance=2e-3)


def test_quantized_weights_stay_in_8_bits(netrun, device):
    kernel = np.random.default_rng(0).integers(-127, 128, (16, 16, 3, 3), np.int8)
    model = parse("""
    g (float[1, 16, 8, 8] x) => (float[1, 16, 6, 6] y) {
      q = QuantizeLinear(x, step, zero)
      a = DequantizeLinear(q, step, zero)
      k = DequantizeLinear<axis = 0>(kernel, steps)
      y = Conv(a, k)
    }""", kernel=kernel, steps=np.abs(normal(16)) / 100,
    step=np.float32(0.03), zero=np.uint8(120))  # fmt: skip
    script = check(netrun, model, {"x": normal(1, 16, 8, 8)}, device=device, tolerance=1e-4)
    assert "quantize(0.03, type = u8, zero_point = 120) |> dequantize(0.03, zero_point = 120)" in script
    assert load_file(netrun.folder / "model.safetensors")["kernel"].dtype == np.int8


FOREIGN = """
g (float[2, 3] x) => (float[2, 3] y) {
  a = local.Warp<gain = 2.0, mode = "a\\"b", taps = [1, 2]>(x)
  b, c = local.Halves(a)
  d = Relu(b)
  y = Add(d, c)
}"""


def test_all_unsupported_operators_are_in_one_message(netrun):
    model = parse(FOREIGN)
    model.graph.node.insert(0, helper.make_node("Relu", ["x"], ["unused"], colour=1))
    message = netrun("check", save(netrun, model), status=1).stderr
    assert "model.onnx: error: unsupported operators: Relu, local.Halves, local.Warp" in message
    assert "Relu with the attribute 'colour'" in message
    assert "--layers" in message


def test_a_users_layers_supply_operators(netrun):
    netrun.script("""
    layer Warp(x, gain, mode, taps) = x * gain + taps[1] if mode == "a\\"b" else x
    plugin Halves(x: T[n, c]) -> a: T[n, c], b: T[n, c] { return x / 2, x * x }
    """, "mine.net")  # fmt: skip
    model, x = save(netrun, parse(FOREIGN)), normal(2, 3)
    expected = {"y": np.maximum(x + 1, 0) + (2 * x + 2) ** 2}
    assert_same(netrun.evaluate(model, {"x": x}, ["y"], "--layers", "mine.net"), expected)
    (netrun.folder / "out").mkdir()
    netrun("import", model, "--layers", "mine.net", "-o", "out/model.net")
    assert_same(netrun.evaluate("out/model.net", {"x": x}, ["y"]), expected)


@pytest.mark.parametrize("file", ["x.bin", "x.dat", "x.raw", "X.BIN"])
def test_a_raw_input_takes_its_shape_from_the_dimensions(netrun, file):
    (netrun.folder / "model.onnx").write_bytes(dense().SerializeToString())
    x = normal(1, 4)
    x.tofile(netrun.folder / file)
    results = netrun.evaluate("model.onnx", {}, ["y"], "--input", f"x={file}")
    assert_same(results, {"y": np.maximum(x @ normal(4, 8) + normal(8), 0)})


def with_external_data(netrun, location, **place):
    """A model in a folder of its own, whose matrix lies in `location`."""
    model = dense()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **place}.items():
        tensor.external_data.add(key=key, value=str(value))
    (netrun.folder / "inner/data").mkdir(parents=True, exist_ok=True)
    (netrun.folder / "inner/model.onnx").write_bytes(model.SerializeToString())
    return "inner/model.onnx"


def test_external_data_at_an_odd_offset(netrun):
    model, x = with_external_data(netrun, "data/m.bin", offset=3, length=128), normal(2, 4)
    (netrun.folder / "inner/data/m.bin").write_bytes(b"pad" + normal(4, 8).tobytes())
    assert_same(netrun.evaluate(model, {"x": x}, ["y"]), {"y": np.maximum(x @ normal(4, 8) + normal(8), 0)})


@pytest.mark.parametrize(
    ("location", "place", "message"),
    [
        ("../m.bin", {}, "outside the model's folder"),
        ("{folder}/m.bin", {}, "outside the model's folder"),
        ("link.bin", {}, "outside the model's folder"),
        ("missing.bin", {}, "is not beside the model"),
        ("m.bin", {"offset": 4}, "runs past the end"),
        ("m.bin", {"offset": -4}, "is not a number of bytes"),
        ("m.bin", {"length": 64}, "holds 64 bytes instead of 128"),
    ],
)
def test_external_data_has_to_lie_in_the_models_folder(netrun, location, place, message):
    model = with_external_data(netrun, location.format(folder=netrun.folder), **place)
    for path in ["m.bin", "inner/m.bin"]:
        (netrun.folder / path).write_bytes(normal(4, 8).tobytes())
    (netrun.folder / "inner/link.bin").symlink_to("../m.bin")
    assert message in netrun("check", model, status=1).stderr


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "not an ONNX model"),
        (dense().SerializeToString()[:150], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (dense().SerializeToString().replace(b"\x01p\x0a\x01b", b"\x01q\x0a\x01b"), "the tensor 'q'"),
    ],
    ids=["empty", "cut", "pointer", "dangling"],
)
def test_a_broken_file_gets_a_message(netrun, contents, message):
    (netrun.folder / "model.onnx").write_bytes(contents)
    assert message in netrun("check", "model.onnx", status=1).stderr


def test_a_damaged_model_never_crashes(netrun, seed):
    model = dense()
    model.graph.initializer.append(numpy_helper.from_array(np.arange(3), "spare"))
    whole, random = model.SerializeToString(), np.random.default_rng(seed)
    for _ in range(25):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.integers(256)
        (netrun.folder / "model.onnx").write_bytes(damaged)
        result = subprocess.run(
            [BINARY, "check", netrun.folder / "model.onnx"], capture_output=True, check=False
        )
        assert result.returncode in [0, 1], result.stderr


def test_a_script_does_not_load_protobuf(netrun):
    def libraries(file):
        return netrun("check", file, env={"LD_DEBUG": "files"}).stderr

    assert "libprotobuf" in libraries(save(netrun, dense()))
    assert "libprotobuf" not in libraries(netrun.script("output y = tensor(1)"))
