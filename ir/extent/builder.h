#pragma once

#include <vector>

#include "ir/extent.h"

// The polynomial arithmetic under `Extent`, for the files that implement it.

namespace netrun::ir {

/// Sums and products that treat every factor as opaque.
struct ExtentBuilder {
  /// Sorts and merges `terms`, whose factors are already sorted.
  static Extent make(std::int64_t offset, std::vector<Term> terms);
  static Extent of(Term term) { return make(0, {std::move(term)}); }
  static Extent of(Factor factor) { return of(Term{.factors = {std::move(factor)}}); }
  static Extent add(const Extent& a, const Extent& b);
  static Extent multiply(const Extent& a, const Extent& b);
  static Extent subtract(const Extent& a, const Extent& b) { return add(a, multiply(b, -1)); }
};

/// `term` divided by `divisor`, if it has all its factors and a multiple of its coefficient.
std::optional<Term> exact_quotient(const Term& term, const Term& divisor);

/// Rounds toward minus infinity.
std::int64_t floor_quotient(std::int64_t a, std::int64_t b);

/// Whether it is negative with all dimensions at one end of their ranges, and all indices at one end of
/// theirs.
bool is_negative_at_a_corner(const Extent& extent);

/// Joins the quotients and remainders in a sum that together spell a simpler one.
Extent join_divisions(const Extent& sum);

}  // namespace netrun::ir
