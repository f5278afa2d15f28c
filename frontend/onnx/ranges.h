#pragma once

#include <set>

#include "ir/graph.h"

namespace netrun::onnx {

/// The dimension's range, less the sizes at either end for which one of the checks is sure to fail.
ir::Interval narrowed_range(const ir::Symbol& dimension, std::span<const ir::Check> checks);

/// The dimensions that are 1 in `sizes`, and that a check would have equal to an extent that is not.
std::set<ir::Symbol> unmatched_ones(const ir::Substitution& sizes, std::span<const ir::Check> checks);

/// Sizes at which the checks hold, for those dimensions that are not `given` and cannot stay at their
/// minimum. They are raised together, as an image's sides would be. Nothing if no small size will do.
ir::Substitution least_valid_sizes(const ir::Substitution& given, std::span<const ir::Symbol> dimensions,
                                   std::span<const ir::Check> checks);

}  // namespace netrun::onnx
