// Every operation on every type's edge values, against arithmetic that is wide enough not to overflow.

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "ir/elements.h"
#include "ir/evaluator.h"
#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

__extension__ using Wide = __int128;

/// `op` on each pair of elements, or on the first of each pair.
Tensor apply(Op op, const Tensor& edges) {
  Builder builder;
  const ValueId x = builder.graph.add_constant(edges);
  const ValueId y = builder.formula({edges.size(), edges.size()}, [&](const Subscripts& i) {
    const Expr a = builder.at(x, {i[0]});
    return is_unary(op) ? unary(op, a) : binary(op, a, builder.at(x, {i[1]}));
  });
  return evaluate(builder.finish({y}), {})[0];
}

std::vector<Op> elementwise_ops() {
  std::vector<Op> ops;
  for (int op = static_cast<int>(Op::negate); op <= static_cast<int>(Op::less_equal); ++op) {
    ops.push_back(static_cast<Op>(op));
  }
  return ops;
}

template <class T>
std::optional<T> common_result(Op op, T a, T b) {
  const auto is_nan = [](T x) { return std::isnan(static_cast<long double>(x)); };
  // clang-format off
  switch (op) {
    case Op::negate: return -a;
    case Op::abs: return a <= 0 ? 0 - a : a;
    case Op::sign: return is_nan(a) ? a : (a > 0) - (a < 0);
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::minimum: return is_nan(b) ? b : std::min(a, b);
    case Op::maximum: return is_nan(b) ? b : std::max(a, b);
    case Op::equal: return a == b;
    case Op::not_equal: return a != b;
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    default: return std::nullopt;
  }
  // clang-format on
}

Wide power_of(Wide a, Wide b) {
  if (b < 0 && a != 1 && a != -1) return 0;
  std::uint64_t result = 1;
  for (int bit = 63; bit >= 0; --bit)
    result *= result * ((b >> bit & 1) != 0 ? static_cast<std::uint64_t>(a) : 1);
  return result;
}

/// Right in its lowest 64 bits.
std::optional<Wide> integer_result(Op op, Wide a, Wide b, int bits) {
  const Wide modulo = b == 0 ? 0 : ((a % b) + b) % b;
  const int shift = b < 0 || b > bits ? bits : static_cast<int>(b);
  // clang-format off
  switch (op) {
    case Op::logical_not: return a == 0;
    case Op::floor: case Op::ceil: case Op::round: return a;
    case Op::multiply: return static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b);
    case Op::divide: return b == 0 ? 0 : a / b;
    case Op::floor_divide: return b == 0 ? 0 : (a - modulo) / b;
    case Op::floor_modulo: return modulo;
    case Op::power: return power_of(a, b);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left: return a << shift;
    case Op::shift_right: return a >> shift;
    default: return common_result(op, a, b);
  }
  // clang-format on
}

