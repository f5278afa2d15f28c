#pragma once

#include <functional>
#include <set>
#include <vector>

#include "ir/graph.h"

// Questions about expressions and graphs.

namespace netrun::ir {

bool any_node(const Expr& root, const std::function<bool(const ExprNode&)>& test);
bool has_op(const Expr& root, Op op);
bool has_reduction(const Expr& root);

/// Each distinct read, those in a subscript before the one that they serve.
std::vector<Expr> reads_of(const Expr& root);
std::vector<Expr> reads_of(const Expr& root, int operand);
/// The operands of those reads, each once.
std::vector<int> operands_read(const Expr& root);

/// The binary operation that a reduction applies.
Op combining_op(Op reduction);
/// The operation on i64 that a factor of this kind, which is not `symbol`, stands for.
Op op_of(Factor::Kind kind);

/// The symbols that no reduction inside `root` binds.
std::set<Symbol> free_symbols(const Expr& root);

/// Whether `expr` is a `convert` to a float that holds every value of its float argument, even once stored.
bool is_exact_conversion(const ExprNode& expr);

/// Whether the node itself, apart from its arguments, has an extent that follows a dimension.
bool has_ranged_extent(const ExprNode& node);
/// Whether any shape or expression of the node follows a dimension.
bool uses_dimensions(const Graph& graph, const Node& node);

/// For each value, whether it depends on no input and no dimension.
std::vector<bool> constant_values(const Graph& graph);

}  // namespace netrun::ir
