#include <netrun/error.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

std::int64_t floor_ratio(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(std::floor(static_cast<long double>(a) / b));
}

/// An extent, and its value at each of some points by plain arithmetic.
struct Sampled {
  Extent extent;
  std::vector<std::int64_t> values;
};

class Sampler {
 public:
  explicit Sampler(int seed) : random_(seed) {
    const Symbol n = Symbol::dimension("n", {1, random_.between(1, 9)});
    const Symbol m = Symbol::dimension("m", {random_.between(-4, 2), 6});
    symbols_ = {n,
                m,
                Symbol::index("i", n),
                Symbol::index("j", 4),
                Symbol::index("k", 8),
                Symbol::index("p", 6 * Extent(n))};
    points.resize(24);
    for (Substitution& point : points) {
      for (const Symbol& symbol : symbols_) {
        const Interval range =
            symbol.is_index() ? Interval{0, symbol.extent().substitute(point).value() - 1} : symbol.range();
        const int kind = random_.below(3);
        point[symbol] =
            kind == 0 ? random_.between(range.min, range.max) : (kind == 1 ? range.min : range.max);
      }
    }
  }

  Sampled draw(int depth) {
    if (depth == 0) return leaf();
    const Sampled a = draw(depth - 1);
    const Sampled b = draw(random_.below(2) == 0 ? 0 : random_.below(depth));
    const bool has_zero = std::find(b.values.begin(), b.values.end(), 0) != b.values.end();
    const int op = random_.below(has_zero ? 6 : 12);
    Sampled result{combine(op, a.extent, b.extent)};
    for (std::size_t i = 0; i < points.size(); ++i)
      result.values.push_back(combine(op, a.values[i], b.values[i]));
    return result;
  }

  std::vector<Substitution> points;

 private:
  Sampled leaf() {
    const std::vector<std::int64_t> numbers{-3, 1, 2, 2, 3, 4, 4, 6, 8, 12, 16};
    const Extent extent = random_.below(2) == 0 ? Extent(numbers[random_.below(numbers.size())])
                                                : symbols_[random_.below(symbols_.size())];
    Sampled result{extent};
    for (const Substitution& point : points) result.values.push_back(extent.substitute(point).value());
    return result;
  }

  static Extent combine(int op, const Extent& a, const Extent& b) {
    if (op < 3) return op == 0 ? a - b : a + b;
    if (op < 5) return a * b;
    if (op == 5) return minimum(a, b) + 2 * maximum(a, b);
    if (op == 6) return ceil_div(a, b);
    if (op == 7) return floor_mod(floor_div(a, b), 3) * b + floor_mod(a, b);
    return op < 10 ? floor_div(a, b) : floor_mod(a, b);
  }

  static std::int64_t combine(int op, std::int64_t a, std::int64_t b) {
    const auto modulo = [](std::int64_t x, std::int64_t y) { return x - y * floor_ratio(x, y); };
    if (op < 3) return op == 0 ? a - b : a + b;
    if (op < 5) return a * b;
    if (op == 5) return std::min(a, b) + 2 * std::max(a, b);
    if (op == 6) return -floor_ratio(-a, b);
    if (op == 7) return modulo(floor_ratio(a, b), 3) * b + modulo(a, b);
    return op < 10 ? floor_ratio(a, b) : modulo(a, b);
  }

  Random random_;
  std::vector<Symbol> symbols_;
};

/// The value of an extent's own terms, with no help from the simplifier.
std::int64_t interpret(const Extent& extent, const Substitution& point) {
  std::int64_t sum = extent.offset();
  for (const Term& term : extent.terms()) {
    std::int64_t product = term.coefficient;
    for (const Factor& factor : term.factors) {
      const std::int64_t a = interpret(factor.left, point);
      const std::int64_t b = interpret(factor.right, point);
      if (factor.symbol) product *= point.at(*factor.symbol).value();
      if (factor.kind == Factor::Kind::floor_div) product *= floor_ratio(a, b);
      if (factor.kind == Factor::Kind::floor_mod) product *= a - b * floor_ratio(a, b);
      if (factor.kind == Factor::Kind::minimum) product *= std::min(a, b);
      if (factor.kind == Factor::Kind::maximum) product *= std::max(a, b);
    }
    sum += product;
  }
  return sum;
}

TEST_CASE("random extents keep their values, and their bounds hold them") {
  for (int seed = 0; seed < 3000; ++seed) {
    Sampler sampler(seed);
    const Sampled drawn = sampler.draw(1 + seed % 5);
    CAPTURE(seed);
    CAPTURE(drawn.extent);
    for (std::size_t i = 0; i < drawn.values.size(); ++i) {
      REQUIRE(interpret(drawn.extent, sampler.points[i]) == drawn.values[i]);
      REQUIRE(drawn.extent.substitute(sampler.points[i]) == drawn.values[i]);
    }
    REQUIRE(drawn.extent.bounds().min <= *std::min_element(drawn.values.begin(), drawn.values.end()));
    REQUIRE(drawn.extent.bounds().max >= *std::max_element(drawn.values.begin(), drawn.values.end()));
  }
}

TEST_CASE("nothing false is proved, with or without a fact") {
  int proofs = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    Sampler sampler(seed);
    const Sampled goal = sampler.draw(1 + seed % 3);
    const Sampled fact = sampler.draw(1 + seed % 2);
    std::optional<std::int64_t> least;
    for (std::size_t i = 0; i < goal.values.size(); ++i) {
      if (fact.values[i] >= 0) least = std::min(least.value_or(goal.values[i]), goal.values[i]);
    }
    if (!least) continue;
    CAPTURE(goal.extent);
    CAPTURE(fact.extent);
    REQUIRE_FALSE(provably_nonnegative(goal.extent - *least - 1, {{fact.extent}}));
    REQUIRE_FALSE(provably_less(*least, goal.extent));
    proofs += provably_nonnegative(goal.extent - *least, {{fact.extent}}) ? 1 : 0;
  }
  CHECK(proofs > 1000);
}

