
#include "ir/analysis.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

/// An open formula for a value in another shape with the same last axis.
Formula with_rows(const Graph& graph, ValueId value, Shape shape) {
  const Value& source = graph.values[value];
  shape.back() = source.shape.back();
  const std::vector<Symbol> at = make_indices(shape);
  const Extent row = ravel(Shape(at.begin(), at.end() - 1), {shape.begin(), shape.end() - 1});
  Shape subscripts = unravel(row, {source.shape.begin(), source.shape.end() - 1});
  subscripts.emplace_back(at.back());
  return {at, read(value, source.type, subscripts)};
}

bool splits_rows(const Graph& graph, const Node& node, ValueId matrix) {
  const Shape& flat = graph.values[matrix].shape;
  const Shape& shape = graph.values[node.outputs[0]].shape;
  if (shape.size() <= flat.size() || shape.back() != flat.back() || volume(shape) != volume(flat))
    return false;
  const Formula found = open_formula(node);
  return same(found.body,
              element_at(with_rows(graph, matrix, shape), Shape(found.indices.begin(), found.indices.end())));
}

/// The positions of the elementwise formulas that follow a matrix, and last of the reshape that splits its
/// rows. Empty if there is none.
std::vector<int> way_to_reshape(const Graph& graph, const Uses& uses, ValueId matrix) {
  std::vector<int> way;
  while (!uses.is_output(matrix) && uses.consumers(matrix).size() == 1) {
    const Node& reader = graph.nodes[way.emplace_back(uses.consumers(matrix)[0])];
    if (reader.as<Formula>() == nullptr) break;
    if (splits_rows(graph, reader, matrix)) return way;
    if (!reads_only_in_place(graph, reader, matrix) || has_op(reader.as<Formula>()->body, Op::checked_index))
      break;
    matrix = reader.outputs[0];
  }
  return {};
}

/// Makes the reshape compute all of the way to it, from `product` in place of `matrix`.
void move_tail(Graph& graph, const std::vector<int>& way, ValueId matrix, ValueId product) {
  Node& reshape = graph.nodes[way.back()];
  Formula tail = open_formula(reshape);
  for (std::size_t nth = way.size() - 1; nth-- > 0;) {
    const Node& part = graph.nodes[way[nth]];
    tail.body = rewrite_reads(tail.body, [&](const Expr& read) {
      return read->operand == part.outputs[0] ? element_at(open_formula(part), *static_subscripts(read))
                                              : read;
    });
    merge_origin(reshape, part);
  }
  tail.body = rewrite_reads(tail.body, [&](const Expr& read) {
    return read->operand == matrix ? read_at(product, read->type, tail.indices) : read;
  });
  close_formula(reshape, tail);
}

}  // namespace

Graph unflatten_rows(const Graph& graph) {
  Graph result = graph;
  const Uses uses(graph);
  const std::vector<bool> constant = constant_values(graph);
  for (const Node& node : graph.nodes) {
    const std::optional<Projection> projection = as_projection(graph, constant, node);
    if (!projection || graph.values[projection->output].shape.size() != 2) continue;
    const std::vector<int> way = way_to_reshape(graph, uses, projection->output);
    if (way.empty()) continue;
    const Shape& shape = graph.values[graph.nodes[way.back()].outputs[0]].shape;
    const ValueId input = add_formula(result, with_rows(graph, projection->input, shape), node);
    const ValueId product = add_matmul(result, input, add_formula(result, projection->kernel, node), node);
    move_tail(result, way, projection->output, product);
  }
  if (result.nodes.size() == graph.nodes.size()) return graph;
  sort_nodes(result);
  return remove_dead_nodes(result);
}

}  // namespace netrun::ir
