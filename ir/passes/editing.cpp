#include "ir/passes/editing.h"

#include <algorithm>
#include <map>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/arithmetic.h"
#include "ir/passes/passes.h"
#include "ir/quantization.h"

namespace netrun::ir {
namespace {

Expr with_operand(const Expr& read, int operand) {
  return rebuild({.op = Op::read, .type = read->type, .operand = operand}, read->arguments);
}

bool same_place(const Location& a, const Location& b) {
  if (a.source != b.source || a.line != b.line || a.column != b.column) return false;
  return a.caller == b.caller || (a.caller && b.caller && same_place(*a.caller, *b.caller));
}

template <class Item, class Equal>
void append_new(std::vector<Item>& items, const std::vector<Item>& more, Equal equal) {
  const auto known = static_cast<std::ptrdiff_t>(items.size());
  for (const Item& item : more) {
    if (std::none_of(items.begin(), items.begin() + known, [&](const Item& old) { return equal(old, item); }))
      items.push_back(item);
  }
}

}  // namespace

Formula open_formula(const Node& node) {
  const auto& formula = std::get<Formula>(node.operation);
  return {formula.indices, rewrite_reads(formula.body, [&](const Expr& read) {
            return with_operand(read, node.inputs[read->operand]);
          })};
}

void close_formula(Node& node, const Formula& formula) {
  std::map<ValueId, int> operands;
  std::map<std::pair<ValueId, std::vector<Extent>>, Expr> static_reads;
  node.inputs.clear();
  const Expr body = rewrite_reads(formula.body, [&](const Expr& read) {
    const auto [operand, is_new] = operands.emplace(read->operand, static_cast<int>(node.inputs.size()));
    if (is_new) node.inputs.push_back(read->operand);
    Expr closed = with_operand(read, operand->second);
    const auto subscripts = static_subscripts(read);
    return subscripts ? static_reads.emplace(std::pair(read->operand, *subscripts), closed).first->second
                      : closed;
  });
  node.operation = Formula{formula.indices, body};
}

ValueId add_formula(Graph& graph, const Formula& formula, const Node& origin) {
  Node node{.locations = origin.locations};
  close_formula(node, formula);
  return graph.add_node(std::move(node), {.type = formula.body->type, .shape = shape_of(formula.indices)});
}

std::optional<Projection> as_projection(const Graph& graph, const std::vector<bool>& constant,
                                        const Node& node) {
  const std::optional<Matmul> matmul = as_matmul(graph, node);
  if (!matmul || constant[matmul->a] || !constant[matmul->b]) return std::nullopt;
  const Value& b = graph.values[matmul->b];
  if (b.shape.size() != 2 || volume(b.shape) == 0 || !is_float(b.type) || is_eight_bit(b.type))
    return std::nullopt;
  Formula kernel = conversion_of(graph, matmul->b, b.type);
  if (!matmul->transpose_b) std::swap(kernel.indices[0], kernel.indices[1]);
  return Projection{matmul->a, matmul->output, kernel};
}

ValueId add_call(Graph& graph, Call call, const std::vector<ValueId>& inputs, const Formula& definition,
                 const Node& origin) {
  Graph inner;
  for (const ValueId input : inputs) {
    const Value& value = graph.values[input];
    const ValueId port = inner.add_value({.type = value.type, .shape = value.shape});
    inner.inputs.push_back({.name = "input" + std::to_string(port), .value = port});
  }
  const ValueId result = add_formula(inner, definition, origin);
  inner.outputs.push_back({.name = "output", .value = result});
  Value output = inner.values[result];
  call.definition = std::make_shared<const Graph>(std::move(inner));
  Node node{.operation = std::move(call), .inputs = inputs, .allows_tf32 = origin.allows_tf32};
  merge_origin(node, origin);
  return graph.add_node(std::move(node), std::move(output));
}

ValueId add_matmul(Graph& graph, ValueId a, ValueId b, const Node& origin, std::optional<Type> result) {
  const Type type = graph.values[a].type;
  const Type sum = result.value_or(sum_type(type));
  Shape shape = graph.values[a].shape;
  const Symbol k = Symbol::index("k", shape.back());
  shape.back() = graph.values[b].shape[0];
  const std::vector<Symbol> indices = make_indices(shape);
  const Expr term = binary(Op::multiply, convert(read(0, type, with_last(indices, k)), sum),
                           convert(read_at(1, type, {indices.back(), k}), sum));
  Call call{.layer = "matmul", .attributes = {{"transpose_b", true}}};
  set_permit(call, permit_of(origin));
  return add_call(graph, std::move(call), {a, b}, {indices, reduce(Op::reduce_sum, {k}, term)}, origin);
}

std::vector<Extent> with_last(const std::vector<Symbol>& indices, const Extent& last) {
  std::vector<Extent> subscripts(indices.begin(), indices.end());
  subscripts.back() = last;
  return subscripts;
}

Formula conversion_of(const Graph& graph, ValueId value, Type type) {
  const std::vector<Symbol> indices = make_indices(graph.values[value].shape);
  return {indices, convert(read_at(value, graph.values[value].type, indices), type)};
}

Expr read_at(ValueId value, Type type, const std::vector<Symbol>& indices) {
  return read(value, type, std::vector<Extent>(indices.begin(), indices.end()));
}

Expr is_inside_spatial_axes(const Shape& shape, const Shape& subscripts) {
  Expr inside = literal(1, Type::boolean);
  for (std::size_t axis = 2; axis < shape.size(); ++axis) {
    const Expr at = integer(subscripts[axis]);
    inside = binary(Op::bit_and, inside,
                    binary(Op::bit_and, at_most(integer(0), at), below(at, integer(shape[axis]))));
  }
  return inside;
}

Expr element_at(const Formula& formula, std::span<const Extent> subscripts) {
  Substitution values;
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis)
    values.emplace(formula.indices[axis], subscripts[axis]);
  return substitute(formula.body, values);
}

