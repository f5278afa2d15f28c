#include <numeric>

#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

std::optional<ValueId> copied_value(const Graph& graph, const Node& node) {
  const auto* formula = node.as<Formula>();
  if (formula == nullptr || !reads_in_place(formula->body, formula->indices)) return std::nullopt;
  const ValueId source = node.inputs[formula->body->operand];
  const Value& from = graph.values[source];
  const Value& to = graph.values[node.outputs[0]];
  return from.shape == to.shape && from.layout == to.layout ? std::optional(source) : std::nullopt;
}

}  // namespace

Graph remove_copies(const Graph& graph) {
  Graph result = graph;
  const Uses uses(graph);
  std::vector<ValueId> originals(graph.values.size());
  std::iota(originals.begin(), originals.end(), 0);
  for (Node& node : result.nodes) {
    for (ValueId& input : node.inputs) input = originals[input];
    const auto source = copied_value(result, node);
    if (!source) continue;
    originals[node.outputs[0]] = *source;
    if (uses.producer(*source) >= 0) merge_origin(result.nodes[uses.producer(*source)], node);
    Value& original = result.values[*source];
    const Value& copy = result.values[node.outputs[0]];
    if (original.name.empty()) original.name = copy.name;
    if (!original.range) original.range = copy.range;
  }
  for (Port& port : result.outputs) port.value = originals[port.value];
  return remove_dead_nodes(result);
}

}  // namespace netrun::ir
