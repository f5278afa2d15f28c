#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

Rule softmax(Word layer) {
  return [layer](Operation& op) {
    const Value x = op.input(0);
    const bool flattens = op.opset() < 13;
    const std::int64_t axis = op.axis("axis", flattens ? 1 : -1, x.rank());
    if (axis == x.rank() - 1) return call(layer, {x});
    if (!flattens) return call(layer, {x, named("axis", axis)});
    return call("reshape", {call(layer, {call("flatten", {x, axis})}), x.shape()});
  };
}

Code epsilon(Operation& op) { return named("eps", op.real("epsilon", 1e-5F), 1e-5F); }

Code layer_norm(Operation& op) {
  op.ignore("stash_type");
  const Value x = op.input(0);
  const Shape axes(x.shape().begin() + op.axis("axis", -1, x.rank()), x.shape().end());
  const Value bias = op.optional_input(2);
  if (op.input(1).shape() != axes || (bias && bias.shape() != axes))
    op.refuse("a scale or bias that broadcasts");
  return call("layer_norm", {x, op.input(1), bias, epsilon(op)});
}

Code batch_norm(Operation& op) {
  op.ignore("momentum");
  if (op.flag("training_mode") || !op.flag("spatial", true)) op.refuse("training_mode, or spatial = 0");
  const Value x = op.input(0);
  const Code y = call("batch_norm", {x, op.input(3), op.input(4), op.input(1), op.input(2), epsilon(op)});
  return converted(op.evaluate(y), x.type());
}

}  // namespace

void add_norm_rules(Rules& rules) {
  rules["Softmax"] = softmax("softmax");
  rules["LogSoftmax"] = softmax("log_softmax");
  rules["LayerNormalization"] = layer_norm;
  rules["BatchNormalization"] = batch_norm;
}

}  // namespace netrun::onnx
