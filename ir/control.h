#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

// Questions about nodes that hold graphs.

namespace netrun::ir {

/// What the run says of a loop that has reached `limits::rounds`.
std::string endless_loop_message();

bool is_branch_or_loop(const Node& node);
/// Whether the node is a branch, a loop or a stage.
bool is_control(const Node& node);

/// Whether any node passes the test, in bodies and the definitions of calls too.
bool holds_node(const Graph& graph, const std::function<bool(const Node&)>& test);
/// Whether the graph has a branch, a loop, a stage or a `Measure`, at any depth.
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

inline bool is_measured(const Graph& graph, const Shape& shape) {
  return uses_any(shape, measured_symbols(graph));
}

}  // namespace netrun::ir