Formula formula_over(const std::vector<Symbol>& indices, const Expr& body) {
  const std::vector<Symbol> fresh = make_indices(shape_of(indices));
  return {fresh, element_at({indices, body}, std::vector<Extent>(fresh.begin(), fresh.end()))};
}

Expr map_arguments(const Expr& node, const std::function<Expr(const Expr&)>& change) {
  std::vector<Expr> arguments;
  for (const Expr& argument : node->arguments) arguments.push_back(change(argument));
  if (arguments == node->arguments) return node;
  return rebuild(*node, std::move(arguments));
}

bool compares_halves(const Expr& node) {
  const auto is_half = [](const Expr& side) {
    return (side->type == Type::f16 || side->type == Type::bf16) && side->op != Op::literal;
  };
  return node->type == Type::boolean && node->arguments.size() == 2 && node->op != Op::read &&
         std::ranges::all_of(node->arguments, is_half);
}

Expr with_comparisons_rounded(const Expr& body) {
  return rewrite(body, [](const Expr& node) {
    if (!compares_halves(node)) return node;
    const Expr& a = node->arguments[0];
    const Expr& b = node->arguments[1];
    const auto is_rounded = [](const Expr& side) { return side->op == Op::read || side->op == Op::cast; };
    if ((is_rounded(a) && is_rounded(b)) || same(a, b)) return node;
    return binary(node->op, cast(a, a->type), cast(b, b->type));
  });
}

Expr rewrite_reads(const Expr& root, const std::function<Expr(const Expr&)>& rule) {
  // An operation that simplifies to one of its arguments may give a read that the rule has already made.
  std::set<Expr> made;
  return rewrite(root, [&](const Expr& node) {
    if (node->op != Op::read || made.contains(node)) return node;
    Expr replacement = rule(node);
    if (replacement == node) return node;
    for (const Expr& read : reads_of(replacement)) made.insert(read);
    return replacement;
  });
}

bool reads_whole_in_place(const Graph& graph, const Expr& read, const std::vector<Symbol>& indices) {
  return reads_in_place(read, indices) && graph.values[read->operand].shape == shape_of(indices);
}

