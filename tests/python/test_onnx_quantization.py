"""Models from ONNX Runtime's quantizer, against ONNX Runtime."""

import struct

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from command import relative_error

MODEL = """
<ir_version: 9, opset_import: ["": 19]>
network (float[2, 3, 24, 24] x) => (float[2, 10] y) {
  stem = Conv<pads = [1, 1, 1, 1]>(x, w0, b0)
  active = Relu(stem)
  pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(active)
  branch = Conv<pads = [1, 1, 1, 1]>(pooled, w1, b1)
  total = Add(branch, pooled)
  block = Relu(total)
  spread = Conv<group = 32, pads = [1, 1, 1, 1]>(block, w2, b2)
  both = Concat<axis = 1>(spread, block)
  mixed = Conv(both, w3, b3)
  means = GlobalAveragePool(mixed)
  features = Flatten(means)
  y = Gemm<transB = 1>(features, w4, b4)
}
"""
KERNELS = [(32, 3, 3, 3), (32, 32, 3, 3), (32, 1, 3, 3), (48, 64, 1, 1), (10, 48)]


def image(seed):
    return {"x": np.random.default_rng(seed).normal(0.3, 1, (2, 3, 24, 24)).astype(np.float32)}


class Images(CalibrationDataReader):
    def __init__(self):
        self.images = map(image, range(4))

    def get_next(self):
        return next(self.images, None)


def float_model(folder):
    model, rng = onnx.parser.parse_model(MODEL), np.random.default_rng(0)
    for i, shape in enumerate(KERNELS):
        kernel, bias = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape), rng.normal(0, 0.1, shape[0])
        for name, array in {f"w{i}": kernel, f"b{i}": bias}.items():
            model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    for i, node in enumerate(model.graph.node):
        node.name = f"node{i}"
    onnx.save(model, folder / "float.onnx")
    return folder / "float.onnx"


def by_onnx_runtime(file, inputs):
    # Its fused 8-bit kernels saturate their sums on processors without VNNI.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"]).run(None, inputs)


@pytest.mark.parametrize("per_channel", [True, False], ids=["per channel", "per tensor"])
@pytest.mark.parametrize("activations", [QuantType.QInt8, QuantType.QUInt8], ids=str)
def test_a_quantized_model_matches(netrun, device, activations, per_channel):
    file = netrun.folder / "quantized.onnx"
    quantize_static(
        float_model(netrun.folder),
        file,
        Images(),
        QuantFormat.QDQ,
        per_channel=per_channel,
        activation_type=activations,
    )
    # The mean would hide errors, so the codes before it are compared too.
    model = onnx.load(file)
    inner = next(
        node for node in model.graph.node if node.op_type == "QuantizeLinear" and node.input[0] == "mixed"
    )
    model.graph.output.append(
        onnx.helper.make_tensor_value_info(inner.output[0], activations.tensor_type, [2, 48, 12, 12])
    )
    onnx.save(model, file)
    (step,) = (
        numpy_helper.to_array(tensor) for tensor in model.graph.initializer if tensor.name == "y_scale"
    )

    y, codes = by_onnx_runtime(file, image(9))
    # Users of TensorRT state int8 for such a model, which must not ask for ranges.
    options = ["--device", device, *(["--precision", "int8"] if per_channel else [])]
    found = netrun.evaluate(file, image(9), ["y", inner.output[0]], *options)
    difference = np.abs(found[inner.output[0]].astype(int) - codes)
    assert difference.max() <= 1 and difference.mean() < 0.01
    assert np.abs(found["y"] - y).max() <= 1.001 * step
    if netrun.has_8_bit_kernels(device):
        assert set(netrun.product_precisions(file, *options)) == {"i8"}


def test_a_tensorrt_cache_goes_by_the_names_of_onnx_tensors(netrun):
    file = float_model(netrun.folder)
    model = onnx.shape_inference.infer_shapes(onnx.load(file))
    model.graph.output.extend(model.graph.value_info)
    tensors = by_onnx_runtime(model.SerializeToString(), image(9))
    peaks = {
        port.name: np.abs(tensor).max() for port, tensor in zip(model.graph.output, tensors, strict=True)
    }
    lines = [f"{name}: {struct.pack('>f', peak / 127).hex()}" for name, peak in peaks.items()]
    netrun.script("\n".join(["TRT-100000-MinMaxCalibration", *lines]), "cache")
    options = "--ranges", "cache", "--device", "cpu"
    found = netrun.evaluate(file, image(9), ["y"], *options)["y"]
    assert relative_error(found, by_onnx_runtime(file, image(9))[0]) < 0.03
    assert [step["precision"] for step in netrun.json("inspect", file, *options)["steps"]].count("i8") >= 3
