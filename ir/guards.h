#pragma once

#include <vector>

#include "ir/expr.h"

// What the condition of a select tells about the indices on each of its sides.

namespace netrun::ir {

/// Extents that are known not to be negative.
using Facts = std::vector<Extent>;

/// `facts`, and what follows from `condition` having the value `holds`.
Facts assume(Facts facts, const Expr& condition, bool holds);

bool provably_in_range(const Extent& subscript, const Extent& extent, const Facts& facts);

/// Removes each `checked_index` that cannot fail, given `facts` and the selects on the way to it.
Expr drop_proven_checks(const Expr& root, const Facts& facts);

}  // namespace netrun::ir