bool reads_only_in_place(const Graph& graph, const Node& node, ValueId value) {
  if (node.as<Formula>() == nullptr || std::ranges::count(node.inputs, value) == 0) return false;
  const Formula formula = open_formula(node);
  return std::ranges::all_of(reads_of(formula.body, value), [&](const Expr& read) {
    return reads_whole_in_place(graph, read, formula.indices);
  });
}

std::optional<int> tail_of(const Graph& graph, const Uses& uses, ValueId value) {
  const std::vector<int>& readers = uses.consumers(value);
  if (readers.size() != 1 || uses.is_output(value)) return std::nullopt;
  return reads_only_in_place(graph, graph.nodes[readers[0]], value) ? std::optional(readers[0])
                                                                    : std::nullopt;
}

std::set<const ExprNode*> shared_parts(const Expr& root) {
  std::set<const ExprNode*> arguments;
  std::set<const ExprNode*> shared;
  visit(root, [&](const Expr& node) {
    for (const Expr& argument : node->arguments) {
      if (!arguments.insert(argument.get()).second) shared.insert(argument.get());
    }
  });
  return shared;
}

bool reads_only_constants(const std::vector<bool>& constant, const Expr& expr) {
  return !any_node(expr, [&](const ExprNode& node) {
    return (node.op == Op::read && !constant[node.operand]) || has_ranged_extent(node);
  });
}

bool is_safe_anywhere(const Graph& graph, const Expr& expr) {
  // The builders add the checks that ranges do not prove, and drop those that the selects inside do.
  const Expr checked = rewrite_reads(expr, [&](const Expr& node) {
    return read(node->operand, node->type, graph.values[node->operand].shape, node->arguments);
  });
  return !has_op(checked, Op::checked_index);
}

bool is_safe_constant(const Graph& graph, const std::vector<bool>& constant, const Expr& expr) {
  return reads_only_constants(constant, expr) && is_safe_anywhere(graph, expr);
}

bool is_view(const Expr& body) {
  return !any_node(body, [](const ExprNode& node) {
    if (node.op == Op::read) {
      const auto is_static = [](const Expr& subscript) {
        return (subscript->op == Op::checked_index ? subscript->arguments[0] : subscript)->op == Op::integer;
      };
      return !std::all_of(node.arguments.begin(), node.arguments.end(), is_static);
    }
    if (node.arguments.empty() || node.op == Op::checked_index || is_exact_conversion(node)) return false;
    // Choosing by position is free, but choosing by data is work.
    const bool is_logic = node.type == Type::boolean && !is_reduction(node.op);
    if (node.op == Op::select) return has_op(node.arguments[0], Op::read);
    return !is_logic || std::any_of(node.arguments.begin(), node.arguments.end(),
                                    [](const Expr& argument) { return has_op(argument, Op::read); });
  });
}

void merge_origin(Node& into, const Node& from) {
  append_new(into.locations, from.locations, same_place);
  append_new(into.metadata, from.metadata, std::equal_to<>());
  // As TensorRT names fused layers.
  const auto padded = [](const std::string& name) { return " + " + name + " + "; };
  if (into.name.empty() || padded(from.name).find(padded(into.name)) != std::string::npos) {
    into.name = from.name;
  } else if (!from.name.empty() && padded(into.name).find(padded(from.name)) == std::string::npos) {
    into.name = from.name + " + " + into.name;
  }
}

void sort_nodes(Graph& graph) {
  const Uses uses(graph);
  std::vector<bool> placed(graph.nodes.size());
  std::vector<Node> ordered;
  const std::function<void(int)> place = [&](int position) {
    if (position < 0 || placed[position]) return;
    placed[position] = true;
    for (const ValueId input : graph.nodes[position].inputs) place(uses.producer(input));
    ordered.push_back(std::move(graph.nodes[position]));
  };
  for (int position = 0; position < static_cast<int>(placed.size()); ++position) place(position);
  graph.nodes = std::move(ordered);
}

Graph tidied(Graph edited, const Graph& original) {
  if (edited.nodes.size() == original.nodes.size()) return remove_dead_nodes(edited);
  sort_nodes(edited);
  return fuse_formulas(remove_dead_nodes(edited));
}

}  // namespace netrun::ir
