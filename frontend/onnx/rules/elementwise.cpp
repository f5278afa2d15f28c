#include <algorithm>

#include "frontend/onnx/rules/rules.h"
#include "frontend/onnx/shape_arithmetic.h"

namespace netrun::onnx {
namespace {

Rule layer(Word name) {
  return [name](Operation& op) { return call(name, {op.input(0)}); };
}

Rule infix(Word symbol) {
  return [symbol](Operation& op) { return binary(symbol, op.operand(0), op.operand(1)); };
}

Rule comparison(Word symbol) {
  return [symbol](Operation& op) {
    return compare_extents(symbol.text, op.input(0), op.input(1)).value_or(infix(symbol)(op));
  };
}

/// Combines any number of inputs from the left.
Rule variadic(std::function<Code(Code, Code)> combine) {
  return [combine = std::move(combine)](Operation& op) {
    Code result = op.input_count() == 1 ? op.input(0) : op.operand(0);
    for (std::size_t i = 1; i < op.input_count(); ++i) result = combine(result, op.operand(i));
    return result;
  };
}

bool is_nonnegative(const Value& value) {
  const auto holds = [](const Extent& element) { return ir::provably_nonnegative(element); };
  return is_unsigned(value.type()) || (value.elements() && std::ranges::all_of(*value.elements(), holds));
}

Code divide(Operation& op) {
  if (is_float(op.input(0).type())) return op.operand(0) / op.operand(1);
  if (is_nonnegative(op.input(0)) && is_nonnegative(op.input(1))) return infix("//")(op);
  return call("trunc_div", {op.operand(0), op.operand(1)});
}

Code modulo(Operation& op) {
  return op.flag("fmod") ? call("fmod", {op.operand(0), op.operand(1)}) : infix("%")(op);
}

Code power(Operation& op) {
  const Value base = op.broadcast_input(0);
  const Value exponent = op.broadcast_input(1);
  if (is_float(base.type()) || !is_float(exponent.type()))
    return converted(op.evaluate(infix("**")(op)), base.type());
  // No float holds every integer, so a whole exponent is taken as an integer.
  const Value whole = op.evaluate(call("cast", {call("maximum", {exponent, 0}), base.type()}));
  const Code rounded = call("cast", {binary("**", converted(base, Type::f64), exponent), base.type()});
  return call("where", {binary("==", whole, exponent), binary("**", base, whole), rounded});
}

Code where(Operation& op) {
  const Code general = call("where", {op.broadcast_input(0), op.operand(1), op.operand(2)});
  return choose_extents(op.input(0), op.input(1), op.input(2)).value_or(general);
}

Code cast_to(Operation& op, Type type) {
  op.ignore("round_mode");  // Of a type that netrun lacks.
  if (!op.flag("saturate", true) && type == Type::fp8) {
    // Halfway from the largest fp8 to the next step.
    const Code overflows = binary(">", call("abs", {converted(op.input(0), Type::f32)}), 464);
    return call("cast", {call("where", {overflows, word("nan"), op.input(0)}), type});
  }
  return truncated_extents(op.input(0), type).value_or(converted(op.input(0), type));
}

Code clip(Operation& op) {
  const auto bound = [&](const char* name, std::size_t position) -> Code {
    if (op.has(name)) return op.real(name);
    return op.has_input(position) ? op.operand(position) : Code();
  };
  const Code low = bound("min", 1);
  const Code high = bound("max", 2);
  if (low == 0.0F && high == 6.0F) return call("relu6", {op.input(0)});
  return low.is_none() && high.is_none() ? op.input(0) : call("clip", {op.input(0), low, high});
}

Code hard_sigmoid(Operation& op) {
  return call("hard_sigmoid", {op.input(0), named("alpha", op.real("alpha", 0.2F), 1.0F / 6),
                               named("beta", op.real("beta", 0.5F), 0.5F)});
}

Code gelu(Operation& op) {
  return call("gelu", {op.input(0), named("approximate", onnx::quoted(op.text("approximate", "none")),
                                          onnx::quoted("none"))});
}

void add_operators(Rules& rules) {
  rules["Add"] = infix("+");
  rules["Sub"] = infix("-");
  rules["Mul"] = infix("*");
  rules["Div"] = divide;
  rules["Mod"] = modulo;
  rules["Pow"] = power;
  rules["Neg"] = [](Operation& op) { return -Code(op.input(0)); };
  rules["Reciprocal"] = [](Operation& op) { return Code(1) / op.input(0); };
  rules["Equal"] = comparison("==");
  rules["Less"] = comparison("<");
  rules["LessOrEqual"] = comparison("<=");
  rules["Greater"] = comparison(">");
  rules["GreaterOrEqual"] = comparison(">=");
  rules["And"] = infix("&");
  rules["Or"] = infix("|");
  rules["Xor"] = infix("^");
  rules["Not"] = [](Operation& op) { return unary("~", op.input(0)); };
  for (const std::string name : {"And", "Or", "Xor", "Not"}) rules["Bitwise" + name] = rules[name];
  rules["Sum"] = variadic(std::plus<Code>());
  rules["Max"] = variadic([](const Code& a, const Code& b) { return call("maximum", {a, b}); });
  rules["Min"] = variadic([](const Code& a, const Code& b) { return call("minimum", {a, b}); });
  rules["Where"] = where;
  rules["Clip"] = clip;
  rules["Cast"] = [](Operation& op) { return cast_to(op, op.element_type("to")); };
  rules["CastLike"] = [](Operation& op) { return cast_to(op, op.input(1).type()); };
}

void add_functions(Rules& rules) {
  static constexpr std::pair<const char*, Word> layers[] = {
      {"Abs", "abs"},           {"Asinh", "asinh"},     {"Acosh", "acosh"},
      {"Atanh", "atanh"},       {"Log1p", "log1p"},     {"Expm1", "expm1"},
      {"Softsign", "softsign"}, {"Sign", "sign"},       {"Exp", "exp"},
      {"Log", "log"},           {"Sqrt", "sqrt"},       {"Erf", "erf"},
      {"Sin", "sin"},           {"Cos", "cos"},         {"Tan", "tan"},
      {"Asin", "asin"},         {"Acos", "acos"},       {"Atan", "atan"},
      {"Sinh", "sinh"},         {"Cosh", "cosh"},       {"Tanh", "tanh"},
      {"Floor", "floor"},       {"Ceil", "ceil"},       {"Round", "round"},
      {"IsNaN", "isnan"},       {"Relu", "relu"},       {"Mish", "mish"},
      {"Softplus", "softplus"}, {"Sigmoid", "sigmoid"}, {"HardSwish", "hard_swish"}};
  for (const auto& [type, name] : layers) rules[type] = layer(name);
  rules["LeakyRelu"] = [](Operation& op) {
    return call("leaky_relu", {op.input(0), named("slope", op.real("alpha", 0.01F), 0.01F)});
  };
  rules["Elu"] = [](Operation& op) {
    return call("elu", {op.input(0), named("alpha", op.real("alpha", 1.0F), 1.0F)});
  };
  rules["HardSigmoid"] = hard_sigmoid;
  rules["Gelu"] = gelu;
}

}  // namespace

void add_elementwise_rules(Rules& rules) {
  add_operators(rules);
  add_functions(rules);
}

}  // namespace netrun::onnx
