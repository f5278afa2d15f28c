#pragma once

#include "ir/graph.h"

namespace netrun::ir {

/// Whether `evaluate` can run the graph: each plugin in it has a body, or a class that runs on the CPU.
/// If not, this says which has neither.
std::optional<std::string> why_not_evaluable(const Graph& graph);

/// Runs a plugin that has no body by its class's `run_cpu`, on row-major tensors.
std::vector<Tensor> evaluate_plugin(const Graph& graph, const Node& node, std::span<const Tensor> operands);

}  // namespace netrun::ir
