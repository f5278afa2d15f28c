// Element types, and short runs of them.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

using f64 = double;
using f32 = float;
using f16 = __half;
using bf16 = __nv_bfloat16;
using fp8 = __nv_fp8_e4m3;
using i64 = long long;
using i32 = int;
using i16 = short;
using i8 = signed char;
using u64 = unsigned long long;
using u32 = unsigned;
using u16 = unsigned short;
using u8 = unsigned char;

template <class A, class B>
constexpr bool is_same = false;
template <class T>
constexpr bool is_same<T, T> = true;

template <class T>
constexpr bool is_narrow_float = is_same<T, f16> || is_same<T, bf16> || is_same<T, fp8>;
template <class T>
constexpr bool is_float = is_same<T, f64> || is_same<T, f32> || is_narrow_float<T>;
template <class T>
constexpr bool is_signed_integer = is_same<T, i64> || is_same<T, i32> || is_same<T, i16> || is_same<T, i8>;

/// The widest access that divides `bytes`.
__host__ __device__ constexpr int access_bytes(int bytes) { return bytes % 16 == 0 ? 16 : bytes & -bytes; }

/// Neighbouring elements that move in the widest accesses their size allows.
template <class T, int N>
struct alignas(access_bytes(sizeof(T) * N)) Vector {
  T lanes[N];

  __device__ T& operator[](int lane) { return lanes[lane]; }
  __device__ const T& operator[](int lane) const { return lanes[lane]; }
};

template <class To, class From>
__device__ inline To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

/// An extent of a general kernel, with what it takes to divide by it quickly.
struct Size {
  i64 value;
  u32 multiplier;
  u32 shift;
};

/// Both are below 2^31.
__device__ inline u32 quotient_by(u32 dividend, const Size& divisor) {
  return (__umulhi(dividend, divisor.multiplier) + dividend) >> divisor.shift;
}
__device__ inline u32 remainder_by(u32 dividend, const Size& divisor) {
  return dividend - quotient_by(dividend, divisor) * static_cast<u32>(divisor.value);
}

/// Neither is negative. A range that needs 64 bits is mostly run at sizes that do not.
__device__ inline i64 wide_quotient_by(i64 dividend, const Size& divisor) {
  if ((dividend | divisor.value) >> 31 == 0) return quotient_by(dividend, divisor);
  return static_cast<u64>(dividend) / divisor.value;
}
__device__ inline i64 wide_remainder_by(i64 dividend, const Size& divisor) {
  return dividend - wide_quotient_by(dividend, divisor) * divisor.value;
}

/// Where a step reports an index out of range.
struct Fault {
  i32* flag;
  i32 code;

  __device__ void report_if(bool faulted) const {
    if (faulted) *flag = code;
  }
};
