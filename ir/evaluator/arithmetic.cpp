#include <fmt/format.h>

#include <cmath>
#include <stdexcept>
#include <type_traits>

#include "ir/elements.h"
#include "ir/evaluator/floats.h"
#include "ir/evaluator/rows.h"

// Signed integers wrap here: the build compiles this folder with -fwrapv.

namespace netrun::ir::evaluator {
namespace {

/// The row function that applies `Function`, a lambda without captures, to each lane.
template <class T, class Function>
RowFunction over_lanes(Function /*function*/) {
  return [](const void* a, const void* b, void* result, int count) {
    const auto* x = static_cast<const T*>(a);
    if constexpr (std::is_invocable_v<Function, T>) {
      auto* out = static_cast<T*>(result);
#pragma omp simd
      for (int i = 0; i < count; ++i) out[i] = Function{}(x[i]);
    } else {
      const auto* y = static_cast<const T*>(b);
      constexpr bool compares = std::is_same_v<std::invoke_result_t<Function, T, T>, bool>;
      auto* out = static_cast<std::conditional_t<compares, std::uint8_t, T>*>(result);
#pragma omp simd
      for (int i = 0; i < count; ++i) out[i] = Function{}(x[i], y[i]);
    }
  };
}

template <class T>
bool signs_differ(T a, T b) {
  return std::less<T>{}(a, 0) != std::less<T>{}(b, 0);
}

/// The hardware traps on the lowest integer over -1.
template <class T>
bool is_minus_one(T b) {
  return std::is_signed_v<T> && b == static_cast<T>(-1);
}

template <class T>
T truncated_quotient(T a, T b) {
  if (b == 0) return 0;
  return is_minus_one(b) ? -a : a / b;
}

template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return b == 0 || is_minus_one(b) ? 0 : a % b;
  }
}

template <class T>
T floor_remainder(T a, T b) {
  const T remainder = truncated_remainder(a, b);
  return remainder != 0 && signs_differ(remainder, b) ? remainder + b : remainder;
}

template <class T>
T floor_quotient(T a, T b) {
  const T remainder = truncated_remainder(a, b);
  const T correction = remainder != 0 && signs_differ(remainder, b) ? 1 : 0;
  if constexpr (std::is_floating_point_v<T>) {
    // Flooring a / b would be one too high where that quotient rounds up to an integer.
    return b == 0 ? a / b : std::rint((a - remainder) / b) - correction;
  } else {
    return truncated_quotient(a, b) - correction;
  }
}

