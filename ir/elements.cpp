#include "ir/elements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace netrun::ir {
namespace {

float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

std::uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t quiet_nan = bits | 0x400000U;
  const std::uint32_t nearest_even = bits + 0x7FFFU + ((bits >> 16U) & 1U);
  return (std::isnan(value) ? quiet_nan : nearest_even) >> 16U;
}

// E4M3 has no infinity, and one NaN of each sign. Its subnormals are the multiples of 2^-9 below 2^-6.
constexpr std::uint32_t fp8_nan = 0x7F;
constexpr float fp8_largest = 448;
constexpr std::uint32_t fp8_exponent_shift = (127U - 7U) << 3U;

float from_fp8(std::uint8_t bits) {
  const std::uint32_t code = bits & 0x7FU;
  float magnitude = std::bit_cast<float>((code + fp8_exponent_shift) << 20U);
  if (code < 8) magnitude = static_cast<float>(code) * 0x1p-9F;
  if (code == fp8_nan) magnitude = std::numeric_limits<float>::quiet_NaN();
  return (bits & 0x80U) != 0 ? -magnitude : magnitude;
}

std::uint8_t to_fp8(float value) {
  const std::uint32_t sign = std::signbit(value) ? 0x80U : 0U;
  if (std::isnan(value)) return sign | fp8_nan;
  const float magnitude = std::min(std::abs(value), fp8_largest);
  if (magnitude < 0x1p-6F) return sign | static_cast<std::uint32_t>(std::rint(magnitude * 0x1p9F));
  const auto bits = std::bit_cast<std::uint32_t>(magnitude);
  return sign | (((bits + 0x7FFFFU + ((bits >> 20U) & 1U)) >> 20U) - fp8_exponent_shift);
}

bool has_f16c() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c"); }

// GCC converts f16 one element at a time, and clang-tidy cannot read GCC's intrinsics, hence the assembly.
using Halves [[gnu::vector_size(16)]] = std::uint16_t;
using Floats [[gnu::vector_size(32)]] = float;

[[gnu::target("avx2,f16c")]] void widen_with_f16c(const _Float16* from, float* to, std::int64_t count) {
  std::int64_t done = 0;
  for (; done + 8 <= count; done += 8) {
    Halves halves;
    Floats floats;
    std::memcpy(&halves, from + done, sizeof halves);
    asm("vcvtph2ps %1, %0" : "=x"(floats) : "x"(halves));
    std::memcpy(to + done, &floats, sizeof floats);
  }
  for (; done < count; ++done) to[done] = from[done];
}

[[gnu::target("avx2,f16c")]] void narrow_with_f16c(const float* from, _Float16* to, std::int64_t count) {
  std::int64_t done = 0;
  for (; done + 8 <= count; done += 8) {
    Floats floats;
    Halves halves;
    std::memcpy(&floats, from + done, sizeof floats);
    asm("vcvtps2ph $0, %1, %0" : "=x"(halves) : "x"(floats));  // Mode 0 rounds to nearest even.
    std::memcpy(to + done, &halves, sizeof halves);
  }
  for (; done < count; ++done) to[done] = static_cast<_Float16>(from[done]);
}

template <class From, class To, auto convert>
void map_elements(const void* source, void* target, std::int64_t count) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) to[i] = convert(from[i]);
}

template <class To, class From>
To cast_number(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

void widen(Type from, const void* source, float* target, std::int64_t count) {
  if (from == Type::bf16) return map_elements<std::uint16_t, float, from_bf16>(source, target, count);
  if (from == Type::fp8) return map_elements<std::uint8_t, float, from_fp8>(source, target, count);
  if (has_f16c()) return widen_with_f16c(static_cast<const _Float16*>(source), target, count);
  map_elements<_Float16, float, cast_number<float, _Float16>>(source, target, count);
}

void narrow(const float* source, Type to, void* target, std::int64_t count) {
  if (to == Type::bf16) return map_elements<float, std::uint16_t, to_bf16>(source, target, count);
  if (to == Type::fp8) return map_elements<float, std::uint8_t, to_fp8>(source, target, count);
  if (has_f16c()) return narrow_with_f16c(source, static_cast<_Float16*>(target), count);
  map_elements<float, _Float16, cast_number<_Float16, float>>(source, target, count);
}

/// Of the two floats around an inexact value, the one whose last bit is set. Rounding that to a narrower
/// type gives what rounding the value itself would, whereas the nearest float could land on a false tie.
float round_to_odd(long double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = std::bit_cast<std::uint32_t>(nearest);
  if (nearest == value || std::isnan(nearest)) return nearest;
  const std::uint32_t toward_zero = std::abs(nearest) > std::abs(value) ? bits - 1 : bits;
  return std::bit_cast<float>(toward_zero | 1U);
}

/// Calls `function` with a value of the C++ type for `type`, which is not a narrow float.
template <class Function>
void with_native_type(Type type, Function function) {
  type == Type::boolean ? function(bool{}) : with_number_type(type, function);
}

void cast_native(Type from, const void* source, Type to, void* target, std::int64_t count) {
  with_native_type(from, [&]<class From>(From) {
    with_native_type(
        to, [&]<class To>(To) { map_elements<From, To, cast_number<To, From>>(source, target, count); });
  });
}

bool is_narrow(Type type) { return compute_type(type) != type; }

void cast_through_f32(Type from, const std::byte* source, Type to, std::byte* target, std::int64_t count) {
  constexpr std::int64_t piece = 1024;
  std::array<float, piece> floats;  // NOLINT(*-member-init): written before it is read
  for (std::int64_t done = 0; done < count; done += piece) {
    const std::int64_t length = std::min(piece, count - done);
    const std::byte* part = source + (done * size_of(from));
    if (is_narrow(from)) {
      widen(from, part, floats.data(), length);
    } else {
      with_native_type(from, [&]<class From>(From) {
        map_elements<From, float, round_to_odd>(part, floats.data(), length);
      });
    }
    cast_elements(Type::f32, floats.data(), to, target + (done * size_of(to)), length);
  }
}

}  // namespace

void cast_elements(Type from, const void* source, Type to, void* target, std::int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(target, source, count * size_of(from));
  } else if (!is_narrow(from) && !is_narrow(to)) {
    cast_native(from, source, to, target, count);
  } else if (to == Type::f32) {
    widen(from, source, static_cast<float*>(target), count);
  } else if (from == Type::f32) {
    narrow(static_cast<const float*>(source), to, target, count);
  } else {
    cast_through_f32(from, static_cast<const std::byte*>(source), to, static_cast<std::byte*>(target), count);
  }
}

double rounded_to(Type type, double number) {
  alignas(double) std::array<std::byte, sizeof(double)> element{};
  cast_elements(Type::f64, &number, type, element.data(), 1);
  cast_elements(type, element.data(), Type::f64, &number, 1);
  return number;
}

void copy_elements(std::size_t size, const void* source, std::int64_t source_stride, void* target,
                   std::int64_t target_stride, std::int64_t count) {
  if (count == 0) return;
  with_word(size, [&]<class Word>(Word) {
    const auto* from = static_cast<const Word*>(source);
    auto* to = static_cast<Word*>(target);
    if (source_stride == 1 && target_stride == 1) {
      std::copy_n(from, count, to);
    } else if (source_stride == 0 && target_stride == 1) {
      std::fill_n(to, count, *from);
    } else {
      for (std::int64_t i = 0; i < count; ++i) to[i * target_stride] = from[i * source_stride];
    }
  });
}

}  // namespace netrun::ir
