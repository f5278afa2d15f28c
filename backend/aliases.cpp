#include "backend/aliases.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "ir/slices.h"

namespace netrun::backend {
namespace {

/// The input whose buffer the node would copy byte for byte, if that is all it does.
std::optional<ir::ValueId> copied_input(const ir::Graph& graph, const ir::Node& node) {
  const auto* formula = node.as<ir::Formula>();
  if (formula == nullptr || formula->body->op != ir::Op::read) return std::nullopt;
  const auto subscripts = ir::static_subscripts(formula->body);
  if (!subscripts) return std::nullopt;

  const ir::ValueId input = node.inputs[formula->body->operand];
  const ir::Value& from = graph.values[input];
  const ir::Value& to = graph.values[node.outputs.front()];
  const std::vector<ir::Extent> indices(formula->indices.begin(), formula->indices.end());
  const bool same = from.type == to.type && ir::volume(from.shape) == ir::volume(to.shape) &&
                    ir::volume(to.shape) != ir::Extent(0) &&
                    ir::storage_size(from.layout, from.shape) == ir::storage_size(to.layout, to.shape) &&
                    ir::element_offset(from.layout, from.shape, *subscripts) ==
                        ir::element_offset(to.layout, to.shape, indices);
  return same ? std::optional(input) : std::nullopt;
}

/// Follows the layouts that `place_concatenations` gave. Returns which values it has settled.
std::vector<bool> add_slices(const ir::Graph& graph, Aliases& aliases) {
  std::vector<bool> is_settled(graph.values.size());
  const auto is_slice = [&](ir::ValueId value) { return ir::is_slice(graph.values[value].layout); };
  const auto put = [&](ir::ValueId value, ir::ValueId within, std::int64_t channel) {
    aliases.owners[value] = aliases.owners[within];
    aliases.offsets[value] = aliases.offsets[within] + channel * size_of(graph.values[value].type);
    is_settled[value] = true;
  };
  for (const ir::Node& node : graph.nodes) {
    if (!ir::is_concatenation(node) || is_slice(node.outputs[0]) || !is_slice(node.inputs[0])) continue;
    is_settled[node.outputs[0]] = aliases.is_view[node.outputs[0]] = true;
    for (std::int64_t channel = 0; const ir::ValueId part : node.inputs) {
      put(part, node.outputs[0], channel);
      channel += graph.values[part].shape[1].value();
    }
  }
  // Any other slice is a narrower concatenation of those parts, or a run of their channels.
  for (const ir::Node& node : graph.nodes) {
    if (node.outputs.empty() || is_settled[node.outputs[0]] || !is_slice(node.outputs[0])) continue;
    const std::vector<ir::ChannelRun> runs = ir::channel_runs(graph, node);
    if ((runs.size() != 1 && !ir::is_concatenation(node)) || !is_settled[node.inputs[0]]) continue;
    put(node.outputs[0], node.inputs[0], runs.empty() ? 0 : runs[0].first);
    aliases.is_view[node.outputs[0]] = true;
  }
  return is_settled;
}

}  // namespace

Aliases find_aliases(const ir::Graph& graph) {
  const std::size_t count = graph.values.size();
  Aliases aliases{std::vector<ir::ValueId>(count), std::vector<std::size_t>(count), std::vector<bool>(count)};
  std::iota(aliases.owners.begin(), aliases.owners.end(), 0);
  // Constants lie nowhere, and a concatenation has to stay in the arena.
  std::vector<bool> is_settled = add_slices(graph, aliases);
  std::vector<bool> has_port(count);
  for (const ir::Port& port : graph.inputs) has_port[port.value] = true;
  for (const ir::Port& port : graph.outputs) has_port[port.value] = true;

  for (const ir::Node& node : graph.nodes) {
    if (node.as<ir::Constant>() != nullptr) is_settled[node.outputs.front()] = true;
    const auto input = copied_input(graph, node);
    if (!input || is_settled[*input] || is_settled[node.outputs.front()]) continue;
    const ir::ValueId output = node.outputs.front();
    const ir::ValueId owner = aliases.owners[*input];
    if (has_port[owner] && has_port[output]) continue;
    aliases.owners[output] = owner;
    aliases.is_view[output] = true;
    if (has_port[output]) has_port[owner] = true;
  }
  return aliases;
}

bool holds_port(const std::vector<ir::Port>& ports, const std::vector<ir::ValueId>& owners,
                ir::ValueId owner) {
  return std::ranges::any_of(ports, [&](const ir::Port& port) { return owners[port.value] == owner; });
}

}  // namespace netrun::backend
