// The builders of expressions, and what each one simplifies.

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "ir/expr.h"
#include "ir/guards.h"

namespace netrun::ir {
namespace {

using Limits = std::numeric_limits<std::int64_t>;

Expr make(ExprNode node) { return std::make_shared<const ExprNode>(std::move(node)); }
Expr boolean(bool value) { return literal(value ? 1 : 0, Type::boolean); }

void require_type(const Expr& value, Type type, Op op) {
  if (value->type == type) return;
  throw std::logic_error(
      fmt::format("{} needs {}, not {}", to_string(op), to_string(type), to_string(value->type)));
}

bool is_number(const Expr& value, int number) {
  if (value->op == Op::integer) return value->extent == number;
  return value->op == Op::literal && value->number == number && !std::signbit(value->number);
}

template <class T>
Tensor scalar_tensor(T value, Type type) {
  Tensor tensor(type, {});
  tensor.elements<T>()[0] = value;
  return tensor;
}

/// A number, in its compute type.
std::optional<Tensor> as_scalar(const Expr& value) {
  if (value->op == Op::literal) return scalar_tensor(value->number, Type::f64).to(compute_type(value->type));
  if (value->op == Op::integer && value->extent.constant())
    return scalar_tensor(value->extent.value(), Type::i64);
  return std::nullopt;
}

/// What a reduction of no elements gives.
Expr identity(Op op, Type type) {
  if (op == Op::reduce_sum || op == Op::reduce_prod) return literal(op == Op::reduce_sum ? 0 : 1, type);
  if (type == Type::boolean) return boolean(op == Op::reduce_min);
  const double infinity = std::numeric_limits<double>::infinity();
  return literal(
      scalar_tensor(op == Op::reduce_min ? infinity : -infinity, Type::f64).to(compute_type(type)));
}

/// Skips conversions that change no value.
Expr without_widening(const Expr& value) {
  if (value->op != Op::convert || !is_float(value->type)) return value;
  const Expr& inner = value->arguments[0];
  const bool exact =
      is_float(inner->type) && size_of(compute_type(inner->type)) <= size_of(compute_type(value->type));
  return exact ? without_widening(inner) : value;
}

/// A number of the compute type of `type`, as one of `type`.
Expr retyped(const Expr& number, Type type) {
  return number->type == type ? number : literal(number->number, type);
}

std::optional<Extent> exact_arithmetic(Op op, const Extent& a, const Extent& b) {
  if (op == Op::add) return a + b;
  if (op == Op::subtract) return a - b;
  if (op == Op::multiply) return a * b;
  if (op == Op::minimum) return minimum(a, b);
  if (op == Op::maximum) return maximum(a, b);
  if (op != Op::floor_divide && op != Op::floor_modulo) return std::nullopt;
  if (b == 0) return 0;
  if (!provably_less(0, b) && !provably_less(b, 0)) return std::nullopt;
  return op == Op::floor_divide ? floor_div(a, b) : floor_mod(a, b);
}

/// Extents are exact but i64 wraps, so arithmetic that may overflow is left to the run.
Expr fold_extents(Op op, const Extent& a, const Extent& b) try {
  const std::optional<Extent> result = exact_arithmetic(op, a, b);
  if (!result) return nullptr;
  const Interval range = result->bounds();
  return result->constant() || (range.min > Limits::min() && range.max < Limits::max()) ? integer(*result)
                                                                                        : nullptr;
} catch (const Error&) {
  return nullptr;
}

Expr compare_extents(Op op, const Extent& a, const Extent& b) {
  const auto at_most = [](const Extent& x, const Extent& y) {
    if (x.constant() && y.constant()) return x.value() <= y.value();
    return y.offset() < Limits::max() && provably_less(x, y + 1);
  };
  if (op == Op::less || op == Op::less_equal) {
    if (op == Op::less ? provably_less(a, b) : at_most(a, b)) return boolean(true);
    if (op == Op::less ? at_most(b, a) : provably_less(b, a)) return boolean(false);
    return nullptr;
  }
  if (a == b) return boolean(op == Op::equal);
  return provably_less(a, b) || provably_less(b, a) ? boolean(op == Op::not_equal) : nullptr;
}

/// Rounding the result in f64 of these operations to f32 gives the same as working in f32.
Expr fold_literals(Op op, double a, double b, Type type) {
  if (op == Op::equal) return boolean(a == b);
  if (op == Op::not_equal) return boolean(a != b);
  if (op == Op::less) return boolean(a < b);
  if (op == Op::less_equal) return boolean(a <= b);
  if (!is_float(type)) return nullptr;
  if (op == Op::add) return literal(a + b, type);
  if (op == Op::subtract) return literal(a - b, type);
  if (op == Op::multiply) return literal(a * b, type);
  if (op == Op::divide) return literal(a / b, type);
  return nullptr;
}

Expr fold_logic(Op op, const Expr& a, const Expr& b) {
  if (op != Op::bit_and && op != Op::bit_or) return nullptr;
  const int neutral = op == Op::bit_and ? 1 : 0;
  if (a->op == Op::literal) return is_number(a, neutral) ? b : a;
  if (b->op == Op::literal) return is_number(b, neutral) ? a : b;
  return nullptr;
}

/// Only what holds for NaN, infinities and both zeros: not x * 0, and not x + 0 for floats.
Expr drop_neutral_operand(Op op, const Expr& a, const Expr& b) {
  const bool floats = is_float(a->type);
  if ((op == Op::multiply || (op == Op::divide && floats)) && is_number(b, 1)) return a;
  if (op == Op::multiply && is_number(a, 1)) return b;
  if ((op == Op::subtract || (op == Op::add && !floats)) && is_number(b, 0)) return a;
  if (op == Op::add && !floats && is_number(a, 0)) return b;
  return nullptr;
}

Expr simplify_binary(Op op, const Expr& a, const Expr& b) {
  if (a->op == Op::integer && b->op == Op::integer) {
    return is_comparison(op) ? compare_extents(op, a->extent, b->extent)
                             : fold_extents(op, a->extent, b->extent);
  }
  if (a->op == Op::literal && b->op == Op::literal) {
    if (Expr folded = fold_literals(op, a->number, b->number, a->type)) return folded;
  }
  return a->type == Type::boolean ? fold_logic(op, a, b) : drop_neutral_operand(op, a, b);
}

Expr simplify_unary(Op op, const Expr& a) {
  if (a->op == Op::integer && (op == Op::negate || op == Op::abs)) {
    const Expr negated = fold_extents(Op::subtract, 0, a->extent);
    return negated && op == Op::abs ? fold_extents(Op::maximum, a->extent, negated->extent) : negated;
  }
  if (op == Op::logical_not && a->type == Type::boolean) {
    if (a->op == Op::literal) return boolean(a->number == 0);
    if (a->op == Op::logical_not && a->arguments[0]->type == Type::boolean) return a->arguments[0];
  }
  if (a->op == Op::literal && is_float(a->type)) {
    if (op == Op::negate) return literal(-a->number, a->type);
    if (op == Op::sqrt) return literal(std::sqrt(a->number), a->type);
  }
  return nullptr;
}

}  // namespace

Expr literal(double number, Type type) {
  if (type == Type::i64) return literal(scalar_tensor(number, Type::f64).to(type));
  if (compute_type(type) == Type::f32) number = static_cast<float>(number);
  if (type == Type::boolean) number = number != 0 ? 1 : 0;
  return make({.op = Op::literal, .type = type, .number = number});
}

Expr integer(const Extent& extent) { return make({.op = Op::integer, .type = Type::i64, .extent = extent}); }

Expr literal(const Tensor& scalar) {
  if (scalar.type() == Type::i64) return integer(scalar.elements<std::int64_t>()[0]);
  const double number = scalar.to(Type::f64).elements<double>()[0];
  if (scalar.type() == Type::u64 && number >= 0x1p53) {
    // Too large for `number` to hold exactly.
    return make(
        {.op = Op::convert, .type = Type::u64, .arguments = {integer(scalar.elements<std::int64_t>()[0])}});
  }
  return literal(number, scalar.type());
}

Expr checked_index(const Expr& index, const Extent& extent) {
  require_type(index, Type::i64, Op::checked_index);
  if (index->op == Op::integer && provably_in_range(index->extent, extent, {})) return index;
  if (index->op == Op::checked_index && index->extent == extent) return index;
  return make({.op = Op::checked_index, .type = Type::i64, .arguments = {index}, .extent = extent});
}

Expr read(int operand, Type type, const Shape& shape, std::vector<Expr> subscripts) {
  if (subscripts.size() != shape.size()) throw std::logic_error("a read needs a subscript for each axis");
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    subscripts[axis] = checked_index(subscripts[axis], shape[axis]);
  return make({.op = Op::read, .type = type, .arguments = std::move(subscripts), .operand = operand});
}

Expr read(int operand, Type type, std::span<const Extent> subscripts) {
  ExprNode node{.op = Op::read, .type = type, .operand = operand};
  for (const Extent& subscript : subscripts) node.arguments.push_back(integer(subscript));
  return make(std::move(node));
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  require_type(condition, Type::boolean, Op::select);
  require_type(if_false, if_true->type, Op::select);
  if (condition->op == Op::literal) return condition->number != 0 ? if_true : if_false;
  if (if_true->arguments.empty() && same(if_true, if_false)) return if_true;
  if (if_true->type == Type::boolean && is_number(if_true, 1) && is_number(if_false, 0)) return condition;
  return make({.op = Op::select,
               .type = if_true->type,
               .arguments = {condition, drop_proven_checks(if_true, assume({}, condition, true)),
                             drop_proven_checks(if_false, assume({}, condition, false))}});
}

Expr reduce(Op op, std::vector<Symbol> indices, const Expr& body) {
  if (!is_reduction(op)) throw std::logic_error(fmt::format("{} is not a reduction", to_string(op)));
  const auto is_empty = [](const Symbol& index) { return index.extent().bounds().max <= 0; };
  if (std::any_of(indices.begin(), indices.end(), is_empty))
    return retyped(identity(op, body->type), body->type);
  std::erase_if(indices, [](const Symbol& index) { return index.extent() == 1; });
  if (indices.empty()) return body;
  return make({.op = op, .type = body->type, .arguments = {body}, .indices = std::move(indices)});
}

Expr cast(const Expr& value, Type type) {
  // Only the narrow floats are held with more bits than they have.
  if (compute_type(type) == type) return convert(value, type);
  Expr source = without_widening(value);
  if (source->op == Op::cast && source->type == type) return source;
  if (const auto scalar = as_scalar(source)) return literal(scalar->to(type));
  return make({.op = Op::cast, .type = type, .arguments = {source}});
}

Expr convert(const Expr& value, Type type) {
  if (value->type == type) return value;
  Expr source = without_widening(value);
  if (source->type == type) return source;
  if (const auto scalar = as_scalar(source)) return retyped(literal(scalar->to(compute_type(type))), type);
  return make({.op = Op::convert, .type = type, .arguments = {source}});
}

Expr unary(Op op, const Expr& a) {
  if (!is_unary(op)) throw std::logic_error(fmt::format("{} does not take one argument", to_string(op)));
  if (Expr simpler = simplify_unary(op, a)) return simpler;
  return make({.op = op, .type = a->type, .arguments = {a}});
}

Expr binary(Op op, const Expr& a, const Expr& b) {
  if (!is_binary(op)) throw std::logic_error(fmt::format("{} does not take two arguments", to_string(op)));
  require_type(b, a->type, op);
  if (Expr simpler = simplify_binary(op, a, b)) return simpler;
  return make({.op = op, .type = is_comparison(op) ? Type::boolean : a->type, .arguments = {a, b}});
}

Expr rebuild(const ExprNode& node, std::vector<Expr> arguments) {
  switch (node.op) {
    case Op::literal:
      return literal(node.number, node.type);
    case Op::integer:
      return integer(node.extent);
    case Op::read:
      return make(
          {.op = Op::read, .type = node.type, .arguments = std::move(arguments), .operand = node.operand});
    case Op::checked_index:
      return checked_index(arguments.at(0), node.extent);
    case Op::select:
      return select(arguments.at(0), arguments.at(1), arguments.at(2));
    case Op::cast:
      return cast(arguments.at(0), node.type);
    case Op::convert:
      return convert(arguments.at(0), node.type);
    default:
      if (is_reduction(node.op)) return reduce(node.op, node.indices, arguments.at(0));
      if (is_unary(node.op)) return unary(node.op, arguments.at(0));
      return binary(node.op, arguments.at(0), arguments.at(1));
  }
}

}  // namespace netrun::ir
