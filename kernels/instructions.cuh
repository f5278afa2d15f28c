// The instructions of generated code that CUDA C++ has no name for.
#pragma once

#include "kernels/types.cuh"

__device__ inline f32 max_or_nan(f32 a, f32 b) {
  f32 result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

__device__ inline f32 min_or_nan(f32 a, f32 b) {
  f32 result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

/// Within two units in the last place, and 0 where the result would be subnormal.
__device__ inline f32 power_of_two(f32 exponent) {
  f32 result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(exponent));
  return result;
}

/// Within one unit in the last place, and 0 where the result would be subnormal.
__device__ inline f32 reciprocal(f32 value) {
  f32 result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

__device__ inline f32 quick_tanh(f32 value) {
  f32 result;
  asm("tanh.approx.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

/// Two 16-bit floats in one register, and back.
template <class T>
__device__ inline u32 pair_of(T low, T high) {
  return bit_cast<u32>(Vector<T, 2>{{low, high}});
}

template <class T>
__device__ inline Vector<T, 2> halves(u32 pair) {
  return bit_cast<Vector<T, 2>>(pair);
}

template <class T>
__device__ inline u32 maximum_of_pairs(u32 a, u32 b) {
  u32 result;
  if constexpr (is_same<T, f16>) {
    asm("max.NaN.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  } else {
    asm("max.NaN.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  }
  return result;
}

template <class T>
__device__ inline u32 minimum_of_pairs(u32 a, u32 b) {
  u32 result;
  if constexpr (is_same<T, f16>) {
    asm("min.NaN.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  } else {
    asm("min.NaN.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  }
  return result;
}

/// Loads a run of at most 16 bytes from global memory if `wanted`, and otherwise gives zeros.
/// An `if` would be a branch, and loads on either side of a branch are not in flight together.
/// The statements are volatile so that they stay after `wait_for_previous_step()`.
template <int N, class T>
__device__ inline Vector<T, N> load_if(bool wanted, const T* from) {
  using Run = Vector<T, N>;
  const u32 flag = wanted;
  if constexpr (sizeof(Run) == 16) {
    uint4 words{};
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w)
                 : "l"(from), "r"(flag));
    return bit_cast<Run>(words);
  } else if constexpr (sizeof(Run) == 8) {
    uint2 words{};
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p ld.global.v2.b32 {%0, %1}, [%2]; }"
                 : "+r"(words.x), "+r"(words.y)
                 : "l"(from), "r"(flag));
    return bit_cast<Run>(words);
  } else if constexpr (sizeof(Run) == 4) {
    u32 word = 0;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
                 : "+r"(word)
                 : "l"(from), "r"(flag));
    return bit_cast<Run>(word);
  } else if constexpr (sizeof(Run) == 2) {
    u16 half = 0;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.b16 %0, [%1]; }"
                 : "+h"(half)
                 : "l"(from), "r"(flag));
    return bit_cast<Run>(half);
  } else {
    u16 byte = 0;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u8 %0, [%1]; }"
                 : "+h"(byte)
                 : "l"(from), "r"(flag));
    return bit_cast<Run>(u8(byte));
  }
}
