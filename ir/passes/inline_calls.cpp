#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/plugin/call.h"

namespace netrun::ir {
namespace {

/// Appends a node of a definition, as a part of the call that it came from.
void append_part(Graph& result, Node part, const Node& call) {
  Node origin{.locations = call.locations, .name = call.name, .metadata = call.metadata};
  merge_origin(origin, part);
  part.locations = std::move(origin.locations);
  part.name = std::move(origin.name);
  part.metadata = std::move(origin.metadata);
  part.allows_tf32 = part.allows_tf32 || call.allows_tf32;
  result.nodes.push_back(std::move(part));
}

void append_definition(Graph& result, const Graph& definition, const Node& call) {
  std::vector<ValueId> ids(definition.values.size(), -1);
  for (std::size_t i = 0; i < call.inputs.size(); ++i) ids[definition.inputs[i].value] = call.inputs[i];
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (ValueId& id = ids[definition.outputs[i].value]; id < 0) id = call.outputs[i];
  }
  for (Node part : definition.nodes) {
    for (ValueId& input : part.inputs) input = ids[input];
    for (ValueId& output : part.outputs) {
      if (ids[output] < 0) ids[output] = result.add_value(definition.values[output]);
      output = ids[output];
    }
    append_part(result, std::move(part), call);
  }
  // An output that is an input or another output has no node of its own yet.
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const ValueId source = ids[definition.outputs[i].value];
    if (source == call.outputs[i]) continue;
    Node copy{.outputs = {call.outputs[i]}};
    close_formula(copy, conversion_of(result, source, result.values[source].type));
    append_part(result, std::move(copy), call);
  }
}

}  // namespace

Graph inline_calls(const Graph& graph, const KeepCall& keep) {
  Graph result = graph;
  result.nodes.clear();
  for (const Node& node : graph.nodes) {
    const auto* call = node.as<Call>();
    if (call == nullptr || is_opaque(node) || (keep && keep(graph, node))) {
      result.nodes.push_back(node);
    } else {
      append_definition(result, inline_calls(*call->definition, keep), node);
    }
  }
  return remove_dead_nodes(result);
}

}  // namespace netrun::ir
