#include "backend/aliases.h"

#include <numeric>
#include <optional>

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

}  // namespace

std::vector<ir::ValueId> find_owners(const ir::Graph& graph) {
  std::vector<ir::ValueId> owners(graph.values.size());
  std::iota(owners.begin(), owners.end(), 0);
  std::vector<bool> is_constant(graph.values.size());
  std::vector<bool> holds_port(graph.values.size());
  for (const ir::Port& port : graph.inputs) holds_port[port.value] = true;
  for (const ir::Port& port : graph.outputs) holds_port[port.value] = true;

  for (const ir::Node& node : graph.nodes) {
    if (node.as<ir::Constant>() != nullptr) is_constant[node.outputs.front()] = true;
    const auto input = copied_input(graph, node);
    if (!input || is_constant[*input]) continue;
    const ir::ValueId output = node.outputs.front();
    const ir::ValueId owner = owners[*input];
    if (holds_port[owner] && holds_port[output]) continue;
    owners[output] = owner;
    if (holds_port[output]) holds_port[owner] = true;
  }
  return owners;
}

}  // namespace netrun::backend
