#include "ir/control.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

/// The arguments of `node` are already wide, so only a leaf or a change of type can still be narrow.
Expr widened(const Expr& node) {
  const Type wide = compute_type(node->type);
  if (wide == node->type) return node;
  if (node->op == Op::read)
    return rebuild({.op = Op::read, .type = wide, .operand = node->operand}, node->arguments);
  return convert(node, wide);
}

}  // namespace

Graph widen_floats(const Graph& graph) {
  Graph result = graph;
  result.nodes.clear();
  for (Value& value : result.values) value.type = compute_type(value.type);
  for (Node node : graph.nodes) {
    if (auto* formula = std::get_if<Formula>(&node.operation)) {
      formula->body = rewrite(formula->body, widened);
    } else if (node.as<Constant>() == nullptr) {
      for (auto* inner : graph_slots(node)) *inner = std::make_shared<const Graph>(widen_floats(**inner));
    } else if (const Value& value = graph.values[node.outputs[0]]; value.type != compute_type(value.type)) {
      const ValueId narrow = result.add_node(node, value);
      close_formula(node, conversion_of(result, narrow, compute_type(value.type)));
    }
    result.nodes.push_back(std::move(node));
  }
  return remove_dead_nodes(result);
}

}  // namespace netrun::ir
