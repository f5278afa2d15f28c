#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace netrun {

/// An element type. `fp8` is E4M3; a `boolean` is one byte holding 0 or 1.
enum class Type : std::uint8_t { f64, f32, f16, bf16, fp8, i64, i32, i16, i8, u64, u32, u16, u8, boolean };

/// How a network input or output lies in memory, as in TensorRT.
enum class Format : std::uint8_t {
  linear,
  chw2,
  hwc8,
  chw4,
  chw16,
  chw32,
  dhwc8,
  cdhw32,
  hwc,
  dla_linear,
  dla_hwc4,
  hwc16,
  dhwc
};

/// Names are spelt as in scripts.
std::string_view to_string(Type type);
std::string_view to_string(Format format);
std::optional<Type> parse_type(std::string_view name);
std::optional<Format> parse_format(std::string_view name);

std::size_t size_of(Type type);
bool is_float(Type type);
bool is_integer(Type type);
bool is_unsigned(Type type);

/// The type in which arithmetic on `type` is done: f32 for the narrower floats, otherwise `type`.
Type compute_type(Type type);

}  // namespace netrun
