#pragma once

#include <set>

#include "ir/extent.h"

namespace netrun::ir {

/// An extent that uses none of `symbols`, and that `extent` does not exceed whatever their values are.
Extent upper_bound(const Extent& extent, const std::set<Symbol>& symbols);

}  // namespace netrun::ir
