// Conversions between element types, with the rounding of the IR's `cast`.
#pragma once

#include "kernels/types.cuh"

/// Of the two floats around an inexact value, the one whose last bit is set. Rounding that to a narrower
/// type gives what rounding the value itself would, whereas the nearest float could land on a false tie.
template <class From>
__device__ inline f32 round_to_odd(From value) {
  if constexpr (is_same<From, f32> || sizeof(From) < 4) {
    return f32(value);
  } else {
    f32 toward_zero;
    if constexpr (is_same<From, f64>) {
      toward_zero = __double2float_rz(value);
    } else if constexpr (is_signed_integer<From>) {
      toward_zero = __ll2float_rz(value);
    } else {
      toward_zero = __ull2float_rz(value);
    }
    return __uint_as_float(__float_as_uint(toward_zero) | (From(toward_zero) != value ? 1U : 0U));
  }
}

/// Toward zero, saturating, with NaN as 0.
template <class To, class From>
__device__ inline To float_to_integer(From value) {
  constexpr To highest = To(~0ULL >> (64 - 8 * sizeof(To) + (is_signed_integer<To> ? 1 : 0)));
  constexpr To lowest = To(~highest);
  return value != value           ? To(0)
         : value <= From(lowest)  ? lowest
         : value >= From(highest) ? highest
                                  : To(value);
}

template <class To, class From>
__device__ inline To cast_to(From value) {
  if constexpr (is_same<To, From>) {
    return value;
  } else if constexpr (is_narrow_float<From>) {
    return cast_to<To>(f32(value));
  } else if constexpr (is_narrow_float<To>) {
    return To(round_to_odd(value));
  } else if constexpr (is_float<From> && !is_float<To> && !is_same<To, bool>) {
    return float_to_integer<To>(value);
  } else {
    return To(value);
  }
}

/// Two floats become narrow ones in one instruction.
template <class To>
__device__ inline Vector<To, 2> cast_pair(f32 first, f32 second) {
  if constexpr (is_same<To, f16>) {
    return bit_cast<Vector<To, 2>>(__half2_raw(__floats2half2_rn(first, second)));
  } else if constexpr (is_same<To, bf16>) {
    return bit_cast<Vector<To, 2>>(__nv_bfloat162_raw(__floats2bfloat162_rn(first, second)));
  } else {
    return bit_cast<Vector<To, 2>>(__nv_cvt_float2_to_fp8x2({first, second}, __NV_SATFINITE, __NV_E4M3));
  }
}

/// Saturating, with NaN as 0; to the nearest even integer if `kRounds`, and otherwise toward zero. The
/// assembler makes one instruction of each pair, a relu before it included.
template <class To, bool kRounds>
__device__ inline Vector<To, 4> to_bytes(const Vector<f32, 4>& values) {
  i32 whole[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) whole[i] = kRounds ? __float2int_rn(values[i]) : __float2int_rz(values[i]);
  static constexpr char kType[] = {is_signed_integer<To> ? 's' : 'u', '8', 0};
  u32 word = 0;
#pragma unroll
  for (int i = 2; i >= 0; i -= 2)
    asm("cvt.pack.sat.%3.s32.b32 %0, %1, %2, %0;"
        : "+r"(word)
        : "r"(whole[i + 1]), "r"(whole[i]), "C"(kType));
  return bit_cast<Vector<To, 4>>(word);
}

/// Casts the `Count` lanes of `run` that start at `first`.
template <class To, int Count, class From, int N>
__device__ inline Vector<To, Count> cast_lanes(const Vector<From, N>& run, int first = 0) {
  if constexpr (is_same<From, f32> && is_narrow_float<To> && Count % 2 == 0) {
    Vector<Vector<To, 2>, Count / 2> pairs;
#pragma unroll
    for (int i = 0; i < Count / 2; ++i) pairs[i] = cast_pair<To>(run[first + 2 * i], run[first + 2 * i + 1]);
    return bit_cast<Vector<To, Count>>(pairs);
  } else {
    Vector<To, Count> result;
#pragma unroll
    for (int i = 0; i < Count; ++i) result[i] = cast_to<To>(run[first + i]);
    return result;
  }
}
