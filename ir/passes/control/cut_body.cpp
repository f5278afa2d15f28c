#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/passes/control_flow.h"

namespace netrun::ir {
namespace {

/// The values that a graph's outputs and effects need, and that none of its nodes defines.
std::vector<ValueId> missing_values(const Graph& graph) {
  std::set<ValueId> missing;
  for (const Port& port : graph.outputs) missing.insert(port.value);
  for (std::size_t position = graph.nodes.size(); position-- > 0;) {
    const Node& node = graph.nodes[position];
    std::size_t defined = 0;
    for (const ValueId id : node.outputs) defined += missing.erase(id);
    if (defined > 0 || has_effect(node)) missing.insert(node.inputs.begin(), node.inputs.end());
  }
  return {missing.begin(), missing.end()};
}

}  // namespace

Graph cut_body(const Graph& graph, const std::vector<bool>& chosen, std::vector<ValueId>& inputs,
               const std::vector<ValueId>& outputs) {
  const std::vector<bool> constant = constant_values(graph);
  Graph body{.values = graph.values};
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    const Node& node = graph.nodes[position];
    const bool is_given = std::ranges::count(inputs, node.outputs.front()) > 0;
    if (chosen[position] || (constant[node.outputs.front()] && !is_given)) body.nodes.push_back(node);
  }
  for (const ValueId id : outputs) body.outputs.push_back({.value = id});
  for (const ValueId id : missing_values(body)) {
    if (std::ranges::count(inputs, id) == 0) inputs.push_back(id);
  }
  for (const ValueId id : inputs)
    body.inputs.push_back({.name = fmt::format("input{}", body.inputs.size()), .value = id});
  return remove_dead_nodes(body);
}

}  // namespace netrun::ir
