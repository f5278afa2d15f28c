#include "ir/elements.h"

#include <cmath>
#include <limits>

#include "tests/ir/builder.h"
#include "tests/scratch.h"

namespace netrun::ir::test {
namespace {

struct NarrowFloat {
  Type type;
  int mantissa_bits;
  int bias;
  /// The code of the largest finite number.
  int last;

  double decode(int code) const {
    const int exponent = code >> mantissa_bits;
    const int mantissa = code & ((1 << mantissa_bits) - 1);
    if (exponent == 0) return std::ldexp(mantissa, 1 - bias - mantissa_bits);
    return std::ldexp(mantissa + (1 << mantissa_bits), exponent - bias - mantissa_bits);
  }
};

constexpr std::array narrow_floats{NarrowFloat{Type::f16, 10, 15, 0x7BFF},
                                   NarrowFloat{Type::bf16, 7, 127, 0x7F7F},
                                   NarrowFloat{Type::fp8, 3, 7, 0x7E}};

template <class To, class From>
To cast_one(Type from, From value, Type to) {
  To result{};
  cast_elements(from, &value, to, &result, 1);
  return result;
}

TEST_CASE("every finite narrow float has the value that its bits spell") {
  for (const NarrowFloat& format : narrow_floats) {
    const Tensor codes(Type::i32, {format.last + 1});
    std::vector<double> expected;
    for (int code = 0; code <= format.last; ++code) {
      codes.elements<int>()[code] = code;
      expected.push_back(format.decode(code));
    }
    const Tensor bits = codes.to(format.type == Type::fp8 ? Type::u8 : Type::u16);
    const Tensor floats(format.type, codes.shape(), {bits.data(), [](std::byte*) {}});
    CHECK_MESSAGE(numbers(floats) == expected, to_string(format.type));
  }
}

TEST_CASE("around every tie, narrowing rounds once and to even") {
  for (const NarrowFloat& format : narrow_floats) {
    for (const Type from : {Type::f64, Type::f32}) {
      const Tensor near_ties(Type::f64, {format.last, 3});
      double* next = near_ties.elements<double>().data();
      std::vector<double> expected;
      for (int code = 0; code < format.last; ++code) {
        const double sign = code % 3 == 0 ? -1 : 1;
        const double low = sign * format.decode(code);
        const double high = sign * format.decode(code + 1);
        // In f64, the nudge is too small to survive a rounding to f32 on the way.
        const double nudge = (high - low) * (from == Type::f64 ? 0x1p-35 : 0x1p-10);
        for (const double offset : {-nudge, 0.0, nudge}) *next++ = ((low + high) / 2) + offset;
        expected.insert(expected.end(), {low, code % 2 == 0 ? low : high, high});
      }
      CHECK_MESSAGE(numbers(near_ties.to(from).to(format.type)) == expected, to_string(format.type));
    }
  }
  const auto just_past_a_tie = (std::int64_t{257} << 52) + 1;
  CHECK(cast_one<std::uint16_t>(Type::i64, just_past_a_tie, Type::bf16) == 0x5D81);
}

TEST_CASE("narrow floats overflow to infinity, but fp8 saturates") {
  CHECK(rounded_to(Type::f16, 65519.99) == 65504);
  CHECK(rounded_to(Type::f16, 65520) == HUGE_VAL);
  CHECK(rounded_to(Type::bf16, -1e300) == -HUGE_VAL);
  CHECK(rounded_to(Type::fp8, 480) == 448);
  CHECK(rounded_to(Type::fp8, -HUGE_VAL) == -448);
  for (const NarrowFloat& format : narrow_floats) {
    CHECK(std::isnan(rounded_to(format.type, NAN)));
    CHECK(std::signbit(rounded_to(format.type, -1e-300)));
  }
  const auto nan_with_low_bits_only = std::uint32_t{0x7F800001};
  CHECK(cast_one<std::uint16_t>(Type::f32, nan_with_low_bits_only, Type::bf16) == 0x7FC0);
}

TEST_CASE("floats become integers toward zero, saturating, and integers wrap") {
  CHECK(rounded_to(Type::i8, -1.9) == -1);
  CHECK(rounded_to(Type::i8, 200) == 127);
  CHECK(rounded_to(Type::u8, -3) == 0);
  CHECK(rounded_to(Type::i32, NAN) == 0);
  CHECK(cast_one<std::int32_t>(Type::f32, 0x1p31F, Type::i32) == std::numeric_limits<std::int32_t>::max());
  CHECK(cast_one<std::int64_t>(Type::f64, -HUGE_VAL, Type::i64) == std::numeric_limits<std::int64_t>::min());
  CHECK(cast_one<std::uint64_t>(Type::f64, 0x1p64, Type::u64) == std::numeric_limits<std::uint64_t>::max());
  CHECK(cast_one<std::int8_t>(Type::i32, 200, Type::i8) == -56);
  CHECK(cast_one<bool>(Type::i32, 256, Type::boolean));
  CHECK(cast_one<bool>(Type::f32, NAN, Type::boolean));
}

TEST_CASE("a tensor refuses a shape that it cannot have") {
  CHECK_ERROR(Tensor(Type::f32, {2, -1}), "negative");
  CHECK_ERROR(Tensor(Type::f32, {1LL << 31, 1LL << 31}), "too large");
  CHECK_ERROR(Tensor(Type::u8, {1LL << 60}), "out of memory");
  CHECK_ERROR(Tensor(Type::f32, {2, 3}).reshaped({5}), "cannot reshape");
  CHECK(Tensor(Type::f32, {1LL << 62, 0, 4}).bytes() == 0);
  CHECK(Tensor(Type::f32, {}).size() == 1);
}

}  // namespace
}  // namespace netrun::ir::test
