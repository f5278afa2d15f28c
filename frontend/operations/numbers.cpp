#include "frontend/operations/numbers.h"

#include <cmath>

namespace netrun::frontend {
namespace {

using ir::Extent;
using ir::Op;

std::int64_t product(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail(message::integer_overflow);
  return result;
}

std::int64_t power(std::int64_t base, std::int64_t exponent) {
  if (exponent == 0) return 1;
  const std::int64_t root = power(base, exponent / 2);
  return product(product(root, root), exponent % 2 == 0 ? 1 : base);
}

std::optional<Value> on_integers(Op op, std::int64_t a, std::int64_t b) {
  if (op == Op::bit_and) return Extent(a & b);
  if (op == Op::bit_or) return Extent(a | b);
  if (op == Op::bit_xor) return Extent(a ^ b);
  if (b < 0) return std::nullopt;
  if (op == Op::power) return Extent(power(a, b));
  if (op == Op::shift_left) return Extent(product(a, power(2, b)));
  if (op == Op::shift_right) return Extent(a >> std::min<std::int64_t>(b, 63));
  return std::nullopt;
}

std::optional<Value> on_extents(Op op, const Extent& a, const Extent& b) {
  if (ir::is_comparison(op)) {
    const ir::Expr result = ir::binary(op, ir::integer(a), ir::integer(b));
    return result->op == Op::literal ? Value(result->number != 0) : Scalar{result, Origin::number};
  }
  if (op == Op::add) return a + b;
  if (op == Op::subtract) return a - b;
  if (op == Op::multiply) return a * b;
  if (op == Op::minimum) return ir::minimum(a, b);
  if (op == Op::maximum) return ir::maximum(a, b);
  if (op == Op::floor_divide || op == Op::floor_modulo) {
    if (b == 0) fail(message::division_by_zero);
    return op == Op::floor_divide ? ir::floor_div(a, b) : ir::floor_mod(a, b);
  }
  if (op == Op::power && (b == 2 || b == 3)) return b == 2 ? a * a : a * a * a;
  if (a.constant() && b.constant()) return on_integers(op, a.value(), b.value());
  return std::nullopt;
}

std::optional<Value> on_extent(Op op, const Extent& a) {
  if (op == Op::negate) return -a;
  if (op == Op::abs) return ir::maximum(a, -a);
  if (op == Op::sign) return ir::maximum(-1, ir::minimum(a, 1));
  if (op == Op::floor || op == Op::ceil || op == Op::round) return a;
  return std::nullopt;
}

std::optional<Value> on_floats(Op op, double a, double b) {
  if ((op == Op::divide || op == Op::floor_divide || op == Op::floor_modulo) && b == 0)
    fail(message::division_by_zero);
  switch (op) {
    case Op::add:
      return a + b;
    case Op::subtract:
      return a - b;
    case Op::multiply:
      return a * b;
    case Op::divide:
      return a / b;
    case Op::floor_divide:
    case Op::floor_modulo: {
      double rest = std::fmod(a, b);
      if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
      return op == Op::floor_modulo ? rest : std::round((a - rest) / b);
    }
    case Op::power:
      return std::pow(a, b);
    case Op::minimum:
      return a < b || std::isnan(a) ? a : b;
    case Op::maximum:
      return a > b || std::isnan(a) ? a : b;
    case Op::equal:
      return a == b;
    case Op::not_equal:
      return a != b;
    case Op::less:
      return a < b;
    case Op::less_equal:
      return a <= b;
    default:
      return std::nullopt;
  }
}

std::optional<Value> on_float(Op op, double a) {
  switch (op) {
    case Op::negate:
      return -a;
    case Op::abs:
      return std::abs(a);
    case Op::sign:
      return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case Op::exp:
      return std::exp(a);
    case Op::log:
      return std::log(a);
    case Op::sqrt:
      return std::sqrt(a);
    case Op::sin:
      return std::sin(a);
    case Op::cos:
      return std::cos(a);
    case Op::tan:
      return std::tan(a);
    case Op::asin:
      return std::asin(a);
    case Op::acos:
      return std::acos(a);
    case Op::atan:
      return std::atan(a);
    case Op::sinh:
      return std::sinh(a);
    case Op::cosh:
      return std::cosh(a);
    case Op::tanh:
      return std::tanh(a);
    case Op::erf:
      return std::erf(a);
    case Op::floor:
      return Extent(to_integer(std::floor(a)));
    case Op::ceil:
      return Extent(to_integer(std::ceil(a)));
    case Op::round:
      return Extent(to_integer(std::nearbyint(a)));
    default:
      return std::nullopt;
  }
}

std::optional<Value> on_booleans(Op op, bool a, bool b) {
  if (op == Op::bit_and) return a && b;
  if (op == Op::bit_or) return a || b;
  if (op == Op::bit_xor) return a != b;
  return std::nullopt;
}

std::optional<Extent> extent_of(const Value& value) {
  if (const auto* truth = value.as<bool>()) return Extent(*truth ? 1 : 0);
  return value.is<Extent>() ? std::optional(*value.as<Extent>()) : std::nullopt;
}

}  // namespace

std::int64_t to_integer(double number) {
  if (!(std::abs(number) < 0x1p63)) fail(message::integer_overflow);
  return static_cast<std::int64_t>(number);
}

std::optional<Value> calculate(Op op, const Values& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  const bool unary = operands.size() == 1;
  if (a.is<bool>() && b.is<bool>()) {
    if (auto result = on_booleans(op, *a.as<bool>(), *b.as<bool>())) return result;
  }
  if (const auto x = extent_of(a), y = extent_of(b); x && y) {
    if (auto result = unary ? on_extent(op, *x) : on_extents(op, *x, *y)) return result;
  }
  if (const auto x = number_of(a), y = number_of(b); x && y)
    return unary ? on_float(op, *x) : on_floats(op, *x, *y);
  return std::nullopt;
}

}  // namespace netrun::frontend