template <class T>
T integer_power(T base, T exponent) {
  if (std::less<T>{}(exponent, 0)) {
    if (base != 1 && !is_minus_one(base)) return 0;
    return exponent % 2 == 0 ? 1 : base;
  }
  T result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

/// As in NumPy, a count that is negative or past the width shifts every bit out.
template <class T>
bool shifts_all_out(T count) {
  return static_cast<std::uint64_t>(count) >= 8 * sizeof(T);
}

template <class T>
RowFunction float_function(Op op) {
  switch (op) {
      // clang-format off
    case Op::abs: return over_lanes<T>([](T a) { return std::abs(a); });
    case Op::exp: return over_lanes<T>([](T a) { return std::exp(a); });
    case Op::log: return over_lanes<T>([](T a) { return std::log(a); });
    case Op::sqrt: return over_lanes<T>([](T a) { return std::sqrt(a); });
    case Op::sin: return over_lanes<T>([](T a) { return std::sin(a); });
    case Op::cos: return over_lanes<T>([](T a) { return std::cos(a); });
    case Op::tan: return over_lanes<T>([](T a) { return std::tan(a); });
    case Op::asin: return over_lanes<T>([](T a) { return std::asin(a); });
    case Op::acos: return over_lanes<T>([](T a) { return std::acos(a); });
    case Op::atan: return over_lanes<T>([](T a) { return std::atan(a); });
    case Op::sinh: return over_lanes<T>([](T a) { return std::sinh(a); });
    case Op::cosh: return over_lanes<T>([](T a) { return std::cosh(a); });
    case Op::tanh: return over_lanes<T>([](T a) { return std::tanh(a); });
    case Op::erf: return over_lanes<T>([](T a) { return std::erf(a); });
    case Op::floor: return over_lanes<T>([](T a) { return std::floor(a); });
    case Op::ceil: return over_lanes<T>([](T a) { return std::ceil(a); });
    case Op::round: return over_lanes<T>([](T a) { return std::rint(a); });
    case Op::divide: return over_lanes<T>([](T a, T b) { return a / b; });
    case Op::power: return over_lanes<T>([](T a, T b) { return std::pow(a, b); });
    case Op::minimum: return over_lanes<T>([](T a, T b) { return std::isnan(a) || a < b ? a : b; });
    case Op::maximum: return over_lanes<T>([](T a, T b) { return std::isnan(a) || a > b ? a : b; });
    default: return nullptr;
      // clang-format on
  }
}

template <class T>
RowFunction integer_function(Op op) {
  switch (op) {
      // clang-format off
    case Op::abs: return over_lanes<T>([](T a) { return std::less<T>{}(a, 0) ? -a : a; });
    case Op::logical_not: return over_lanes<T>([](T a) { return a == 0; });
    case Op::floor: case Op::ceil: case Op::round: return over_lanes<T>([](T a) { return a; });
    case Op::divide: return over_lanes<T>([](T a, T b) { return truncated_quotient(a, b); });
    case Op::power: return over_lanes<T>([](T a, T b) { return integer_power(a, b); });
    case Op::minimum: return over_lanes<T>([](T a, T b) { return a < b ? a : b; });
    case Op::maximum: return over_lanes<T>([](T a, T b) { return a > b ? a : b; });
    case Op::bit_and: return over_lanes<T>([](T a, T b) { return a & b; });
    case Op::bit_or: return over_lanes<T>([](T a, T b) { return a | b; });
    case Op::bit_xor: return over_lanes<T>([](T a, T b) { return a ^ b; });
    // clang-format on
    case Op::shift_left:
      return over_lanes<T>([](T a, T b) { return shifts_all_out(b) ? 0 : a << b; });
    case Op::shift_right:
      return over_lanes<T>(
          [](T a, T b) { return shifts_all_out(b) ? a >> (8 * sizeof(T) - 1) >> 1 : a >> b; });
    default:
      return nullptr;
  }
}

template <class T>
RowFunction number_function(Op op) {
  switch (op) {
      // clang-format off
    case Op::negate: return over_lanes<T>([](T a) { return -a; });
    case Op::sign: return over_lanes<T>([](T a) -> T { return a > 0 ? 1 : std::less<T>{}(a, 0) ? -1 : a; });
    case Op::add: return over_lanes<T>([](T a, T b) { return a + b; });
    case Op::subtract: return over_lanes<T>([](T a, T b) { return a - b; });
    case Op::multiply: return over_lanes<T>([](T a, T b) { return a * b; });
    case Op::floor_divide: return over_lanes<T>([](T a, T b) { return floor_quotient(a, b); });
    case Op::floor_modulo: return over_lanes<T>([](T a, T b) { return floor_remainder(a, b); });
    case Op::equal: return over_lanes<T>([](T a, T b) { return a == b; });
    case Op::not_equal: return over_lanes<T>([](T a, T b) { return a != b; });
    case Op::less: return over_lanes<T>([](T a, T b) { return a < b; });
    case Op::less_equal: return over_lanes<T>([](T a, T b) { return a <= b; });
    default: break;
      // clang-format on
  }
  if constexpr (std::is_floating_point_v<T>) {
    return float_function<T>(op);
  } else {
    return integer_function<T>(op);
  }
}

}  // namespace

RowFunction row_function(Op op, Type type) {
  RowFunction function = type == Type::f32 ? wide_float_function(op) : nullptr;
  if (function != nullptr) return function;
  if (type == Type::boolean) {
    // As in NumPy, a sum of booleans is still 0 or 1.
    function = number_function<std::uint8_t>(op == Op::add ? Op::bit_or : op);
  } else {
    with_number_type(type, [&]<class T>(T) { function = number_function<T>(op); });
  }
  if (function == nullptr) throw std::logic_error(fmt::format("no {} on {}", to_string(op), to_string(type)));
  return function;
}

}  // namespace netrun::ir::evaluator
