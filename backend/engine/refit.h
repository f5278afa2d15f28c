#pragma once

#include <vector>

#include "ir/graph.h"

namespace netrun::backend {

/// The named weights of a graph as the front end made it.
Tensors weights_of(ir::Graph graph);

/// With copies of them, which no later change to their files can reach.
ir::Graph with_own_weights(ir::Graph graph);

struct Refitted {
  ir::Graph graph;
  /// Of weights that had to be rounded to the graph's types.
  std::vector<Diagnostic> warnings;
};

/// Replaces the weights that `weights` name. An unknown name, another shape, and a change that the graph
/// cannot follow are `Error`s.
Refitted refit(const ir::Graph& graph, const Tensors& weights);

}  // namespace netrun::backend
