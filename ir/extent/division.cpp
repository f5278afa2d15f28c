// Quotients and remainders of extents: how they simplify, and how they join up again in a sum.

#include <netrun/error.h>

#include <algorithm>
#include <iterator>
#include <limits>
#include <numeric>

#include "ir/extent/builder.h"

namespace netrun::ir {
namespace {

using Build = ExtentBuilder;
using Kind = Factor::Kind;

/// The dividend is `quotient * divisor + remainder`.
struct Division {
  Extent quotient;
  Extent remainder;
};

Division divide(const Extent& x, const Extent& divisor);

/// Divisors are never 0, so one that is not negative is positive.
bool is_positive(const Extent& divisor) { return divisor.bounds().min >= 0; }

/// Higher degrees come later, and multiplying by a common factor keeps the order.
bool graded_less(const Term& a, const Term& b) {
  return a.factors.size() != b.factors.size() ? a.factors.size() < b.factors.size() : a < b;
}

std::optional<Term> as_monomial(const Extent& x) {
  if (x.constant()) return Term{.coefficient = x.offset()};
  if (x.offset() == 0 && x.terms().size() == 1) return x.terms()[0];
  return std::nullopt;
}

/// The factor `f` if `x` is `f + offset` and `f` is of this kind with a positive divisor.
const Factor* lone_factor(const Extent& x, Kind kind) {
  if (x.terms().size() != 1) return nullptr;
  const Term& term = x.terms()[0];
  if (term.coefficient != 1 || term.factors.size() != 1) return nullptr;
  const Factor& factor = term.factors[0];
  return factor.kind == kind && is_positive(factor.right) ? &factor : nullptr;
}

/// Takes out the multiples of `divisor` by long division. The remainder may have any size.
Division split(const Extent& x, const Extent& divisor) {
  Division result{0, x};
  if (const auto constant = divisor.constant()) {
    result.quotient = floor_quotient(x.offset(), *constant);
    const std::int64_t rest = x.offset() % *constant;
    result.remainder = Build::make(rest < 0 ? rest + *constant : rest, {x.terms().begin(), x.terms().end()});
  }
  const auto terms = divisor.terms();
  const Term leading = terms.empty() ? Term{.coefficient = divisor.offset()}
                                     : *std::max_element(terms.begin(), terms.end(), graded_less);
  for (std::size_t i = 0; i < result.remainder.terms().size();) {
    if (const auto part = exact_quotient(result.remainder.terms()[i++], leading)) {
      result.quotient = Build::add(result.quotient, Build::of(*part));
      result.remainder = Build::subtract(result.remainder, Build::of(*part) * divisor);
      i = 0;
    }
  }
  return result;
}

/// The division by a positive `divisor`, if ranges leave the quotient only one value.
std::optional<Division> divide_by_ranges(const Extent& x, const Extent& divisor) {
  const auto with_quotient = [&](const Extent& quotient) {
    return Division{quotient, x - quotient * divisor};
  };
  if (const auto constant = divisor.constant()) {
    const Interval range = x.bounds();
    const bool saturated = range.min == std::numeric_limits<std::int64_t>::min() ||
                           range.max == std::numeric_limits<std::int64_t>::max();
    const std::int64_t quotient = floor_quotient(range.min, *constant);
    if (saturated || quotient != floor_quotient(range.max, *constant)) return std::nullopt;
    return with_quotient(quotient);
  }
  if (x == 0 || (provably_nonnegative(x) && provably_less(x, divisor))) return with_quotient(0);
  if (provably_less(x, 0) && provably_nonnegative(x + divisor)) return with_quotient(-1);
  return std::nullopt;
}

Term common_factor(const Term& a, const Term& b) {
  // The remainder keeps std::gcd away from the one coefficient that has no absolute value.
  Term common{.coefficient = std::gcd(a.coefficient, b.coefficient % a.coefficient)};
  std::set_intersection(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                        std::back_inserter(common.factors));
  return common;
}

/// With 0 <= b < g: (g a + b) // (g k) is a // k, and the remainder is g (a % k) + b.
std::optional<Division> divide_in_two_steps(const Extent& x, const Term& divisor) {
  if (divisor.coefficient < 0) return std::nullopt;
  std::vector<Term> terms(x.terms().begin(), x.terms().end());
  const auto weight = [](const Term& term) {
    return std::pair(term.factors.size(),
                     term.coefficient < 0 ? -(term.coefficient + 1) : term.coefficient - 1);
  };
  std::stable_sort(terms.begin(), terms.end(),
                   [&](const Term& a, const Term& b) { return weight(a) > weight(b); });
  Term common = divisor;
  for (const Term& term : terms) {
    common = common_factor(common, term);
    const Extent step = Build::of(common);
    if (step == 1) break;
    if (common == divisor || !is_positive(step)) continue;
    const Division coarse = split(x, step);
    if (const auto fine = divide_by_ranges(coarse.remainder, step)) {
      const Division rest =
          divide(coarse.quotient + fine->quotient, split(Build::of(divisor), step).quotient);
      return Division{rest.quotient, rest.remainder * step + fine->remainder};
    }
  }
  return std::nullopt;
}

Division unsimplified(const Extent& x, const Extent& divisor) {
  return {Build::of(Factor{.kind = Kind::floor_div, .left = x, .right = divisor}),
          Build::of(Factor{.kind = Kind::floor_mod, .left = x, .right = divisor})};
}

/// Looks through a dividend that is itself a quotient or a remainder.
Division divide_nested(const Extent& x, const Extent& divisor) {
  if (const Factor* inner = lone_factor(x, Kind::floor_mod); inner != nullptr && x.offset() == 0) {
    // (y % (m k)) // k is (y // k) % m, and the remainder is y % k.
    if (const Division ratio = split(inner->right, divisor); ratio.remainder == 0) {
      const Division whole = divide(inner->left, divisor);
      return {floor_mod(whole.quotient, ratio.quotient), whole.remainder};
    }
  }
  Division result = unsimplified(x, divisor);
  if (const Factor* inner = lone_factor(x, Kind::floor_div)) {
    // (y // a + c) // k is (y + c a) // (a k).
    result.quotient = floor_div(inner->left + x.offset() * inner->right, inner->right * divisor);
  }
  return result;
}

Division divide(const Extent& x, const Extent& divisor) {
  if (divisor == 0) throw Error("division by zero");
  if (divisor == 1) return {x, 0};
  if (const Interval range = divisor.bounds(); range.min < 0 && range.max <= 0) {
    const Division negated = divide(-x, -divisor);
    return {negated.quotient, -negated.remainder};
  }
  Division whole = split(x, divisor);
  if (whole.remainder.constant() && (divisor.constant() || whole.remainder == 0)) return whole;
  if (!is_positive(divisor)) return unsimplified(x, divisor);

  std::optional<Division> rest = divide_by_ranges(whole.remainder, divisor);
  if (!rest) {
    const auto monomial = as_monomial(divisor);
    // Long division by a sum leaves a longer expression than it found, unless it settles the matter.
    if (!monomial) return divide_nested(x, divisor);
    rest = divide_in_two_steps(whole.remainder, *monomial);
  }
  if (!rest) rest = divide_nested(whole.remainder, divisor);
  return {whole.quotient + rest->quotient, rest->remainder};
}

bool has_terms_of(const Extent& sum, const Extent& part) {
  return !part.constant() &&
         std::includes(sum.terms().begin(), sum.terms().end(), part.terms().begin(), part.terms().end());
}

bool is_division(const Factor& factor) {
  return factor.kind == Kind::floor_div || factor.kind == Kind::floor_mod;
}

/// Joins `low`, a term of `sum` that is a multiple of `remainder`, with the terms that hold the higher
/// digits.
std::optional<Extent> join_with_quotient(const Extent& sum, const Term& low, const Factor& remainder) {
  const Extent& x = remainder.left;
  const Extent& divisor = remainder.right;
  const auto replace = [&](const Extent& high, const Extent& joined) -> std::optional<Extent> {
    const Extent scale = split(Build::of(low), Build::of(remainder)).quotient;
    const Extent scaled_high = scale * divisor * high;
    if (!has_terms_of(sum, scaled_high)) return std::nullopt;
    return Build::add(Build::subtract(sum, Build::add(Build::of(low), scaled_high)), scale * joined);
  };
  for (const Term& other : sum.terms()) {
    if (&other == &low) continue;
    if (divisor.constant() && Extent(floor_quotient(other.coefficient, low.coefficient)) != divisor) continue;
    for (const Factor& factor : other.factors) {
      if (!is_division(factor)) continue;
      // k (x // k) + x % k is x.
      const Extent quotient = floor_div(x, divisor);
      if (auto joined = replace(quotient, x)) return joined;
      // k ((x // k) % m) + x % k is x % (k m).
      if (factor.kind != Kind::floor_mod || !is_positive(divisor) || !is_positive(factor.right)) continue;
      const Extent digit = Build::of(factor);
      if (floor_mod(quotient, factor.right) != digit) continue;
      if (auto joined = replace(digit, floor_mod(x, divisor * factor.right))) return joined;
    }
  }
  return std::nullopt;
}

}  // namespace

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  if (b == -1) return (-Extent(a)).value();
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::optional<Term> exact_quotient(const Term& term, const Term& divisor) {
  const auto& ours = term.factors;
  const auto& theirs = divisor.factors;
  if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0) return std::nullopt;
  if (!std::includes(ours.begin(), ours.end(), theirs.begin(), theirs.end())) return std::nullopt;
  Term quotient{.coefficient = floor_quotient(term.coefficient, divisor.coefficient)};
  std::set_difference(ours.begin(), ours.end(), theirs.begin(), theirs.end(),
                      std::back_inserter(quotient.factors));
  return quotient;
}

Extent join_divisions(const Extent& sum) {
  for (const Term& term : sum.terms()) {
    for (const Factor& factor : term.factors) {
      if (factor.kind != Kind::floor_mod) continue;
      if (const auto joined = join_with_quotient(sum, term, factor)) return join_divisions(*joined);
    }
  }
  return sum;
}

Extent floor_div(const Extent& a, const Extent& b) { return divide(a, b).quotient; }
Extent floor_mod(const Extent& a, const Extent& b) { return divide(a, b).remainder; }

Extent ceil_div(const Extent& a, const Extent& b) {
  if (const Division exact = divide(a, b); exact.remainder == 0) return exact.quotient;
  return is_positive(b) ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

}  // namespace netrun::ir
