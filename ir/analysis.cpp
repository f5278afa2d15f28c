#include "ir/analysis.h"

#include <algorithm>
#include <unordered_map>

#include "ir/control.h"
#include "ir/plugin/call.h"

namespace netrun::ir {

bool any_node(const Expr& root, const std::function<bool(const ExprNode&)>& test) {
  bool found = false;
  visit(root, [&](const Expr& node) { found = found || test(*node); });
  return found;
}

bool has_op(const Expr& root, Op op) {
  return any_node(root, [op](const ExprNode& node) { return node.op == op; });
}

bool has_reduction(const Expr& root) {
  return any_node(root, [](const ExprNode& node) { return is_reduction(node.op); });
}

std::vector<Expr> reads_of(const Expr& root) {
  std::vector<Expr> reads;
  visit(root, [&](const Expr& node) {
    if (node->op == Op::read) reads.push_back(node);
  });
  return reads;
}

std::vector<Expr> reads_of(const Expr& root, int operand) {
  std::vector<Expr> reads = reads_of(root);
  std::erase_if(reads, [&](const Expr& read) { return read->operand != operand; });
  return reads;
}

std::vector<int> operands_read(const Expr& root) {
  std::vector<int> operands;
  for (const Expr& read : reads_of(root)) {
    if (std::ranges::count(operands, read->operand) == 0) operands.push_back(read->operand);
  }
  return operands;
}

Op combining_op(Op reduction) {
  switch (reduction) {
    case Op::reduce_sum:
      return Op::add;
    case Op::reduce_prod:
      return Op::multiply;
    case Op::reduce_max:
      return Op::maximum;
    case Op::reduce_min:
      return Op::minimum;
    default:
      throw std::logic_error(std::string(to_string(reduction)) + " is not a reduction");
  }
}

Op op_of(Factor::Kind kind) {
  if (kind == Factor::Kind::floor_div) return Op::floor_divide;
  if (kind == Factor::Kind::floor_mod) return Op::floor_modulo;
  return kind == Factor::Kind::minimum ? Op::minimum : Op::maximum;
}

std::set<Symbol> free_symbols(const Expr& root) {
  std::unordered_map<const ExprNode*, std::set<Symbol>> free;
  visit(root, [&](const Expr& node) {
    std::set<Symbol> symbols = node->extent.symbols();
    for (const Expr& argument : node->arguments) {
      const std::set<Symbol>& inner = free.at(argument.get());
      symbols.insert(inner.begin(), inner.end());
    }
    // An index's extent may use the indices before it.
    for (std::size_t i = node->indices.size(); i-- > 0;) {
      symbols.erase(node->indices[i]);
      symbols.merge(node->indices[i].extent().symbols());
    }
    free.emplace(node.get(), std::move(symbols));
  });
  return free.at(root.get());
}

bool is_exact_conversion(const ExprNode& expr) {
  if (expr.op != Op::convert) return false;
  const Type from = expr.arguments[0]->type;
  return is_float(from) && is_float(expr.type) && size_of(from) < size_of(expr.type);
}

bool has_ranged_extent(const ExprNode& node) {
  return node.extent.uses_dimensions() ||
         std::ranges::any_of(shape_of(node.indices), &Extent::uses_dimensions);
}

bool uses_dimensions(const Graph& graph, const Node& node) {
  const auto is_ranged = [&](ValueId id) {
    return std::ranges::any_of(graph.values[id].shape, &Extent::uses_dimensions);
  };
  if (std::ranges::any_of(node.inputs, is_ranged) || std::ranges::any_of(node.outputs, is_ranged))
    return true;
  if (const auto* formula = node.as<Formula>()) return any_node(formula->body, has_ranged_extent);
  if (const auto* loop = node.as<Loop>(); loop != nullptr && loop->count.value_or(0).uses_dimensions())
    return true;
  if (const auto* stage = node.as<Stage>();
      stage != nullptr && std::ranges::any_of(stage->extents, &Extent::uses_dimensions))
    return true;
  if (const auto* branch = node.as<Branch>();
      branch != nullptr && any_node(branch->condition, has_ranged_extent))
    return true;
  return std::ranges::any_of(graphs_in(node), [](const auto& inner) {
    return std::ranges::any_of(inner->nodes, [&](const Node& each) { return uses_dimensions(*inner, each); });
  });
}

std::vector<bool> constant_values(const Graph& graph) {
  std::vector<bool> constant(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool all =
        std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return constant[id]; }) &&
        !has_effect(node) && !uses_dimensions(graph, node) && !is_plugin(node);
    for (const ValueId output : node.outputs) constant[output] = all;
  }
  return constant;
}

}  // namespace netrun::ir
