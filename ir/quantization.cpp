#include "ir/quantization.h"

#include <algorithm>
#include <cmath>

#include "ir/analysis.h"
#include "ir/calls.h"

namespace netrun::ir {
namespace {

constexpr const char* allowed_attribute = "may_use";
constexpr const char* required_attribute = "must_use";

/// With fewer input channels, as in a first layer, there is little to gain and much accuracy to lose.
constexpr std::int64_t least_depth = 16;

bool is_code(Type type) { return is_eight_bit(type) || type == Type::u8; }
bool is_wide_float(Type type) { return compute_type(type) == Type::f32 && type != Type::fp8; }

bool is_worth_quantizing(const Graph& graph, const Node& product) {
  const Call& call = *product.as<Call>();
  const Shape& input = graph.values[product.inputs[0]].shape;
  const bool is_conv = call.layer == "conv";
  if (is_conv && std::get<Extent>(call.attributes.at("groups")) != 1) return false;
  return (is_conv ? input[1] : input.back()).bounds().min >= least_depth;
}

/// As in a concatenation of tensors that have one scale and one zero point.
std::optional<Dequantization> as_choice_of_codes(const ExprNode& choice) {
  std::optional<Dequantization> first = as_dequantization(choice.arguments[1]);
  const std::optional<Dequantization> second = first ? as_dequantization(choice.arguments[2]) : std::nullopt;
  const auto agree = [](const Expr& a, const Expr& b) {
    return a == b || (a && b && a->op == Op::literal && same(a, b));
  };
  if (!second || first->codes->type != second->codes->type || !agree(first->scale, second->scale) ||
      !agree(first->zero, second->zero))
    return std::nullopt;
  first->codes = select(choice.arguments[0], first->codes, second->codes);
  return first;
}

}  // namespace

Type sum_type(Type operands) {
  if (!is_eight_bit(operands)) return operands;
  return operands == Type::i8 ? Type::i32 : Type::f32;
}

bool is_product(const Node& node) {
  return (is_call_of(node, "conv") || is_call_of(node, "matmul")) && node.inputs.size() == 2;
}

bool is_eight_bit_product(const Graph& graph, const Node& node) {
  if (!is_product(node)) return false;
  const Type operands = graph.values[node.inputs[0]].type;
  return is_eight_bit(operands) && graph.values[node.outputs[0]].type == sum_type(operands);
}

std::optional<Permit> permit_of(const Node& node) {
  if (!is_product(node)) return std::nullopt;
  const auto& attributes = node.as<Call>()->attributes;
  for (const char* name : {allowed_attribute, required_attribute}) {
    const auto found = attributes.find(name);
    if (found == attributes.end()) continue;
    const bool is_fp8 = found->second == Attribute(std::string(to_string(Type::fp8)));
    return Permit{.type = is_fp8 ? Type::fp8 : Type::i8, .is_required = name == required_attribute};
  }
  return std::nullopt;
}

void set_permit(Call& call, const std::optional<Permit>& permit) {
  call.attributes.erase(allowed_attribute);
  call.attributes.erase(required_attribute);
  if (!permit) return;
  call.attributes.emplace(permit->is_required ? required_attribute : allowed_attribute,
                          std::string(to_string(permit->type)));
}

std::vector<int> quantizable_products(const Graph& graph) {
  const std::vector<bool> constant = constant_values(graph);
  std::vector<int> positions;
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    const Node& node = graph.nodes[position];
    const std::optional<Permit> permit = permit_of(node);
    if (!permit || constant[node.inputs[0]] || !constant[node.inputs[1]]) continue;
    const Value& kernel = graph.values[node.inputs[1]];
    const bool has_channels = is_call_of(node, "conv") || kernel.shape.size() == 2;
    if (is_wide_float(kernel.type) && has_channels && volume(kernel.shape) != 0 &&
        (permit->is_required || is_worth_quantizing(graph, node)))
      positions.push_back(position);
  }
  return positions;
}

double scale_for(const Range& range, Type type) {
  // The limits keep a scale and its reciprocal normal in f32.
  const double peak = std::clamp(std::max(std::abs(range.min), std::abs(range.max)), 1e-20, 1e30);
  if (type == Type::i8) return peak / 127;
  // fp8 has the same relative precision over many octaves, so most tensors need no scale, and no multiply.
  constexpr double largest = 448;
  return peak >= 1 && peak <= largest ? 1 : std::exp2(std::ceil(std::log2(peak / largest)));
}

Expr Dequantization::expression(Type type) const {
  Expr result = convert(codes, is_float(type) ? Type::f32 : type);
  if (zero) result = binary(Op::subtract, result, zero);
  if (scale) result = binary(Op::multiply, result, scale);
  return convert(result, type);
}

Expr nearest_code(const Expr& scaled, Type type) {
  return cast(type == Type::fp8 ? scaled : unary(Op::round, scaled), type);
}

Expr Quantization::expression() const {
  const Expr scaled =
      binary(divides ? Op::divide : Op::multiply, convert(value, Type::f32), literal(number, Type::f32));
  if (zero == 0) return nearest_code(scaled, type);
  return cast(binary(Op::add, unary(Op::round, scaled), literal(zero, Type::f32)), type);
}

Expr skip_float_conversions(Expr expr) {
  while (expr->op == Op::convert && is_wide_float(expr->type) && is_wide_float(expr->arguments[0]->type))
    expr = expr->arguments[0];
  return expr;
}

std::optional<Dequantization> as_dequantization(const Expr& expr) {
  Expr rest = skip_float_conversions(expr);
  if (!is_wide_float(rest->type) && rest->type != Type::i32) return std::nullopt;
  if (rest->op == Op::select) return as_choice_of_codes(*rest);
  Dequantization parts;
  const auto peel = [&](Op op, Expr& part) {
    if (rest->op != op) return;
    part = convert(rest->arguments[1], compute_type(rest->type));
    rest = skip_float_conversions(rest->arguments[0]);
  };
  if (is_float(rest->type)) peel(Op::multiply, parts.scale);
  peel(Op::subtract, parts.zero);
  if (rest->op != Op::convert) return std::nullopt;
  parts.codes = rest->arguments[0];
  const bool is_exact = is_float(rest->type) || parts.codes->type != Type::fp8;
  return is_code(parts.codes->type) && is_exact ? std::optional(parts) : std::nullopt;
}

std::optional<Quantization> as_quantization(const Expr& expr) {
  if (!is_code(expr->type) || expr->op != (expr->type == Type::fp8 ? Op::cast : Op::convert))
    return std::nullopt;
  Quantization parts{.value = expr->arguments[0], .type = expr->type};
  if (compute_type(parts.value->type) != Type::f32) return std::nullopt;
  const auto peel = [&](Op op, double& number) {
    if (parts.value->op != op || parts.value->arguments[1]->op != Op::literal) return false;
    number = parts.value->arguments[1]->number;
    parts.value = parts.value->arguments[0];
    return true;
  };
  if (parts.type != Type::fp8) {
    peel(Op::add, parts.zero);
    if (parts.value->op != Op::round) return std::nullopt;
    parts.value = parts.value->arguments[0];
  }
  parts.divides = peel(Op::divide, parts.number) || !peel(Op::multiply, parts.number);
  const bool is_regular = parts.number > 0 && std::isnormal(static_cast<float>(1 / parts.number));
  return is_regular && parts.zero == std::floor(parts.zero) ? std::optional(parts) : std::nullopt;
}

}  // namespace netrun::ir
