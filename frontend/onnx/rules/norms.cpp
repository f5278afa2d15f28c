#include "frontend/onnx/rules/arguments.h"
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
  const Integers axes = axes_between(op.axis("axis", -1, x.rank()), x.rank());
  const Shape extents(x.shape().begin() + axes[0], x.shape().end());
  const Value gain = op.input(1);
  const Value bias = op.optional_input(2);
  Code y = gain.shape() == extents && (!bias || bias.shape() == extents)
               ? call("layer_norm", {x, gain, bias, epsilon(op)})
               : call("standardize", {x, axes, gain, bias, epsilon(op)});
  if (!op.wants_output(1) && !op.wants_output(2)) return y;
  const std::vector<Value> moments = op.evaluate_list(call("moments", {x, axes}));
  const Code spread = call("rsqrt", {Code(moments[1]) + op.real("epsilon", 1e-5F)});
  return list({y, converted(moments[0], Type::f32), in_type(op, spread, Type::f32)});
}

Code batch_norm(Operation& op) {
  if (!op.flag("spatial", true)) op.refuse("spatial = 0");
  const Value x = op.input(0);
  const float momentum = op.real("momentum", 0.9F);
  const auto normalized = [&](const Value& mean, const Value& variance) {
    return in_type(op, call("batch_norm", {x, mean, variance, op.input(1), op.input(2), epsilon(op)}),
                   x.type());
  };
  // Before opset 14, further outputs are what asks for training.
  if (!op.flag("training_mode", op.opset() < 14 && op.wants_output(1)))
    return normalized(op.input(3), op.input(4));

  Integers axes = axes_between(2, x.rank());
  axes.insert(axes.begin(), 0);
  const std::vector<Value> moments = op.evaluate_list(call("moments", {x, axes}));
  const Value mean = op.evaluate(call("flatten", {moments[0]}));
  const Value variance = op.evaluate(call("flatten", {moments[1]}));
  const auto running = [&](const Value& old, const Value& current) {
    return in_type(op, Code(old) * momentum + Code(current) * (1 - momentum), old.type());
  };
  return list({normalized(mean, variance), running(op.input(3), mean), running(op.input(4), variance),
               converted(mean, x.type()), converted(variance, x.type())});
}

Code hardmax(Operation& op) {
  const Value x = op.input(0);
  const bool flattens = op.opset() < 13;
  const std::int64_t axis = op.axis("axis", flattens ? 1 : -1, x.rank());
  const Value rows = flattens ? op.evaluate(call("flatten", {x, axis})) : x;
  const Code marks = call("one_hot", {call("argmax", {rows, axis}), rows.shape()[axis], axis});
  return in_type(op, flattens ? call("reshape", {marks, x.shape()}) : marks, x.type());
}

Code rms_norm(Operation& op) {
  op.ignore("stash_type");
  const Value x = op.input(0);
  const Value gain = op.input(1);
  const std::int64_t count = x.rank() - op.axis("axis", -1, x.rank());
  const Code axes = count == gain.rank() ? Code() : axes_between(-count, 0);
  return in_type(op, call("rms_norm", {x, gain, epsilon(op), named("axes", axes)}), gain.type());
}

Code group_norm(Operation& op) {
  op.ignore("stash_type");
  return call("group_norm", {op.input(0), op.integer("num_groups"), op.input(1), op.input(2), epsilon(op)});
}

/// Its epsilon is added to the deviation, and not to the variance.
Code mean_variance_norm(Operation& op) {
  const Value x = op.input(0);
  const std::vector<Value> moments =
      op.evaluate_list(call("moments", {x, op.integers("axes", Integers{0, 2, 3})}));
  return in_type(op, (Code(x) - moments[0]) / (call("sqrt", {moments[1]}) + op.real("epsilon", 1e-9F)),
                 x.type());
}

Code response_norm(Operation& op) {
  return call("local_response_norm", {op.input(0), op.integer("size"), op.real("alpha", 1e-4F),
                                      op.real("beta", 0.75F), op.real("bias", 1)});
}

/// Only a norm of 0 is raised, so that such a row stays 0.
Code lp_norm(Operation& op) {
  return call("normalize", {op.input(0), op.integer("p", 2), op.integer("axis", -1), named("eps", 1e-37F)});
}

}  // namespace

void add_norm_rules(Rules& rules) {
  rules["Softmax"] = softmax("softmax");
  rules["LogSoftmax"] = softmax("log_softmax");
  rules["Hardmax"] = hardmax;
  rules["RMSNormalization"] = rms_norm;
  rules["GroupNormalization"] = group_norm;
  rules["InstanceNormalization"] = [](Operation& op) {
    return call("instance_norm", {op.input(0), op.input(1), op.input(2), epsilon(op)});
  };
  rules["MeanVarianceNormalization"] = mean_variance_norm;
  rules["LRN"] = response_norm;
  rules["LpNormalization"] = lp_norm;
  rules["LayerNormalization"] = layer_norm;
  rules["BatchNormalization"] = batch_norm;
}

}  // namespace netrun::onnx
