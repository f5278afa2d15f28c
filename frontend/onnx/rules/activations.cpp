#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

Code selu(Operation& op) {
  constexpr float alpha = 1.67326319F;
  constexpr float gamma = 1.05070102F;
  return call("selu", {op.input(0), named("alpha", op.real("alpha", alpha), alpha),
                       named("gamma", op.real("gamma", gamma), gamma)});
}

Code swish(Operation& op) {
  const Value x = op.input(0);
  const float alpha = op.real("alpha", 1);
  return alpha == 1 ? call("silu", {x}) : x * call("sigmoid", {Code(alpha) * x});
}

Code shrink(Operation& op) {
  const Value x = op.input(0);
  return in_type(op, call("shrink", {x, op.real("lambd", 0.5F), op.real("bias", 0)}), x.type());
}

Code is_infinite(Operation& op) {
  return call("isinf", {op.input(0), named("positive", op.flag("detect_positive", true), true),
                        named("negative", op.flag("detect_negative", true), true)});
}

Code bit_shift(Operation& op) {
  const std::string direction = op.text("direction");
  if (direction != "LEFT" && direction != "RIGHT") throw Error("its direction is LEFT or RIGHT");
  return direction == "LEFT" ? binary("<<", op.input(0), op.input(1))
                             : binary(">>", op.input(0), op.input(1));
}

/// The arguments that `pack_codes` and `unpack_codes` share.
Code codes_call(Operation& op, Word layer, Codes arguments) {
  const std::int64_t bits = op.integer("bits", 1);
  if (bits < 1 || bits > 8) throw Error("its codes have 1 to 8 bits");
  arguments.push_back(named("radix", op.has("bits") ? std::int64_t{1} << bits : op.integer("radix")));
  arguments.push_back(named("group", op.integer("group_size", 1), 1));
  arguments.push_back(named("axis", op.integer("axis", -1), -1));
  return call(layer, std::move(arguments));
}

}  // namespace

void add_activation_rules(Rules& rules) {
  rules["Selu"] = selu;
  rules["Swish"] = swish;
  rules["Shrink"] = shrink;
  rules["IsInf"] = is_infinite;
  rules["Celu"] = [](Operation& op) { return call("celu", {op.input(0), op.real("alpha", 1)}); };
  rules["PRelu"] = [](Operation& op) { return call("leaky_relu", {op.input(0), op.operand(1)}); };
  rules["ThresholdedRelu"] = [](Operation& op) {
    return call("threshold", {op.input(0), op.real("alpha", 1)});
  };
  rules["SwiGLU"] = [](Operation& op) { return swish(op) * op.input(1); };
  rules["GeGLU"] = [](Operation& op) { return all_rules().at("Gelu")(op) * op.input(1); };
  rules["Mean"] = [](Operation& op) { return call("mean", {op.inputs()}); };
  rules["BitShift"] = bit_shift;
  rules["Pack"] = [](Operation& op) {
    return codes_call(op, "pack_codes",
                      {op.input(0), named("type", op.element_type("output_type", Type::u8), Type::u8)});
  };
  rules["Unpack"] = [](Operation& op) {
    return codes_call(op, "unpack_codes", {op.input(0), extent_input(op, 1)});
  };
}

}  // namespace netrun::onnx
