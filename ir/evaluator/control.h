#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace netrun::ir {

/// Runs a primitive, a branch, a loop or a stage of `graph`.
std::vector<Tensor> evaluate_special(const Graph& graph, const Node& node, std::span<const Tensor> operands);

}  // namespace netrun::ir
