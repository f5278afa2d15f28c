"""Models that no exporter should write, each of which ends in a diagnostic."""

import pytest

from onnx_text import parse, save

MODELS = {
    "an empty count": (
        """g (float[2] x, int64[0] n) => (float y) {
          y = Loop<body = b (int64 i, bool c) => (bool c, float row) { row = Neg(x) }>(n)
        }""",
        "needs exactly one element",
    ),
    "two counts": (
        """g (float[2] x, int64[2] n) => (float y) {
          y = Loop<body = b (int64 i, bool c) => (bool c, float row) { row = Neg(x) }>(n)
        }""",
        "needs exactly one element",
    ),
    "a sequence for a condition": (
        """g (float[2] x, int64 n, bool going) => (float y) {
          y = Loop<body = b (int64 i, bool c, float a) => (bool next, float r) {
            next = SequenceConstruct(a)
            r = Neg(a)
          }>(n, going, x)
        }""",
        "needs exactly one element",
    ),
    "a function without its body": (
        """g (float[2] x) => (float y) { y = SequenceMap(x) }""",
        "SequenceMap: Invalid ``body`` argument",
    ),
    "an endless shape": (
        """g (float[2] x, int64[4611686018427387904] s) => (float y) { y = Reshape(x, s) }""",
        "not a short list of integers",
    ),
    "an endless sequence": (
        """g (float[4611686018427387904] x) => (int64 y) {
          s = SplitToSequence<keepdims = 0>(x)
          y = SequenceLength(s)
        }""",
        "more than 10000 parts",
    ),
    "padding that overflows": (
        """g (float[1, 1, 0] x, float[1, 1, 1] k) => (float y) {
          y = ConvTranspose<output_shape = [9223372036854775807], output_padding = [2], strides = [3]>(x, k)
        }""",
        "does not fit in 64 bits",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_malformed_model_is_refused(netrun, name):
    text, message = MODELS[name]
    assert message in netrun("check", save(netrun, parse(text)), status=1).stderr


def test_an_omitted_result_is_no_output(netrun):
    model = parse("g (float[2] x) => (float y) { y, unused = Dropout(x) }")
    model.graph.node[0].output[1] = ""
    model.graph.node[0].output.append("")
    model.graph.output[0].name = ""
    assert "nothing before it defines the tensor ''" in netrun("check", save(netrun, model), status=1).stderr
