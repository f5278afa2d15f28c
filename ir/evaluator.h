#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace netrun::ir {

/// Runs a graph whose extents are constant on all cores, ignoring layouts. Tensors pair up with its ports.
/// An index out of range throws an `Error` at the node's location.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace netrun::ir
