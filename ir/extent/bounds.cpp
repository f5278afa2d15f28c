// What ranges say about extents: their intervals, and proofs of inequalities.

#include <netrun/error.h>

#include <algorithm>
#include <limits>

#include "ir/extent/builder.h"

namespace netrun::ir {
namespace {

using Build = ExtentBuilder;
using Kind = Factor::Kind;

// As a lower and an upper bound, these two stand for no bound at all.
constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();

std::int64_t saturating_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? lowest : highest;
  return sum;
}

std::int64_t saturating_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  const bool overflows = __builtin_mul_overflow(a, b, &product);
  if (overflows || product == -highest) return (a < 0) != (b < 0) ? lowest : highest;
  return product;
}

Interval add(Interval a, Interval b) {
  return {a.min == lowest || b.min == lowest ? lowest : saturating_add(a.min, b.min),
          a.max == highest || b.max == highest ? highest : saturating_add(a.max, b.max)};
}

Interval multiply(Interval a, Interval b) {
  const auto [min, max] = std::minmax({saturating_multiply(a.min, b.min), saturating_multiply(a.min, b.max),
                                       saturating_multiply(a.max, b.min), saturating_multiply(a.max, b.max)});
  return {min, max};
}

Interval quotient_bounds(Interval x, Interval divisor) {
  if (divisor.min < 0) return multiply(x, {-1, 1});
  const std::int64_t least = std::max<std::int64_t>(divisor.min, 1);
  const std::int64_t most = std::max(divisor.max, least);
  const auto by_most = [&](std::int64_t value) {
    if (most == highest) return std::int64_t{value < 0 ? -1 : 0};
    return floor_quotient(value, most);
  };
  Interval result{x.min < 0 ? floor_quotient(x.min, least) : by_most(x.min),
                  x.max < 0 ? by_most(x.max) : floor_quotient(x.max, least)};
  if (x.min == lowest) result.min = lowest;
  if (x.max == highest) result.max = highest;
  return result;
}

Interval remainder_bounds(Interval x, Interval divisor) {
  const std::int64_t max = std::max<std::int64_t>(add(divisor, {-1, -1}).max, 0);
  if (divisor.min < 0) return {add(divisor, {1, 1}).min, max};
  return {0, x.min >= 0 ? std::min(x.max, max) : max};
}

Interval bounds(const Factor& factor) {
  if (factor.symbol) return factor.symbol->range();
  const Interval left = factor.left.bounds();
  const Interval right = factor.right.bounds();
  if (factor.kind == Kind::floor_div) return quotient_bounds(left, right);
  if (factor.kind == Kind::floor_mod) return remainder_bounds(left, right);
  if (factor.kind == Kind::minimum) return {std::min(left.min, right.min), std::min(left.max, right.max)};
  return {std::max(left.min, right.min), std::max(left.max, right.max)};
}

/// An extent seen as `slope * factor + rest`.
struct Line {
  Factor factor;
  Extent slope;
  Extent rest;

  Extent at(const Extent& value) const { return Build::add(slope * value, rest); }
};

/// Singles out the last factor: an operation before the symbols in it, an index before those in its extent.
Line around_last_factor(const Extent& extent) {
  Line line{.factor = extent.terms()[0].factors.back(), .rest = extent.offset()};
  for (const Term& term : extent.terms()) line.factor = std::max(line.factor, term.factors.back());
  for (const Term& term : extent.terms()) {
    const auto part = exact_quotient(term, {.factors = {line.factor}});
    Extent& side = part ? line.slope : line.rest;
    side = Build::add(side, Build::of(part.value_or(term)));
  }
  return line;
}

/// Proves that a goal is not negative by replacing one factor after another with its worst case.
class Prover {
 public:
  bool prove(const Extent& goal, std::span<const Extent> facts) {
    if (goal.bounds().min >= 0) return true;
    if (goal.constant() || --steps_left_ < 0) return false;
    for (const Extent& fact : facts) {
      if (Build::subtract(goal, fact).bounds().min >= 0) return true;
    }
    return by_a_fact(goal, facts) || by_worst_case(around_last_factor(goal), facts);
  }

