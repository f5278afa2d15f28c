#include "frontend/onnx/shape_arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "frontend/contents.h"
#include "frontend/onnx/matching.h"

namespace netrun::onnx {
namespace {

/// Of the steps that are followed back from a value.
constexpr int max_depth = 12;

/// The denominator is positive.
struct Fraction {
  Extent numerator;
  Extent denominator = 1;
};

using Fractions = std::vector<Fraction>;

/// The shape in which tensors of rank 0 or 1 meet.
std::optional<Shape> common_shape(const std::vector<Value>& values) {
  Shape shape;
  for (const Value& value : values) {
    if (value.rank() > 1 || !frontend::suits_shape_tensor(Type::i64, value.shape())) return std::nullopt;
    if (value.rank() == 0 || (value.shape()[0] == 1 && !shape.empty())) continue;
    if (!shape.empty() && shape[0] != 1 && shape != value.shape()) return std::nullopt;
    shape = value.shape();
  }
  return shape;
}

template <class List>
auto broadcast_at(const List& list, std::size_t position) {
  return list[list.size() == 1 ? 0 : position];
}

Code as_tensor(Codes elements, const Shape& shape, Type type) {
  return call("tensor", {shape.empty() ? elements[0] : list(std::move(elements)), type});
}

std::optional<bool> decide(std::string_view op, const Extent& a, const Extent& b) {
  if (op == ">" || op == ">=") return decide(op == ">" ? "<" : "<=", b, a);
  const ir::Op comparison = op == "==" ? ir::Op::equal : op == "<" ? ir::Op::less : ir::Op::less_equal;
  const ir::Expr result = ir::binary(comparison, ir::integer(a), ir::integer(b));
  return result->op == ir::Op::literal ? std::optional(result->number != 0) : std::nullopt;
}

/// Only numbers whose products with extents are exact as floats, since rounding could change a floor.
std::optional<Fraction> exact_fraction(double number) {
  for (std::int64_t denominator = 1; denominator <= 256; denominator *= 2) {
    const double scaled = number * static_cast<double>(denominator);
    if (std::abs(scaled) < 0x1p24 && scaled == std::floor(scaled))
      return Fraction{static_cast<std::int64_t>(scaled), denominator};
  }
  return std::nullopt;
}

/// Whether a float holds it without rounding.
bool is_exact(const Fraction& fraction) {
  const std::optional<std::int64_t> denominator = fraction.denominator.constant();
  return (denominator && std::has_single_bit(static_cast<std::uint64_t>(*denominator))) ||
         ir::floor_mod(fraction.numerator, fraction.denominator) == 0;
}

std::optional<Fraction> combine(const std::string& op, const Fraction& a, const Fraction& b) {
  // Rounding may put a result just below a whole number, as in 1 / 41 * 41.
  const bool is_sum = op == "+" || op == "-";
  if (is_sum ? !is_exact(a) && !is_exact(b) : !is_exact(a) || !is_exact(b)) return std::nullopt;
  const Extent denominator = a.denominator * b.denominator;
  if (op == "+") return Fraction{a.numerator * b.denominator + b.numerator * a.denominator, denominator};
  if (op == "-") return Fraction{a.numerator * b.denominator - b.numerator * a.denominator, denominator};
  if (op == "*") return Fraction{a.numerator * b.numerator, denominator};
  const Extent sign = b.numerator.bounds().max < 0 ? -1 : 1;
  if (op != "/" || (sign * b.numerator).bounds().min < 1) return std::nullopt;
  return Fraction{sign * a.numerator * b.denominator, sign * a.denominator * b.numerator};
}

std::optional<Fractions> exact_fractions(std::span<const double> numbers) {
  Fractions result;
  for (const double number : numbers) {
    const std::optional<Fraction> fraction = exact_fraction(number);
    if (!fraction) return std::nullopt;
    result.push_back(*fraction);
  }
  return result;
}

std::optional<Fractions> fractions_of(const Code& code, int depth = 0);

std::optional<Fractions> follow_operator(const Code& code, int depth) {
  const std::optional<Fractions> a = fractions_of(code.parts[0], depth);
  const std::optional<Fractions> b = a ? fractions_of(code.parts[1], depth) : std::nullopt;
  if (!b || a->empty() || b->empty()) return std::nullopt;
  Fractions result;
  for (std::size_t i = 0; i < std::max(a->size(), b->size()); ++i) {
    const std::optional<Fraction> element = combine(code.text, broadcast_at(*a, i), broadcast_at(*b, i));
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

std::optional<Fractions> follow_call(const Code& code, int depth) {
  const bool keeps = code.text == "cast" && (code.parts[1] == Type::f32 || code.parts[1] == Type::f64);
  if (!keeps && code.text != "floor" && code.text != "ceil") return std::nullopt;
  std::optional<Fractions> result = fractions_of(code.parts[0], depth);
  if (!result || keeps) return result;
  for (Fraction& element : *result)
    element = {(code.text == "floor" ? ir::floor_div : ir::ceil_div)(element.numerator, element.denominator)};
  return result;
}

std::optional<Fractions> fractions_of(const Code& code, int depth) {
  if (code.kind == Code::Kind::integer) return Fractions{{code.extent}};
  if (code.kind == Code::Kind::real) return exact_fractions({&code.number, 1});
  if (code.kind == Code::Kind::binary) return follow_operator(code, depth);
  if (code.kind == Code::Kind::call) return follow_call(code, depth);
  const Value& value = code.value;
  if (!value || depth > max_depth || !common_shape({value})) return std::nullopt;
  if (value.constant() != nullptr && is_float(value.type()))
    return exact_fractions(value.constant()->to(Type::f64).elements<double>());
  if (!value.elements()) return is_float(value.type()) ? fractions_of(value->code, depth + 1) : std::nullopt;
  Fractions result;
  for (const Extent& element : *value.elements()) result.push_back({element});
  return result;
}

std::optional<Code> only_extent(const Code& code) {
  if (code.kind == Code::Kind::integer) return code;
  const Value& value = code.value;
  const bool is_single =
      value && is_integer(value.type()) && value.elements() && value.elements()->size() == 1;
  return is_single ? std::optional<Code>(value.elements()->front()) : std::nullopt;
}

std::optional<Code> follow_condition(const Code& truth, int depth) {
  if (depth > max_depth || !truth.value || truth.value.type() != Type::boolean) return std::nullopt;
  const Code& code = opened(truth);
  const auto operand = [&](std::size_t position) {
    return follow_condition(code.parts[position], depth + 1);
  };
  if (code.text == "cast" || code.text == "reshape" || code.text == "squeeze") return operand(0);
  if (code.kind == Code::Kind::unary && code.text == "~") {
    const std::optional<Code> opposite = operand(0);
    return opposite ? std::optional(unary("not", *opposite)) : std::nullopt;
  }
  if (code.kind != Code::Kind::binary) return std::nullopt;
  const bool is_logic = code.text == "&" || code.text == "|";
  const std::optional<Code> a = is_logic ? operand(0) : only_extent(code.parts[0]);
  const std::optional<Code> b = is_logic ? operand(1) : only_extent(code.parts[1]);
  if (!a || !b) return std::nullopt;
  if (is_logic) return code.text == "&" ? binary("and", *a, *b) : binary("or", *a, *b);
  Code comparison = code;
  comparison.parts = {*a, *b};
  return comparison;
}

}  // namespace

std::optional<Code> condition_on_extents(const Value& truth) {
  return ir::volume(truth.shape()) == 1 ? follow_condition(truth, 0) : std::nullopt;
}

std::optional<Code> compare_extents(std::string_view op, const Value& a, const Value& b) {
  const std::optional<Shape> shape = common_shape({a, b});
  if (!shape || !a.elements() || !b.elements()) return std::nullopt;
  Codes results;
  for (std::int64_t i = 0; i < ir::volume(*shape).value(); ++i) {
    const std::optional<bool> truth =
        decide(op, broadcast_at(*a.elements(), i), broadcast_at(*b.elements(), i));
    if (!truth) return std::nullopt;
    results.emplace_back(*truth);
  }
  return as_tensor(std::move(results), *shape, Type::boolean);
}

std::optional<Code> choose_extents(const Value& condition, const Value& a, const Value& b) {
  const std::optional<Shape> shape = common_shape({condition, a, b});
  if (!shape || condition.constant() == nullptr || condition.type() != Type::boolean || !a.elements() ||
      !b.elements()) {
    return std::nullopt;
  }
  Codes results;
  for (std::int64_t i = 0; i < ir::volume(*shape).value(); ++i) {
    const bool truth = broadcast_at(condition.constant()->elements<std::uint8_t>(), i) != 0;
    results.emplace_back(broadcast_at(*(truth ? a : b).elements(), i));
  }
  return as_tensor(std::move(results), *shape, a.type());
}

std::optional<Shape> whole_numbers(const Value& value) {
  if (value.elements()) return value.elements();
  const std::optional<Fractions> fractions = fractions_of(value);
  if (!fractions) return std::nullopt;
  Shape numbers;
  for (const auto& [numerator, denominator] : *fractions) {
    if (ir::floor_mod(numerator, denominator) != 0) return std::nullopt;
    numbers.push_back(ir::floor_div(numerator, denominator));
  }
  return numbers;
}

std::optional<Code> truncated_extents(const Value& value, Type type) {
  const std::optional<Fractions> fractions = is_float(value.type()) ? fractions_of(value) : std::nullopt;
  if (!fractions || !frontend::suits_shape_tensor(type, value.shape())) return std::nullopt;
  Codes results;
  for (const auto& [numerator, denominator] : *fractions) {
    results.emplace_back(ir::floor_div(ir::maximum(numerator, 0), denominator) -
                         ir::floor_div(ir::maximum(-numerator, 0), denominator));
  }
  return as_tensor(std::move(results), value.shape(), type);
}

}  // namespace netrun::onnx