std::optional<long double> float_result(Op op, long double a, long double b) {
  const long double rest = std::fmod(a, b);
  const bool crosses = rest != 0 && (rest < 0) != (b < 0);
  // clang-format off
  switch (op) {
    case Op::exp: return std::exp(a);
    case Op::log: return std::log(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tan: return std::tan(a);
    case Op::asin: return std::asin(a);
    case Op::acos: return std::acos(a);
    case Op::atan: return std::atan(a);
    case Op::sinh: return std::sinh(a);
    case Op::cosh: return std::cosh(a);
    case Op::tanh: return std::tanh(a);
    case Op::erf: return std::erf(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round: return std::isinf(a) ? a : a - std::remainder(a, 1);
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::floor_divide: return b == 0 ? a / b : std::isinf(a) ? NAN : std::isinf(b) ? a / b - crosses : std::floor(a / b);
    case Op::floor_modulo: return crosses ? rest + b : rest;
    case Op::power: return std::pow(a, b);
    default: return common_result(op, a, b);
  }
  // clang-format on
}

std::vector<Wide> wide_elements(const Tensor& tensor) {
  const Tensor words = tensor.to(Type::i64);
  std::vector<Wide> elements;
  for (const std::int64_t word : words.elements<std::int64_t>()) {
    elements.push_back(is_unsigned(tensor.type()) ? Wide{static_cast<std::uint64_t>(word)} : Wide{word});
  }
  return elements;
}

TEST_CASE("integer operations wrap and never trap") {
  for (const Type type :
       {Type::i64, Type::i32, Type::i16, Type::i8, Type::u64, Type::u32, Type::u16, Type::u8}) {
    const int bits = 8 * static_cast<int>(size_of(type));
    const auto half = static_cast<std::int64_t>(~std::uint64_t{0} << (bits - 1));
    const std::vector<std::int64_t> list{0, 1, -1, 2, -2, 3, -7, 100, bits - 1, bits, half, half + 1, ~half};
    const Tensor words(Type::i64, {std::ssize(list)});
    std::ranges::copy(list, words.elements<std::int64_t>().begin());
    const std::vector<Wide> edges = wide_elements(words.to(type));
    for (const Op op : elementwise_ops()) {
      if (!integer_result(op, 1, 1, bits)) continue;
      const std::vector<Wide> results = wide_elements(apply(op, words.to(type)));
      for (std::size_t i = 0; i < results.size(); ++i) {
        const Wide expected = *integer_result(op, edges[i / edges.size()], edges[i % edges.size()], bits);
        INFO(to_string(op), " on ", to_string(type), ": ", list[i / list.size()], ", ",
             list[i % list.size()]);
        CHECK((static_cast<std::uint64_t>(results[i] ^ expected) << (64 - bits)) == 0);
      }
    }
  }
}

TEST_CASE("float operations are within an ulp or two, and agree on NaN and the infinities") {
  const std::vector<double> list{0,    -0.0, 0.1, 0.5, 1,      -1,       1.5,       2.5,
                                 -2.5, 3,    -7,  448, 0x1p-9, HUGE_VAL, -HUGE_VAL, NAN};
  const Tensor wide(Type::f64, {std::ssize(list)});
  std::ranges::copy(list, wide.elements<double>().begin());
  const std::map<Type, double> ulps{{Type::f64, 0x1p-51},
                                    {Type::f32, 0x1p-22},
                                    {Type::f16, 0x1p-10},
                                    {Type::bf16, 0x1p-7},
                                    {Type::fp8, 0x1p-3}};
  for (const auto& [type, ulp] : ulps) {
    const std::vector<double> edges = numbers(wide.to(type));
    for (const Op op : elementwise_ops()) {
      if (!float_result(op, 1, 1)) continue;
      const std::vector<double> results = numbers(apply(op, wide.to(type)));
      for (std::size_t i = 0; i < results.size(); ++i) {
        const double a = edges[i / edges.size()];
        const double b = edges[i % edges.size()];
        const double expected = rounded_to(type, static_cast<double>(*float_result(op, a, b)));
        INFO(to_string(op), " on ", to_string(type), ": ", a, ", ", b, " gave ", results[i], ", not ",
             expected);
        const bool is_close =
            std::isfinite(expected) && std::abs(results[i] - expected) <= ulp * std::abs(expected);
        CHECK((results[i] == expected || is_close || (std::isnan(results[i]) && std::isnan(expected))));
      }
    }
  }
}

TEST_CASE("exp, erf and tanh are within two units in the last place over all of f32") {
  constexpr std::uint32_t stride = 4099;
  const Tensor x(Type::f32, {(std::int64_t{1} << 32) / stride});
  for (std::uint32_t bits = 0; float& element : x.elements<float>())
    element = std::bit_cast<float>(bits += stride);
  for (const Op op : {Op::exp, Op::erf, Op::tanh}) {
    Builder builder;
    const ValueId input = builder.input(Type::f32, {x.size()});
    const ValueId y =
        builder.formula({x.size()}, [&](const Subscripts& i) { return unary(op, builder.at(input, i)); });
    const Tensor results = evaluate(builder.finish({y}), std::vector{x})[0];
    double worst = 0;
    for (std::size_t i = 0; const double a : x.elements<float>()) {
      const double exact = op == Op::exp ? std::exp(a) : op == Op::erf ? std::erf(a) : std::tanh(a);
      const float result = results.elements<float>()[i++];
      if (result == static_cast<float>(exact) || (std::isnan(result) && std::isnan(exact))) continue;
      const double units = std::abs(result - exact) / std::ldexp(1.0, std::max(std::ilogb(exact) - 23, -149));
      if (!(units <= worst)) worst = std::isnan(units) ? HUGE_VAL : units;
    }
    CHECK_MESSAGE(worst <= 2, to_string(op));
  }
}

TEST_CASE("boolean operations") {
  const Tensor both(Type::boolean, {2});
  both.elements<bool>()[1] = true;
  const std::map<Op, std::vector<double>> tables{
      {Op::logical_not, {1, 1, 0, 0}}, {Op::bit_and, {0, 0, 0, 1}}, {Op::bit_or, {0, 1, 1, 1}},
      {Op::bit_xor, {0, 1, 1, 0}},     {Op::minimum, {0, 0, 0, 1}}, {Op::maximum, {0, 1, 1, 1}},
      {Op::equal, {1, 0, 0, 1}},       {Op::less, {0, 1, 0, 0}},    {Op::add, {0, 1, 1, 1}}};
  for (const auto& [op, table] : tables) CHECK_MESSAGE(numbers(apply(op, both)) == table, to_string(op));
}

}  // namespace
}  // namespace netrun::ir::test
