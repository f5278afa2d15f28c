// The C library computes exp, erf and tanh one at a time. These have no branches, so they become vector code.
// They are within two units in the last place, and each polynomial is a minimax fit over its range.

#include "ir/evaluator/floats.h"

#include <bit>
#include <cmath>
#include <cstdint>

namespace netrun::ir::evaluator {
namespace {

/// The coefficients start with the constant one.
template <class... Rest>
[[gnu::always_inline]] inline float polynomial(float x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return first + (x * polynomial(x, rest...));
  }
}

[[gnu::always_inline]] inline float power_of_two(std::int32_t exponent) {
  return std::bit_cast<float>((exponent + 127) << 23);
}

[[gnu::always_inline]] inline float exponential(float argument) {
  // Past these the result is 0 or infinite. Reaching 0 by underflow would be slow on some processors.
  const bool vanishes = argument < -104.0F;
  const float x = vanishes ? 0.0F : argument > 89.0F ? 89.0F : argument;
  // Adding this rounds to an integer, which is left in the low bits.
  constexpr float shift = 0x1.8p23F;
  const float shifted = (x * 1.44269504F) + shift;
  const float n = shifted - shift;
  // ln 2 in two parts, the first so short that its product is exact.
  const float r = x - (n * 0x1.62e4p-1F) - (n * 0x1.7f7d1cp-20F);
  const float near_one =
      1 + (r + (r * r * polynomial(r, 0.49999994F, 0.166665211F, 0.041668389F, 0.00836871564F, 0.00138146F)));
  // In two steps, since 2 to the n may be too large or too small by itself.
  const std::int32_t whole = std::bit_cast<std::int32_t>(shifted) - std::bit_cast<std::int32_t>(shift);
  const float result = near_one * power_of_two(whole >> 1) * power_of_two(whole - (whole >> 1));
  return vanishes ? 0.0F : result;
}

[[gnu::always_inline]] inline float error_function(float x) {
  const float small = x + (x * polynomial(x * x, 0.128379151F, -0.376125067F, 0.112819262F, -0.0267701875F,
                                          0.00499793282F, -0.000601303647F));
  const float a = std::abs(x) > 4.0F ? 4.0F : std::abs(x);
  const float log_of_rest = (a * polynomial(a, -0.12865217F, -0.635135889F, -0.106263161F, 0.0237853602F,
                                            -0.00365377055F, 0.000325654371F, -1.15224639e-05F)) -
                            a;
  return a > 0.92F ? std::copysign(1 - exponential(log_of_rest), x) : small;
}

[[gnu::always_inline]] inline float hyperbolic_tangent(float x) {
  const float square = x * x;
  const float small = x * (1 + (square * polynomial(square, -0.333332986F, 0.133319587F, -0.0537866801F,
                                                    0.0208053775F, -0.00590586057F)));
  const float large = 1 - (2 / (exponential(2 * std::abs(x)) + 1));
  return std::abs(x) > 0.6F ? std::copysign(large, x) : small;
}

template <Op op>
[[gnu::always_inline]] inline float apply(float a, float b) {
  if constexpr (op == Op::add) return a + b;
  if constexpr (op == Op::subtract) return a - b;
  if constexpr (op == Op::multiply) return a * b;
  if constexpr (op == Op::divide) return a / b;
  if constexpr (op == Op::minimum) return std::isnan(a) || a < b ? a : b;
  if constexpr (op == Op::maximum) return std::isnan(a) || a > b ? a : b;
  if constexpr (op == Op::exp) return exponential(a);
  if constexpr (op == Op::erf) return error_function(a);
  if constexpr (op == Op::tanh) return hyperbolic_tangent(a);
}

template <Op op>
[[gnu::always_inline]] inline void over_lanes(const float* x, const float* y, float* out, int count) {
#pragma omp simd
  for (int i = 0; i < count; ++i) out[i] = apply<op>(x[i], y[i]);
}

template <Op... ops>
struct Operations {
  [[gnu::always_inline]] static void run(Op wanted, const float* x, const float* y, float* out, int count) {
    ((wanted == ops ? over_lanes<ops>(x, y, out, count) : void()), ...);
  }

  static RowFunction find(Op wanted);
};
using Wide = Operations<Op::add, Op::subtract, Op::multiply, Op::divide, Op::minimum, Op::maximum, Op::exp,
                        Op::erf, Op::tanh>;

/// One function for all, since Clang cannot clone a template.
[[gnu::target_clones("arch=x86-64-v3", "default")]] void run_wide(Op op, const void* a, const void* b,
                                                                  void* result, int count) {
  // A unary operation has no second row.
  Wide::run(op, static_cast<const float*>(a), static_cast<const float*>(op < Op::add ? a : b),
            static_cast<float*>(result), count);
}

template <Op op>
void run_row(const void* a, const void* b, void* result, int count) {
  run_wide(op, a, b, result, count);
}

template <Op... ops>
RowFunction Operations<ops...>::find(Op wanted) {
  RowFunction found = nullptr;
  ((found = wanted == ops ? run_row<ops> : found), ...);
  return found;
}

}  // namespace

RowFunction wide_float_function(Op op) { return Wide::find(op); }

}  // namespace netrun::ir::evaluator
