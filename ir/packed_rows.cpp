#include "ir/packed_rows.h"

#include <algorithm>

#include "ir/analysis.h"

namespace netrun::ir {
namespace {

/// Whether each element of a formula's result lies where the one that it reads of `operand` does.
bool keeps_places(const Graph& graph, const Node& node, int operand) {
  const Formula& formula = *node.as<Formula>();
  const Value& from = graph.values[node.inputs[operand]];
  const Value& to = graph.values[node.outputs[0]];
  const std::vector<Extent> indices(formula.indices.begin(), formula.indices.end());
  const Extent place = element_offset(to.layout, to.shape, indices);
  const auto is_at_place = [&](const Expr& read) {
    const auto subscripts = static_subscripts(read);
    return subscripts && element_offset(from.layout, from.shape, *subscripts) == place;
  };
  return storage_size(from.layout, from.shape) == storage_size(to.layout, to.shape) &&
         std::ranges::all_of(reads_of(formula.body, operand), is_at_place);
}

/// The same where only the padding of the rows may differ.
bool keeps_rows(const Graph& graph, const Node& node, int operand) {
  const Formula& formula = *node.as<Formula>();
  const Value& from = graph.values[node.inputs[operand]];
  const Value& to = graph.values[node.outputs[0]];
  const auto is_in_place = [&](const Expr& read) { return reads_in_place(read, formula.indices); };
  return from.shape == to.shape && from.layout.order == to.layout.order && to.layout.vector_axis < 0 &&
         std::ranges::all_of(reads_of(formula.body, operand), is_in_place);
}

}  // namespace

std::optional<LiveRows> as_live_rows(const Node& node) {
  if (!is_call_of(node, "live_rows")) return std::nullopt;
  return LiveRows{.input = node.inputs[0], .starts = node.inputs[1], .output = node.outputs[0]};
}

std::optional<PackedAttention> as_packed_attention(const Graph& graph, const Node& node) {
  if (!is_call_of(node, "packed_attention")) return std::nullopt;
  Node plain = node;
  std::get<Call>(plain.operation).layer = "attention";
  plain.inputs.pop_back();
  return PackedAttention{.attention = as_attention(graph, plain).value(), .starts = node.inputs.back()};
}

std::optional<DeadRows> dead_rows_of(const Graph& graph, ValueId value) {
  const auto defines = [&](const Node& node) { return std::ranges::count(node.outputs, value) > 0; };
  const auto node = std::ranges::find_if(graph.nodes, defines);
  if (node == graph.nodes.end()) return std::nullopt;
  const Shape& shape = graph.values[value].shape;
  if (const auto live = as_live_rows(*node)) return DeadRows{live->starts, shape[0] * shape[1]};
  if (const auto packed = as_packed_attention(graph, *node))
    return DeadRows{packed->starts, shape[0] * shape[2]};
  if (const auto statistics = as_row_statistics(*node)) return dead_rows_of(graph, statistics->input);
  for (int operand = 0; node->as<Formula>() != nullptr && operand < std::ssize(node->inputs); ++operand) {
    const std::optional<DeadRows> dead = dead_rows_of(graph, node->inputs[operand]);
    if (dead && (keeps_rows(graph, *node, operand) || keeps_places(graph, *node, operand))) return dead;
  }
  return std::nullopt;
}

}  // namespace netrun::ir
