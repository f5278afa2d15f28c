#include "frontend/contents.h"

#include <netrun/error.h>

#include <algorithm>

#include "ir/analysis.h"

namespace netrun::frontend {
namespace {

using ir::Expr;
using ir::Extent;
using ir::Op;

/// Works out one element in i64, where the builders keep arithmetic on extents as an extent.
class Folder {
 public:
  Folder(const ir::Graph& graph, const ir::Node& node, const Contents& known)
      : graph_(graph), node_(node), known_(known) {}

  /// `expr` at a row-major `position` of `indices`, which have these `extents`.
  Expr fold_at(const Expr& expr, const std::vector<ir::Symbol>& indices, const ir::Shape& extents,
               std::int64_t position) {
    ir::Substitution values;
    for (const Extent& subscript : unravel(position, extents))
      values.emplace(indices[values.size()], subscript);
    return fold(substitute(expr, values));
  }

 private:
  /// An `integer`, a boolean literal, or null.
  Expr fold(const Expr& expr) {
    if (const auto found = folded_.find(expr); found != folded_.end()) return found->second;
    Expr result = is_float(expr->type) ? nullptr : fold_node(expr);
    // A narrow integer that might wrap is no longer the extent.
    const bool usable =
        result && (result->op == Op::integer ? holds_range(expr->type, result->extent.bounds())
                                             : result->op == Op::literal);
    return folded_[expr] = usable ? result : nullptr;
  }

  Expr fold_node(const Expr& expr) {
    if (expr->op == Op::integer) return expr;
    if (expr->op == Op::literal) return is_integer(expr->type) ? convert(expr, Type::i64) : expr;
    if (is_reduction(expr->op)) return fold_reduction(expr);
    if (expr->op == Op::select) {
      const Expr condition = fold(expr->arguments[0]);
      return condition ? fold(expr->arguments[condition->number != 0 ? 1 : 2]) : nullptr;
    }
    std::vector<Expr> arguments;
    for (const Expr& argument : expr->arguments) {
      if (!arguments.emplace_back(fold(argument))) return nullptr;
    }
    if (expr->op == Op::read) return fold_read(node_.inputs[expr->operand], arguments);
    if (expr->op == Op::cast || expr->op == Op::convert)
      return is_integer(expr->type) ? convert(arguments[0], Type::i64) : nullptr;
    return rebuild(*expr, std::move(arguments));
  }

  Expr fold_read(ir::ValueId value, const std::vector<Expr>& subscripts) const {
    std::vector<Extent> at;
    for (const Expr& subscript : subscripts) at.push_back(subscript->extent);
    const ir::Shape& elements = known_.at(value);
    const auto position = ravel(at, graph_.values[value].shape).constant();
    return position && *position >= 0 && *position < std::ssize(elements) ? integer(elements[*position])
                                                                          : nullptr;
  }

  Expr fold_reduction(const Expr& expr) {
    const ir::Shape extents = ir::shape_of(expr->indices);
    if (!suits_shape_tensor(expr->type, extents)) return nullptr;
    const Op op = ir::combining_op(expr->op);
    Expr total;
    for (std::int64_t position = 0; position < volume(extents).value(); ++position) {
      const Expr term = fold_at(expr->arguments[0], expr->indices, extents, position);
      if (!term) return nullptr;
      total = total ? binary(op, total, term) : term;
    }
    return total;
  }

  const ir::Graph& graph_;
  const ir::Node& node_;
  const Contents& known_;
  std::map<Expr, Expr> folded_;
};

}  // namespace

bool suits_shape_tensor(Type type, const ir::Shape& shape) {
  const auto is_small = [](const Extent& extent) {
    return extent.constant() && extent.value() >= 0 && extent.value() <= max_shape_elements;
  };
  return (type == Type::i64 || type == Type::i32) && std::ranges::all_of(shape, is_small) &&
         volume(shape).value() <= max_shape_elements;
}

bool holds_range(Type type, ir::Interval range) {
  return type == Type::i64 || (type == Type::i32 && range.min >= INT32_MIN && range.max <= INT32_MAX);
}

std::optional<ir::Shape> find_contents(const ir::Graph& graph, const ir::Node& node, const Contents& known) {
  const ir::Value& value = graph.values[node.outputs[0]];
  if (!suits_shape_tensor(value.type, value.shape)) return std::nullopt;
  if (const auto* constant = node.as<ir::Constant>())
    return ir::to_shape(constant->tensor.to(Type::i64).elements<std::int64_t>());
  const auto* formula = node.as<ir::Formula>();
  if (formula == nullptr ||
      !std::ranges::all_of(node.inputs, [&](ir::ValueId id) { return known.contains(id); }))
    return std::nullopt;

  Folder folder(graph, node, known);
  ir::Shape elements;
  try {
    for (std::int64_t position = 0; position < volume(value.shape).value(); ++position) {
      const Expr element = folder.fold_at(formula->body, formula->indices, value.shape, position);
      if (!element) return std::nullopt;
      elements.push_back(element->extent);
    }
  } catch (const Error&) {
    // A tensor's integers may wrap or be divided by zero, and an extent may not.
    return std::nullopt;
  }
  return elements;
}

}  // namespace netrun::frontend
