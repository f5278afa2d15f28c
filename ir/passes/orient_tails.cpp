#include <algorithm>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/quantization.h"

namespace netrun::ir {
namespace {

/// Whether a product gives `value`, directly or through its tail, and one node reads it.
bool ends_product(const Graph& graph, const Uses& uses, ValueId value) {
  const auto is_result = [&](ValueId id) {
    return uses.producer(id) >= 0 && uses.consumers(id).size() == 1 && !uses.is_output(id);
  };
  if (!is_result(value)) return false;
  const Node& node = graph.nodes[uses.producer(value)];
  return is_product(node) || std::ranges::any_of(node.inputs, [&](ValueId input) {
           return is_result(input) && is_product(graph.nodes[uses.producer(input)]) &&
                  reads_only_in_place(graph, node, input);
         });
}

/// The formula's indices in the order in which `read` takes them, if it takes a whole value with each once.
std::optional<std::vector<Symbol>> order_of(const Graph& graph, const Formula& formula, const Expr& read) {
  const auto subscripts = static_subscripts(read);
  const Shape& shape = graph.values[read->operand].shape;
  if (!subscripts || shape.size() != formula.indices.size()) return std::nullopt;
  std::vector<Symbol> left = formula.indices;
  std::vector<Symbol> order;
  for (const Extent& subscript : *subscripts) {
    const auto index = std::ranges::find_if(left, [&](const Symbol& candidate) {
      return candidate.extent() == shape[order.size()] &&
             (subscript == candidate || (candidate.extent() == 1 && subscript == 0));
    });
    if (index == left.end()) return std::nullopt;
    order.push_back(*index);
    left.erase(index);
  }
  return order;
}

/// The order in which the formula would be the tail of the only product that it reads.
std::optional<std::vector<Symbol>> order_of_product(const Graph& graph, const Uses& uses,
                                                    const Formula& formula) {
  if (is_view(formula.body) || has_reduction(formula.body)) return std::nullopt;
  std::vector<Expr> reads = reads_of(formula.body);
  std::erase_if(reads, [&](const Expr& read) { return !ends_product(graph, uses, read->operand); });
  return reads.size() == 1 ? order_of(graph, formula, reads[0]) : std::nullopt;
}

}  // namespace

Graph orient_tails(const Graph& graph) {
  Graph result = graph;
  const Uses uses(graph);
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    const Node& node = graph.nodes[position];
    if (node.as<Formula>() == nullptr) continue;
    const Formula formula = open_formula(node);
    const auto order = order_of_product(graph, uses, formula);
    if (!order || *order == formula.indices) continue;
    const ValueId turned = add_formula(result, formula_over(*order, formula.body), node);
    merge_origin(result.nodes.back(), node);
    result.values[turned].range = graph.values[node.outputs[0]].range;
    close_formula(result.nodes[position], {formula.indices, read_at(turned, formula.body->type, *order)});
  }
  return tidied(std::move(result), graph);
}

}  // namespace netrun::ir
