#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

Code optional_extent(Operation& op, std::size_t position) {
  return op.has_input(position) ? Code(extent_input(op, position)) : Code();
}

Code dft(Operation& op) {
  const Code axis = op.opset() < 20 ? Code(op.integer("axis", 1)) : optional_extent(op, 2);
  return call("dft",
              {op.input(0), named("length", optional_extent(op, 1)), named("axis", axis),
               named("inverse", op.flag("inverse"), false), named("onesided", op.flag("onesided"), false)});
}

Code stft(Operation& op) {
  // PyTorch leaves out the last axis of a real signal.
  const Code x = op.input(0).rank() == 2 ? subscript(op.input(0), {word("..."), {}}) : op.input(0);
  return call("stft",
              {x, extent_input(op, 1), named("window", op.optional_input(2)),
               named("length", optional_extent(op, 3)), named("onesided", op.flag("onesided", true), true)});
}

Code result_type(Operation& op) {
  return named("type", op.element_type("output_datatype", Type::f32), Type::f32);
}

Code window(Operation& op, Word layer, const Codes& coefficients = {}) {
  Codes arguments{extent_input(op, 0), op.flag("periodic", true)};
  arguments.insert(arguments.end(), coefficients.begin(), coefficients.end());
  arguments.push_back(result_type(op));
  return call(layer, std::move(arguments));
}

Code hamming_window(Operation& op) {
  const bool is_exact = op.opset() < 29;
  return window(
      op, "hamming_window",
      {op.real("alpha", is_exact ? 25.0F / 46 : 0.54F), op.real("beta", is_exact ? 21.0F / 46 : 0.46F)});
}

Code mel_matrix(Operation& op) {
  return call("mel_matrix", {extent_input(op, 0), extent_input(op, 1), scalar_input(op, 2),
                             scalar_input(op, 3), scalar_input(op, 4), result_type(op)});
}

}  // namespace

void add_signal_rules(Rules& rules) {
  rules["DFT"] = dft;
  rules["STFT"] = stft;
  rules["HannWindow"] = [](Operation& op) { return window(op, "hann_window"); };
  rules["BlackmanWindow"] = [](Operation& op) { return window(op, "blackman_window"); };
  rules["HammingWindow"] = hamming_window;
  rules["MelWeightMatrix"] = mel_matrix;
}

}  // namespace netrun::onnx