 private:
  /// Cancels a term of the goal against the same term of a fact.
  bool by_a_fact(const Extent& goal, std::span<const Extent> facts) {
    for (const Extent& fact : facts) {
      for (const Term& known : fact.terms()) {
        const auto wanted = std::find_if(goal.terms().begin(), goal.terms().end(), [&](const Term& term) {
          return term.factors == known.factors && (term.coefficient < 0) == (known.coefficient < 0);
        });
        if (wanted == goal.terms().end()) continue;
        const Extent sign = known.coefficient < 0 ? -1 : 1;
        std::vector<Extent> others(facts.begin(), facts.end());
        std::erase(others, fact);
        const Extent scale = sign * known.coefficient;
        if (prove_scaled(Build::subtract(goal * scale, fact * sign * wanted->coefficient), scale, others))
          return true;
        break;
      }
    }
    return false;
  }

  /// `scaled` is at most `scale` times the goal, and an integer above -1 is not negative.
  bool prove_scaled(const Extent& scaled, const Extent& scale, std::span<const Extent> facts) {
    return prove(Build::add(scaled, scale - 1), facts);
  }

  bool by_worst_case(const Line& line, std::span<const Extent> facts) {
    const bool rising = prove(line.slope, {});
    if (!rising && !prove(-line.slope, {})) return false;
    if (by_symbolic_bound(line, rising, facts)) return true;
    const Interval range = bounds(line.factor);
    const std::int64_t worst = rising ? range.min : range.max;
    return worst != lowest && worst != highest && prove(line.at(worst), facts);
  }

  bool by_symbolic_bound(const Line& line, bool rising, std::span<const Extent> facts) {
    const auto& [kind, symbol, left, right] = line.factor;
    const auto holds_at = [&](const Extent& value) { return prove(line.at(value), facts); };
    if (symbol)
      return !rising && symbol->is_index() && !symbol->extent().constant() && holds_at(symbol->extent() - 1);
    if (kind == Kind::minimum || kind == Kind::maximum) {
      const bool either = rising == (kind == Kind::maximum);
      return either ? holds_at(left) || holds_at(right) : holds_at(left) && holds_at(right);
    }
    if (right.bounds().min < 0) return false;
    if (kind == Kind::floor_mod)
      return !rising && (holds_at(right - 1) || (left.bounds().min >= 0 && holds_at(left)));
    // k (x // k) lies between x - k + 1 and x.
    const Extent worst = rising ? Build::subtract(left, right - 1) : left;
    return prove_scaled(Build::add(line.slope * worst, line.rest * right), right, facts);
  }

  /// The search branches, so a goal that is false could otherwise take exponential time.
  int steps_left_ = 200;
};

Extent extremum(Kind kind, const Extent& a, const Extent& b) {
  const bool least = kind == Kind::minimum;
  const Interval first = a.bounds();
  const Interval second = b.bounds();
  if (a.constant() && b.constant()) return (first.min < second.min) == least ? a : b;
  if (first.max != highest && second.min != lowest && first.max <= second.min) return least ? a : b;
  if (second.max != highest && first.min != lowest && second.max <= first.min) return least ? b : a;
  if (provably_nonnegative(b - a)) return least ? a : b;
  if (provably_nonnegative(a - b)) return least ? b : a;
  return Build::of(Factor{.kind = kind, .left = std::max(a, b), .right = std::min(a, b)});
}

}  // namespace

Interval Extent::bounds() const {
  Interval sum{offset_, offset_};
  for (const Term& term : terms()) {
    Interval product{term.coefficient, term.coefficient};
    for (const Factor& factor : term.factors) product = multiply(product, ir::bounds(factor));
    sum = add(sum, product);
  }
  return sum;
}

bool provably_nonnegative(const Extent& extent, std::span<const Extent> facts) {
  try {
    // A search is slowest where it fails, and a counterexample is quick to try.
    if (facts.empty() && extent.uses_dimensions() && is_negative_at_a_corner(extent)) return false;
    return Prover().prove(extent, facts);
  } catch (const Error&) {
    return false;  // A step of the proof overflowed, which says nothing about the extent.
  }
}

bool provably_less(const Extent& a, const Extent& b) {
  if (a.constant() && b.constant()) return a.offset() < b.offset();
  try {
    return provably_nonnegative(b - a - 1);
  } catch (const Error&) {
    return a.bounds().max < b.bounds().min;  // The difference overflowed.
  }
}

bool may_equal(const Extent& a, const Extent& b) { return a == b || !(a - b).constant(); }

Extent minimum(const Extent& a, const Extent& b) { return extremum(Kind::minimum, a, b); }
Extent maximum(const Extent& a, const Extent& b) { return extremum(Kind::maximum, a, b); }

}  // namespace netrun::ir
