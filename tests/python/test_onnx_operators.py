"""Forms of operators that ONNX's node tests leave out, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import parser
from onnx.reference import ReferenceEvaluator

from cases import Cases


def quantized(kernel_scales):
    return (
        13,
        "float s = {0.02}, uint8 z = {120}, int8[2, 2, 1, 1] k = {3, -7, 100, 20}, "
        f"float[2] ks = {{{kernel_scales}}}, int8[2] kz = {{0, 0}}, int32[2] b = {{500, -4000}}",
        """q = QuantizeLinear(x, s, z)
        y0 = QLinearConv(q, s, z, k, ks, kz, s, z, b)
        y1, y2, y3 = DynamicQuantizeLinear(x)""",
    )


# An opset, the initializers and the nodes. The input is x [n, 2, h, w], and outputs start with y.
MODELS = {
    "opset 9": (
        9,
        "float[4] s = {1, 1, 2, 3}",
        """y0 = Upsample(x, s)
        y1 = Upsample<mode = "linear">(x, s)
        y2 = Pad<pads = [0, 0, 1, 2, 0, 0, 3, 0], value = 1.5>(x)
        y3 = Slice<starts = [1], ends = [-1], axes = [3]>(x)
        y4 = Clip<min = -0.5>(x)
        y5, y6 = TopK<k = 2>(x)
        y7 = Hardmax<axis = 2>(x)
        y8 = LogSoftmax(x)
        y9 = ReduceL2<axes = [1, 2]>(x)""",
    ),
    "opset 10": (
        10,
        "float[4] up = {1, 1, 1.5, 2}, float[4] down = {1, 1, 0.75, 0.4}",
        """y0 = Resize(x, up)
        y1 = Resize(x, down)
        y2 = Resize<mode = "linear">(x, down)
        y3, y4 = MaxPool<kernel_shape = [2, 3], strides = [2, 2], storage_order = 1>(x)""",
    ),
    "opset 11": (
        11,
        "float[0] no = {}, float[4] s = {1, 1, 0.5, 2.5}, int64[4] size = {2, 2, 1, 9}, "
        "float[2, 1, 2, 3] k = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3}",
        """y0 = Resize<mode = "cubic">(x, no, s)
        y1 = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">(x, no, no, size)
        y2 = Resize<nearest_mode = "round_prefer_ceil">(x, no, s)
        y3 = ConvTranspose<strides = [2, 2], auto_pad = "SAME_LOWER", group = 2>(x, k)
        y4 = LpPool<kernel_shape = [2, 2], p = 3, pads = [1, 0, 0, 1]>(x)
        y5 = LRN<size = 3>(x)""",
    ),
    "statistics of the batch": (
        15,
        "float[2] g = {2, 3}, float[2] b = {1, -1}, float[2] m = {0.5, 4}, float[2] v = {2, 7}",
        "y0, y1, y2 = BatchNormalization<training_mode = 1, momentum = 0.8>(x, g, b, m, v)",
    ),
    "statistics of the batch in opset 13": (
        13,
        "float[2] g = {2, 3}, float[2] b = {1, -1}, float[2] m = {0.5, 4}, float[2] v = {2, 7}",
        "y0, y1, y2, y3, spread = BatchNormalization(x, g, b, m, v)",
    ),
    "quantized": quantized("0.01, 0.003"),
    "quantized with no ties": quantized("0.01013, 0.003071"),
}


def compare(netrun, device, model, inputs):
    onnx.save(model, netrun.folder / "model.onnx")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [output.name for output in model.graph.output]
    results = netrun.evaluate("model.onnx", inputs, names, "--device", device)
    for name, expected in zip(names, session.run(None, inputs), strict=True):
        np.testing.assert_allclose(results[name], expected, 1e-4, 1e-5, err_msg=name, strict=True)


def parse(opset, inputs, initializers, nodes):
    model = parser.parse_model(
        f'<ir_version: 7, opset_import: ["" : {opset}]> model ({inputs}) => () <{initializers}> {{ {nodes} }}'
    )
    for node in model.graph.node:
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name[0] == "y")
    return model


@pytest.mark.parametrize("name", MODELS)
def test_operators(netrun, device, name):
    if name == "quantized" and not netrun.has_8_bit_kernels(device):
        pytest.skip("its sums have ties, which merged scales may round either way")
    opset, initializers, nodes = MODELS[name]
    model = parse(opset, "float[n, 2, h, w] x", initializers, nodes)
    compare(netrun, device, model, {"x": Cases().randn(2, 2, 8, 10).numpy()})


@pytest.mark.parametrize(
    ("cell", "gates", "more"),
    [
        ("RNN", 1, 'activations = ["Relu", "Tanh"]'),
        ("GRU", 3, "linear_before_reset = 0"),
        ("LSTM", 4, "clip = 2.0"),
    ],
)
def test_bidirectional_cells(netrun, device, cell, gates, more):
    shapes = {
        "x": [5, 3, 4],
        "w": [2, 6 * gates, 4],
        "r": [2, 6 * gates, 6],
        "b": [2, 12 * gates],
        "h": [2, 3, 6],
    }
    cases = Cases()
    inputs = {name: 0.5 * cases.randn(*shape).numpy() for name, shape in shapes.items()}
    ports = ", ".join(f"float{shape} {name}" for name, shape in shapes.items())
    node = f'y0, y1 = {cell}<direction = "bidirectional", hidden_size = 6, {more}>(x, w, r, b, lengths, h)'
    compare(netrun, device, parse(14, ports, "int32[3] lengths = {5, 2, 3}", node), inputs)


# The type of x, the initializers, the nodes, x, and the exact result.
EXACT = {
    "f64 range": (
        "double",
        "double a = {1700000000.5}, double b = {1700000002.5}, double s = {1}",
        "r = Range(a, b, s)  y = Sub(r, x)",
        np.float64([1.7e9, 1.7e9]),
        [0.5, 1.5],
    ),
    "integer power": (
        "int64",
        "float[3] e = {2, 2, 0.5}",
        "y = Pow(x, e)",
        np.int64([4097, 100001, 10]),
        [4097**2, 100001**2, 3],
    ),
    "integer mean": ("int32", "", "y = ReduceMean(x)", np.int32([2**24 + 1] * 2), [2**24 + 1]),
    "backward to the start": (
        "float",
        "int64[1] m = {-1}, int64[1] z = {0}",
        "s = Shape(x)  e = Sub(m, s)  y = Slice(x, m, e, z, m)",
        np.float32([1, 2, 3]),
        [3, 2, 1],
    ),
    "rounded shape": (
        "float",
        "float k = {41}",
        "s = Shape(x)  f = Cast<to = 1>(s)  q = Div(f, k)  p = Mul(q, k)  y = Cast<to = 7>(p)",
        np.float32([0]),
        [int(np.float32(1) / np.float32(41) * np.float32(41))],
    ),
    "many slices": (
        "float",
        "int64[1] a = {1}, int64[1] b = {-1}",
        " ".join(f"x{i + 1} = Slice(x{i or ''}, a, b)" for i in range(40)) + " y = Identity(x40)",
        np.arange(82, dtype=np.float32),
        [40, 41],
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_results_of_an_imported_script(netrun, device, name):
    type_, initializers, nodes, x, expected = EXACT[name]
    onnx.save(parse(17, f"{type_}[n] x", initializers, nodes), netrun.folder / "model.onnx")
    netrun("import", "model.onnx")
    assert netrun.evaluate("model.net", {"x": x}, ["y"], "--device", device)["y"].tolist() == expected


def test_a_scale_that_keeps_the_size_still_moves_the_cells(netrun):
    model = parse(19, "float[n] x", "float[1] s = {1.1}", 'y = Resize<mode = "linear">(x, "", s)')
    onnx.save(model, netrun.folder / "model.onnx")
    inputs = {"x": np.arange(8, dtype=np.float32)}
    [expected] = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(netrun.evaluate("model.onnx", inputs, ["y"])["y"], expected, 1e-5)


def test_each_round_draws_its_own_numbers(netrun):
    loop = """y = Loop(count, "") <body = b(int64 i, bool c) => (bool d, float[4] q) {
        d = Identity(c)  q = RandomUniform<shape = [4]>() }>"""
    onnx.save(parse(17, "", "int64 count = {50}", loop), netrun.folder / "model.onnx")
    assert len(np.unique(netrun.evaluate("model.onnx", {}, ["y"])["y"])) == 200
    onnx.save(parse(17, "int64 count", "", loop), netrun.folder / "model.onnx")
    assert "random numbers in a loop" in netrun("check", "model.onnx", status=1).stderr
