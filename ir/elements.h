#pragma once

#include <netrun/type.h>

#include <cstdint>
#include <type_traits>

namespace netrun::ir {

/// Converts `count` neighbouring elements as `Op::cast` does, rounding once. Anything but zero is true.
/// The two ranges do not overlap.
void cast_elements(Type from, const void* source, Type to, void* target, std::int64_t count);

/// `number` after a cast to `type` and back.
double rounded_to(Type type, double number);

/// Copies `count` elements of `size` bytes. Strides count elements, and may be zero or negative.
void copy_elements(std::size_t size, const void* source, std::int64_t source_stride, void* target,
                   std::int64_t target_stride, std::int64_t count);

/// Calls `function` with a value of the unsigned type that has `size` bytes.
template <class Function>
void with_word(std::size_t size, Function function) {
  switch (size) {
    case 1:
      return function(std::uint8_t{});
    case 2:
      return function(std::uint16_t{});
    case 4:
      return function(std::uint32_t{});
    default:
      return function(std::uint64_t{});
  }
}

/// Calls `function` with a value of the C++ type for f64, f32 or an integer type.
template <class Function>
void with_number_type(Type type, Function function) {
  if (type == Type::f64) return function(double{});
  if (type == Type::f32) return function(float{});
  with_word(size_of(type), [&]<class Word>(Word word) {
    is_unsigned(type) ? function(word) : function(std::make_signed_t<Word>{});
  });
}

}  // namespace netrun::ir
