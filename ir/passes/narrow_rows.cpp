// A value of which only one position on some axis is read becomes a broadcast of that position alone. That is
// wrong everywhere else, where nothing looks, and fusion then dissolves the broadcast.

#include <algorithm>
#include <map>
#include <utility>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

/// The one position that is read on each of these axes.
using Positions = std::map<std::size_t, std::int64_t>;

Shape narrowed(Shape shape, const Positions& positions) {
  for (const auto& [axis, position] : positions) shape[axis] = 1;
  return shape;
}

/// An open formula at `positions` alone.
Formula slice_of(const Formula& whole, const Shape& shape, const Positions& positions) {
  const std::vector<Symbol> indices = make_indices(narrowed(shape, positions));
  std::vector<Extent> subscripts(indices.begin(), indices.end());
  for (const auto& [axis, position] : positions) subscripts[axis] = position;
  return {indices, element_at(whole, subscripts)};
}

ValueId add_slice(Graph& graph, ValueId value, const Positions& positions, const Node& origin) {
  const Value whole = graph.values[value];
  return add_formula(graph, slice_of(conversion_of(graph, value, whole.type), whole.shape, positions),
                     origin);
}

/// Makes `node` define its output as a broadcast of `slice`.
void spread(const Graph& graph, Node& node, ValueId slice, const Positions& positions) {
  const Value& whole = graph.values[node.outputs[0]];
  const std::vector<Symbol> indices = make_indices(whole.shape);
  std::vector<Extent> subscripts(indices.begin(), indices.end());
  for (const auto& [axis, position] : positions) subscripts[axis] = 0;
  close_formula(node, {indices, read(slice, whole.type, subscripts)});
}

/// Whether the call would compute these rows from the same rows of its first input, wherever they lay.
bool works_by_rows(const Graph& graph, const Node& call, const Positions& positions) {
  if (const std::optional<Attention> attention = as_attention(graph, call)) {
    constexpr std::size_t query_axis = 2;
    const Shape mask = attention->mask ? graph.values[*attention->mask].shape : Shape{};
    const bool masks_by_query = attention->causal || (mask.size() > 1 && mask[mask.size() - 2] != 1);
    return positions.size() == 1 && positions.contains(query_axis) && !masks_by_query;
  }
  const std::optional<Matmul> matmul = as_matmul(graph, call);
  return matmul ? graph.values[matmul->b].shape.size() == 2 : as_layer_norm(graph, call).has_value();
}

std::shared_ptr<const Graph> narrowed_definition(Graph definition, const Positions& positions) {
  ValueId& input = definition.inputs[0].value;
  Node broadcast{.outputs = {input}};
  input = definition.add_value(
      {.type = definition.values[input].type, .shape = narrowed(definition.values[input].shape, positions)});
  spread(definition, broadcast, input, positions);
  definition.nodes.insert(definition.nodes.begin(), std::move(broadcast));
  definition.outputs[0].value = add_slice(definition, definition.outputs[0].value, positions, {});
  return std::make_shared<const Graph>(fuse_formulas(narrow_rows(definition)));
}

class Narrower {
 public:
  explicit Narrower(const Graph& graph) : graph_(graph), constant_(constant_values(graph)) {}

  Graph run() && {
    for (const Port& port : graph_.outputs) need(port.value, {});
    for (std::size_t position = graph_.nodes.size(); position-- > 0;) {
      const std::size_t end = graph_.nodes.size();
      narrow(position);
      note_reads(graph_.nodes[position]);
      for (std::size_t added = end; added < graph_.nodes.size(); ++added) note_reads(graph_.nodes[added]);
    }
    sort_nodes(graph_);
    return remove_dead_nodes(graph_);
  }

 private:
  /// Keeps what all readers agree on.
  void need(ValueId value, const Positions& positions) {
    Positions& agreed = needs_.try_emplace(value, positions).first->second;
    std::erase_if(agreed, [&](const auto& entry) { return std::ranges::count(positions, entry) == 0; });
  }

  void note_reads(const Node& node) {
    const auto* formula = node.as<Formula>();
    if (formula == nullptr) {
      for (const ValueId input : node.inputs) need(input, {});
      return;
    }
    for (const Expr& read : reads_of(formula->body)) {
      const ValueId value = node.inputs[read->operand];
      Positions positions;
      for (std::size_t axis = 0; axis + 1 < read->arguments.size(); ++axis) {
        const Expr& subscript = read->arguments[axis];
        const std::int64_t position =
            subscript->op == Op::integer ? subscript->extent.constant().value_or(-1) : -1;
        const Extent& extent = graph_.values[value].shape[axis];
        if (extent != 1 && position >= 0 && provably_less(position, extent)) positions[axis] = position;
      }
      need(value, positions);
    }
  }

  void narrow(std::size_t position) {
    Node node = graph_.nodes[position];
    const auto found = node.outputs.size() == 1 ? needs_.find(node.outputs[0]) : needs_.end();
    if (found == needs_.end() || found->second.empty() || constant_[node.outputs[0]]) return;
    const Positions& positions = found->second;
    Value part = graph_.values[node.outputs[0]];
    const Shape shape = std::exchange(part.shape, narrowed(part.shape, positions));
    part.layout = {};
    if (node.as<Formula>() != nullptr) {
      close_formula(node, slice_of(open_formula(node), shape, positions));
    } else if (works_by_rows(graph_, node, positions)) {
      Call& call = std::get<Call>(node.operation);
      call.definition = narrowed_definition(*call.definition, positions);
      node.inputs[0] = add_slice(graph_, node.inputs[0], positions, {.locations = node.locations});
    } else {
      return;
    }
    node.outputs.clear();
    const ValueId slice = graph_.add_node(std::move(node), std::move(part));
    spread(graph_, graph_.nodes[position], slice, positions);
  }

  Graph graph_;
  std::vector<bool> constant_;
  /// For each value that has a reader so far.
  std::map<ValueId, Positions> needs_;
};

}  // namespace

Graph narrow_rows(const Graph& graph) { return Narrower(graph).run(); }

}  // namespace netrun::ir
