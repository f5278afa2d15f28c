#pragma once

#include "ir/graph.h"

namespace netrun::ir {

/// Runs a plugin that has no body by its class's `run_cpu`, on row-major tensors.
std::vector<Tensor> evaluate_plugin(const Graph& graph, const Node& node, std::span<const Tensor> operands);

}  // namespace netrun::ir
