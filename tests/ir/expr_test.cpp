#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "ir/analysis.h"
#include "ir/evaluator.h"
#include "ir/printer.h"
#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

const Expr zero = literal(0, Type::f32);

Expr element(const Extent& subscript, const Extent& extent) {
  return read(0, Type::f32, {extent}, {integer(subscript)});
}
bool is_checked(const Expr& expr) { return has_op(expr, Op::checked_index); }

/// An expression in the index `i`, and its value for each `i` by plain arithmetic.
struct Tabulated {
  Expr expr;
  std::vector<std::int64_t> values;
};

std::int64_t apply_plainly(Op op, std::int64_t a, std::int64_t b) {
  const auto wrapping_a = static_cast<std::uint64_t>(a);
  const auto wrapping_b = static_cast<std::uint64_t>(b);
  if (op == Op::add) return static_cast<std::int64_t>(wrapping_a + wrapping_b);
  if (op == Op::subtract) return static_cast<std::int64_t>(wrapping_a - wrapping_b);
  if (op == Op::multiply) return static_cast<std::int64_t>(wrapping_a * wrapping_b);
  if (op == Op::minimum || op == Op::maximum) return (a < b) == (op == Op::minimum) ? a : b;
  if (op == Op::less || op == Op::less_equal) return a < b || (a == b && op == Op::less_equal) ? 1 : 0;
  if (op == Op::equal || op == Op::not_equal) return (a == b) == (op == Op::equal) ? 1 : 0;
  if (b == 0) return 0;
  if (b == -1) return op == Op::floor_divide ? static_cast<std::int64_t>(-wrapping_a) : 0;
  const bool adjust = a % b != 0 && (a < 0) != (b < 0);
  return op == Op::floor_divide ? a / b - (adjust ? 1 : 0) : a % b + (adjust ? b : 0);
}

Tabulated draw(Random& random, const Extent& i, std::int64_t count, int depth) {
  Tabulated result;
  if (depth == 0) {
    const std::vector<std::int64_t> numbers{-2,
                                            0,
                                            1,
                                            3,
                                            4,
                                            6364136223846793005,
                                            std::numeric_limits<std::int64_t>::min(),
                                            std::numeric_limits<std::int64_t>::max()};
    const bool is_index = random.below(2) == 0;
    const std::int64_t number = numbers[random.below(numbers.size())];
    for (std::int64_t at = 0; at < count; ++at) result.values.push_back(is_index ? at : number);
    result.expr = integer(is_index ? i : number);
    return result;
  }
  const std::vector<Op> ops{Op::add,          Op::subtract, Op::multiply, Op::floor_divide,
                            Op::floor_modulo, Op::minimum,  Op::maximum,  Op::less,
                            Op::less_equal,   Op::equal,    Op::not_equal};
  const Op op = ops[random.below(ops.size())];
  const Tabulated a = draw(random, i, count, depth - 1);
  const Tabulated b = draw(random, i, count, random.below(depth));
  for (std::int64_t at = 0; at < count; ++at)
    result.values.push_back(apply_plainly(op, a.values[at], b.values[at]));
  result.expr = convert(binary(op, a.expr, b.expr), Type::i64);
  return result;
}

TEST_CASE("the builders keep the values of integer expressions, wrapping included") {
  for (int seed = 0; seed < 3000; ++seed) {
    Builder b(seed);
    Tabulated drawn;
    const ValueId y = b.formula({9}, [&](const Subscripts& i) {
      drawn = draw(b.random, i[0], 9, 1 + seed % 4);
      return drawn.expr;
    });
    CAPTURE(seed);
    CAPTURE(to_string(drawn.expr));
    const Tensor result = evaluate(b.finish({y}), {})[0];
    REQUIRE(std::equal(drawn.values.begin(), drawn.values.end(), result.elements<std::int64_t>().begin()));
  }
}

TEST_CASE("a guard removes the checks that it proves, however it is spelt") {
  const Extent n = Symbol::dimension("n", {2, 100});
  const Extent i = Symbol::index("i", n + 2);
  const Expr x = element(i - 1, n);
  const Expr low = less(0, i);
  const Expr high = less(i, n + 1);
  const Expr outside = binary(Op::bit_or, less(i, 1), less(n, i));
  REQUIRE(is_checked(x));
  CHECK_FALSE(is_checked(select(inside(i - 1, n), x, zero)));
  CHECK_FALSE(is_checked(select(binary(Op::bit_and, low, high), x, zero)));
  CHECK_FALSE(is_checked(select(low, select(high, x, zero), zero)));
  CHECK_FALSE(is_checked(select(outside, zero, x)));
  CHECK_FALSE(is_checked(select(unary(Op::logical_not, outside), x, zero)));
  CHECK_FALSE(is_checked(select(select(less(i, 1), literal(1, Type::boolean), less(n, i)), zero, x)));
  CHECK_FALSE(is_checked(select(binary(Op::equal, integer(i), integer(0)), zero, select(high, x, zero))));
  CHECK_FALSE(is_checked(select(less(i, 2), element(i, 2), element(i - 2, n))));
  // A transposed convolution.
  CHECK_FALSE(is_checked(select(inside(i - 3, 2 * n - 2), element(floor_div(i - 3, 2), n - 1), zero)));

  CHECK(is_checked(select(low, x, zero)));
  CHECK(is_checked(select(inside(i - 1, n + 1), x, zero)));
  CHECK(is_checked(select(inside(i - 1, n), zero, x)));
  CHECK(is_checked(select(binary(Op::bit_or, low, high), x, zero)));
  CHECK(is_checked(add(select(inside(i - 1, n), x, zero), x)));
}

