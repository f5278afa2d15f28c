#pragma once

#include <set>

#include "ir/graph.h"

namespace netrun::onnx {

/// The dimension's range, less the sizes at either end for which one of the checks is sure to fail.
ir::Interval narrowed_range(const ir::Symbol& dimension, std::span<const ir::Check> checks);

/// The dimensions that are 1 in `sizes`, and that a check would have equal to an extent that is not.
std::set<ir::Symbol> unmatched_ones(const ir::Substitution& sizes, std::span<const ir::Check> checks);

}  // namespace netrun::onnx
