#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

// Questions about nodes that hold graphs, and cutting such a graph out of another.

namespace netrun::ir {

/// No loop runs longer. It bounds what a loop takes to record, and ends one that never would.
inline constexpr std::int64_t max_rounds = 100'000;

/// What the run says of a loop that has reached `max_rounds`.
std::string endless_loop_message();

/// Whether the node is a branch, a loop or a stage.
bool is_control(const Node& node);

/// Whether the graph has such a node or a `Measure`, in the definitions of calls too.
bool has_control_flow(const Graph& graph);

/// Whether a device may compute the node in one step with others.
bool is_fusable(const Node& node);

/// What the node is called in the names of steps; empty for a constant or a formula.
std::string operation_name(const Node& node);

/// A call's definition, or the bodies of a branch, a loop or a stage.
std::vector<std::shared_ptr<const Graph>> graphs_in(const Node& node);
/// The same, to be replaced.
std::vector<std::shared_ptr<const Graph>*> graph_slots(Node& node);

/// Whether the node must run even if nothing reads its outputs, as an assertion must.
bool has_effect(const Node& node);

/// The symbols of the `Measure`s in a graph, at any depth.
std::set<Symbol> measured_symbols(const Graph& graph);

bool uses_any(const Shape& shape, const std::set<Symbol>& symbols);
inline bool is_measured(const Graph& graph, const Shape& shape) {
  return uses_any(shape, measured_symbols(graph));
}

/// The graph of the nodes that `chosen` marks, with `outputs`. It has its own copy of the nodes that make the
/// constants it needs. Whatever else it reads, and `inputs` lacks, is added to them; they become its ports.
Graph cut_body(const Graph& graph, const std::vector<bool>& chosen, std::vector<ValueId>& inputs,
               const std::vector<ValueId>& outputs);

}  // namespace netrun::ir
