"""Small ONNX models, written in ONNX's own text format, with ONNX Runtime as their oracle."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def parse(text, opset=18, **initializers):
    """`text` is a graph, and perhaps functions of the domain `local`."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')
    for name, array in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def save(netrun, model, name="model.onnx"):
    onnx.save(model, netrun.folder / name)
    return name


def run_oracle(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return dict(zip([port.name for port in session.get_outputs()], session.run(None, inputs), strict=True))


def assert_same(actual, expected, tolerance=1e-5):
    for name, array in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), name
        np.testing.assert_allclose(actual[name], array, rtol=tolerance, atol=tolerance, err_msg=name)


def check(netrun, model, *cases, device="cpu", tolerance=1e-5):
    """Imports a model without seeing any input, runs the script on each case, and returns its text."""
    netrun("import", save(netrun, model), "-o", "model.net")
    netrun("fmt", "--check", "model.net")
    for inputs in cases:
        expected = run_oracle(netrun.folder / "model.onnx", inputs)
        assert_same(netrun.evaluate("model.net", inputs, expected, "--device", device), expected, tolerance)
    return " ".join((netrun.folder / "model.net").read_text(encoding="utf-8").split())


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)
