#include <algorithm>

#include "ir/control.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Port& port : graph.outputs) needed[port.value] = true;
  std::vector<bool> live(graph.nodes.size());
  for (std::size_t position = graph.nodes.size(); position-- > 0;) {
    const Node& node = graph.nodes[position];
    live[position] =
        std::any_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) { return needed[id]; }) ||
        has_effect(node);
    if (!live[position]) continue;
    for (const ValueId input : node.inputs) needed[input] = true;
  }
  return live;
}

}  // namespace

Graph remove_dead_nodes(const Graph& graph) {
  Graph result{.inputs = graph.inputs,
               .outputs = graph.outputs,
               .dimensions = graph.dimensions,
               .checks = graph.checks};
  std::vector<ValueId> new_ids(graph.values.size(), -1);
  const auto renumber = [&](ValueId& id) {
    if (new_ids[id] < 0) new_ids[id] = result.add_value(graph.values[id]);
    id = new_ids[id];
  };
  for (Port& port : result.inputs) renumber(port.value);
  const std::vector<bool> live = live_nodes(graph);
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    if (!live[position]) continue;
    Node& node = result.nodes.emplace_back(graph.nodes[position]);
    for (ValueId& id : node.inputs) renumber(id);
    for (ValueId& id : node.outputs) renumber(id);
  }
  for (Port& port : result.outputs) renumber(port.value);
  return result;
}

}  // namespace netrun::ir