TEST_CASE("a check stays exactly when a random guard lets a bad subscript through") {
  for (int seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    const std::int64_t count = random.between(1, 9);
    const std::int64_t extent = random.between(1, 9);
    const std::int64_t step = random.between(-2, 2);
    const std::int64_t start = random.between(-3, 6);
    const std::int64_t first = random.between(-1, 4);
    const std::int64_t length = random.between(1, 6);
    bool reaches = false;
    bool escapes = false;
    for (std::int64_t i = std::max<std::int64_t>(first, 0); i < std::min(count, first + length); ++i) {
      reaches = true;
      escapes = escapes || start + step * i < 0 || start + step * i >= extent;
    }
    const Extent i = Symbol::index("i", count);
    CAPTURE(seed);
    if (reaches)
      REQUIRE(is_checked(select(inside(i - first, length), element(start + step * i, extent), zero)) ==
              escapes);
  }
}

TEST_CASE("floats are simplified only in ways that hold for NaN, infinities and signed zeros") {
  const Expr x = element(0, 1);
  CHECK(multiply(x, literal(1, Type::f32)) == x);
  CHECK(multiply(x, zero)->op == Op::multiply);
  CHECK(add(x, zero)->op == Op::add);
  CHECK(binary(Op::subtract, x, literal(-0.0, Type::f32))->op == Op::subtract);
  CHECK(binary(Op::subtract, x, x)->op == Op::subtract);
  CHECK(binary(Op::equal, x, x)->op == Op::equal);
  CHECK(select(binary(Op::less, x, zero), zero, literal(-0.0, Type::f32))->op == Op::select);
  const Expr nan = literal(std::nan(""), Type::f32);
  CHECK(binary(Op::equal, nan, nan)->number == 0);
  CHECK_THROWS_AS(add(x, integer(1)), std::logic_error);
}

TEST_CASE("convert may keep bits, and cast may not") {
  const Expr x = element(0, 1);
  CHECK(convert(convert(x, Type::f16), Type::f32) == x);
  CHECK(to_string(convert(cast(x, Type::f16), Type::f32)) == "convert(cast(in0[0], f16), f32)");
  CHECK(to_string(cast(convert(x, Type::f16), Type::f16)) == "cast(in0[0], f16)");
  CHECK(cast(read(0, Type::f16, {}), Type::f16)->op == Op::cast);
  CHECK(convert(convert(x, Type::i32), Type::f32) != x);
  CHECK(convert(convert(read(0, Type::f64, {}), Type::f32), Type::f64)->op == Op::convert);
  CHECK(cast(literal(2049, Type::f32), Type::f16)->number == 2048);
  CHECK(convert(literal(2049, Type::f32), Type::f16)->number == 2049);
  CHECK(cast(integer(300), Type::u8)->number == 44);
  CHECK(cast(literal(300, Type::f32), Type::u8)->number == 255);
}

TEST_CASE("substitution reaches the extents of reductions and captures nothing") {
  const Symbol n = Symbol::dimension("n", {0, 9});
  const Symbol i = Symbol::index("i", 9);
  const Symbol k = Symbol::index("k", n);
  const Expr outer = read(1, Type::f32, Subscripts{i});
  const Expr row =
      add(outer, reduce(Op::reduce_max, {k}, multiply(outer, read(0, Type::f32, Subscripts{i, k}))));
  CHECK(to_string(substitute(row, {{n, 4}})) ==
        "t0 + reduce_max(t0 * in0[i, k] for k < 4) where t0 = in1[i]");
  CHECK(to_string(substitute(row, {{n, 1}, {i, 2}})) == "t0 + (t0 * in0[2, 0]) where t0 = in1[2]");
  CHECK(to_string(substitute(row, {{n, 0}})) == "in1[i] + f32(-inf)");

  const Expr at_k = substitute(row, {{i, k}});
  CHECK(free_symbols(at_k) == std::set{n, k});
  CHECK(at_k->arguments[0] == at_k->arguments[1]->arguments[0]->arguments[0]);
  CHECK(same(substitute(row, {{k, 3}}), row));
  CHECK_FALSE(same(at_k, row));

  const Symbol j = Symbol::index("j", Extent(k) + 1);
  const Expr triangle = reduce(Op::reduce_sum, {k}, reduce(Op::reduce_sum, {j}, integer(j)));
  Builder b;
  const ValueId total = b.formula({}, [&](const Subscripts&) { return substitute(triangle, {{n, 4}}); });
  CHECK(numbers(evaluate(b.finish({total}), {})[0]) == std::vector<double>{0 + 1 + 3 + 6});
}

TEST_CASE("shared nodes are handled once") {
  const Symbol i = Symbol::index("i", 100);
  Expr x = element(Extent(i) + 1, 100);
  for (int level = 1; level < 80; ++level) x = select(less(level, i), multiply(x, x), x);
  const Expr moved = substitute(x, {{i, Symbol::index("j", 100)}});
  CHECK(same(x, substitute(x, {{i, i}})));
  CHECK_FALSE(same(x, moved));
  CHECK(to_string(moved).size() < 10000);
}

}  // namespace
}  // namespace netrun::ir::test
