// The operations of ir/expr.h that C++ lacks or defines differently. None can trap, so generated code may
// compute a value that it then discards.
#pragma once

#include "kernels/instructions.cuh"

namespace op {

/// The unsigned integer in which arithmetic on `value` wraps.
template <class T>
__device__ inline auto wrapping(T value) {
  if constexpr (sizeof(T) == 8) {
    return u64(value);
  } else {
    return u32(value);
  }
}

template <class T>
__device__ inline bool is_negative(T value) {
  if constexpr (is_float<T> || is_signed_integer<T>) {
    return value < 0;
  } else {
    return false;
  }
}

template <class T>
__device__ inline T add(T a, T b) {
  if constexpr (is_float<T>) {
    return a + b;
  } else {
    return T(wrapping(a) + wrapping(b));
  }
}

template <class T>
__device__ inline T multiply(T a, T b) {
  if constexpr (is_float<T>) {
    return a * b;
  } else {
    return T(wrapping(a) * wrapping(b));
  }
}

template <class T>
__device__ inline T subtract(T a, T b) {
  return T(wrapping(a) - wrapping(b));
}

template <class T>
__device__ inline T negate(T a) {
  return subtract(T(0), a);
}

template <class T>
__device__ inline T abs(T a) {
  return is_negative(a) ? negate(a) : a;
}

template <class T>
__device__ inline T sign(T a) {
  return a > T(0) ? T(1) : is_negative(a) ? T(-1) : a;
}

/// Toward zero.
template <class T>
__device__ inline T divide(T a, T b) {
  if (is_signed_integer<T> && b == T(-1)) return negate(a);
  return b == 0 ? T(0) : T(a / b);
}

/// With the sign of `a`.
template <class T>
__device__ inline T remainder(T a, T b) {
  if constexpr (is_float<T>) {
    return fmod(a, b);
  } else {
    return b == 0 || (is_signed_integer<T> && b == T(-1)) ? T(0) : T(a % b);
  }
}

template <class T>
__device__ inline T floor_modulo(T a, T b) {
  const T rest = remainder(a, b);
  return rest != 0 && is_negative(rest) != is_negative(b) ? T(rest + b) : rest;
}

template <class T>
__device__ inline T floor_divide(T a, T b) {
  const T rest = remainder(a, b);
  const bool rounded_up = rest != 0 && is_negative(rest) != is_negative(b);
  if constexpr (is_float<T>) {
    // As Python does it, so that the quotient agrees with the remainder.
    return b == 0 ? a / b : rint((a - rest) / b) - T(rounded_up);
  } else {
    return T(divide(a, b) - T(rounded_up));
  }
}

/// A negative exponent gives the reciprocal, toward zero.
template <class T>
__device__ inline T power(T base, T exponent) {
  if (is_negative(exponent) && abs(base) != 1) return 0;
  T result = 1;
  for (auto bits = wrapping(exponent); bits != 0; bits >>= 1) {
    if (bits & 1) result = multiply(result, base);
    base = multiply(base, base);
  }
  return result;
}

template <class T>
__device__ inline T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
__device__ inline f32 maximum(f32 a, f32 b) { return max_or_nan(a, b); }

template <class T>
__device__ inline T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}
__device__ inline f32 minimum(f32 a, f32 b) { return min_or_nan(a, b); }

/// 1 / (1 + exp(x)) to a few parts in a million, which is ample for 16-bit floats, in four instructions.
__device__ inline f32 over_one_plus_exp(f32 x) { return reciprocal(1 + power_of_two(x * 1.44269504F)); }

/// x * sigmoid(x) to within 1e-5 of x, which is far below a 16-bit x's own rounding. It takes one special
/// function where a sigmoid takes two, and those would bound a convolution's tail.
__device__ inline f32 silu(f32 x) {
  const f32 half = 0.5F * x;
  return fmaf(half, quick_tanh(half), half);
}

/// 2^exponent * erfc(scale * z) for z >= 0. The polynomial is a minimax fit to log2(erfc), weighted so that
/// GELU is within a quarter of f16's spacing, in its tail too. A constant `scale` folds into the
/// coefficients.
__device__ inline f32 erfc_of_positive(f32 z, f32 scale, f32 exponent) {
  const f32 square = scale * scale;
  f32 sum = -0.00210413607F * square * square * scale;
  sum = fmaf(sum, z, 0.0254556684F * square * square);
  sum = fmaf(sum, z, -0.141964798F * square * scale);
  sum = fmaf(sum, z, -0.922470047F * square);
  sum = fmaf(sum, z, -1.62723856F * scale);
  return power_of_two(fmaf(sum, z, exponent));
}

/// In a third of `erf`'s instructions.
__device__ inline f32 one_plus_erf(f32 x) {
  const f32 tail = erfc_of_positive(fabsf(x), 1, 0);
  return x < 0 ? tail : 2 - tail;
}

/// As relu(x) - |x| / 2 * erfc(|x| / sqrt(2)), in nine instructions. The cap keeps an infinity from
/// meeting a zero.
__device__ inline f32 gelu(f32 x) {
  const f32 z = fminf(fabsf(x), 16);
  return fmaf(-z, erfc_of_positive(z, 0.707106781F, -1), max_or_nan(x, 0));
}

/// A count outside the type's width shifts every bit out.
template <class T>
__device__ inline T shift_left(T a, T count) {
  return wrapping(count) < 8 * sizeof(T) ? T(wrapping(a) << count) : T(0);
}

template <class T>
__device__ inline T shift_right(T a, T count) {
  return wrapping(count) < 8 * sizeof(T) ? T(a >> count) : is_negative(a) ? T(-1) : T(0);
}

}  // namespace op