TEST_CASE("lanes come out of quotients and remainders") {
  const Extent a = Symbol::index("a", 1000);
  const Extent b = Symbol::index("b", 8);
  CHECK(floor_div(8 * a + b, 8) == a);
  CHECK(floor_mod(8 * a + b, 8) == b);
  CHECK(floor_div(8 * a + b, 64) == floor_div(a, 8));
  CHECK(floor_mod(8 * a + b, 64) == 8 * floor_mod(a, 8) + b);
  CHECK(floor_mod(8 * a + b, 56) == 8 * floor_mod(a, 7) + b);
  CHECK(floor_div(floor_div(a, 3), 5) == floor_div(a, 15));
  CHECK(floor_mod(floor_mod(a, 12), 4) == floor_mod(a, 4));
  CHECK(floor_div(floor_mod(a, 12), 4) == floor_mod(floor_div(a, 4), 3));
  CHECK((8 * a + 16).divisible_by(8));
  CHECK_FALSE((8 * a + b).divisible_by(8));
}

TEST_CASE("quotients and remainders join up again") {
  const Extent x = Symbol::index("x", 1000);
  const Extent n = Symbol::dimension("n", {1, 50});
  CHECK(floor_div(x, 7) * 7 + floor_mod(x, 7) == x);
  CHECK(floor_div(x, 7) * 21 * n + 3 * n * floor_mod(x, 7) + 1 == 3 * n * x + 1);
  CHECK(floor_div(x, n + 1) * (n + 1) + floor_mod(x, n + 1) == x);
  CHECK(floor_mod(floor_div(x, 4), 3) * 4 + floor_mod(x, 4) == floor_mod(x, 12));
}

TEST_CASE("a chain of reshapes back to the first shape gives the first indices") {
  const Extent n = Symbol::dimension("n", {1, 256});
  const Extent t = Symbol::dimension("t", {1, 512});
  const std::vector<std::vector<Shape>> families{
      {{2, 3, 4, 5}, {120}, {6, 20}, {5, 4, 3, 2}, {1, 8, 1, 15}, {10, 12}, {3, 40, 1}},
      {{n, t, 384}, {n, t, 12, 32}, {n * t, 384}, {n * t * 384}, {n, 12 * t, 32}, {t, n, 2, 192}},
      {{n, t + 1, 6}, {n * (t + 1), 2, 3}, {n, 6 * t + 6}}};
  Random random(0);
  for (int round = 0; round < 300; ++round) {
    const std::vector<Shape>& shapes = families[round % families.size()];
    const Shape& first = shapes[random.below(shapes.size())];
    const std::vector<Symbol> indices = make_indices(first);
    const Subscripts start(indices.begin(), indices.end());
    Extent position = ravel(start, first);
    for (int step = 0; step < 3; ++step) {
      const Shape& next = shapes[random.below(shapes.size())];
      const Subscripts subscripts = unravel(position, next);
      CAPTURE(to_string(subscripts));
      for (std::size_t axis = 0; axis < next.size(); ++axis)
        REQUIRE(provably_less(subscripts[axis], next[axis]));
      position = ravel(subscripts, next);
    }
    REQUIRE(to_string(unravel(position, first)) == to_string(start));
  }
}

TEST_CASE("symbolic extents divide exactly and bound their indices") {
  const Extent n = Symbol::dimension("n", {1, 256});
  const Extent h = Symbol::dimension("h", {3, 1024});
  const Extent i = Symbol::index("i", n);
  CHECK(floor_div(6 * n * h, 2 * h) == 3 * n);
  CHECK(floor_div((n + 1) * (h - 2), h - 2) == n + 1);
  CHECK(floor_div(i, n) == 0);
  CHECK(floor_mod(h * n + i, n) == i);
  CHECK(provably_less(i, n));
  CHECK_FALSE(provably_less(i + 1, n));
  CHECK(provably_less(2 * Extent(Symbol::index("o", floor_div(h - 3, 2) + 1)) + Symbol::index("r", 3), h));
  CHECK(Extent(Symbol::index("unit", 1)) == 0);
  CHECK(minimum(i, n) == i);
  CHECK(maximum(h, 2) == h);
  CHECK(minimum(n, h) == minimum(h, n));
  CHECK(to_string(floor_div(h + 1, 2) * 3 - n - 1) == "3 * ((h + 1) // 2) - n - 1");
  CHECK(to_string(-floor_div(h, 2)) == "-(h // 2)");
}

TEST_CASE("overflow and division by zero are errors") {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  constexpr std::int64_t least = std::numeric_limits<std::int64_t>::min();
  const Extent n = Symbol::dimension("n", {1, most / 2});
  CHECK_THROWS_AS(Extent(most) + 1, Error);
  CHECK_THROWS_AS(n * most * 2, Error);
  CHECK_THROWS_AS(floor_div(least, -1), Error);
  CHECK_THROWS_AS(floor_mod(n, 0), Error);
  CHECK((n * n * n).bounds().max == most);
  CHECK(floor_div(n * n * n, 3).bounds().max == most);
  CHECK_FALSE(provably_less(n * n, most));
  CHECK(minimum(least, most) == least);
  CHECK(floor_mod(least, 3) == 1);
}

}  // namespace
}  // namespace netrun::ir::test
