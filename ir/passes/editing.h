#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

// What passes share. They move expressions between formulas, so they work on *open* expressions, in which
// the operand of a read is a `ValueId` rather than a position among one node's inputs.

namespace netrun::ir {

/// A formula node's formula, with an open body.
Formula open_formula(const Node& node);

/// Makes `node` compute `formula`, whose body is open. Equal reads become one.
void close_formula(Node& node, const Formula& formula);

/// Appends a node that computes an open formula and takes its locations from `origin`.
ValueId add_formula(Graph& graph, const Formula& formula, const Node& origin = {});

/// A matmul by a matrix that depends on no input.
struct Projection {
  ValueId input = -1;
  ValueId output = -1;
  /// Open, over [column, k] whichever way the matrix lies.
  Formula kernel;
};

/// `constant` is from `constant_values`.
std::optional<Projection> as_projection(const Graph& graph, const std::vector<bool>& constant,
                                        const Node& node);

/// Appends `call`, defined by a formula whose reads have positions in `inputs` as their operands.
ValueId add_call(Graph& graph, Call call, const std::vector<ValueId>& inputs, const Formula& definition,
                 const Node& origin);

/// Appends the product of `a` [..., k] and the transpose of `b` [n, k]. It has their `sum_type`, unless
/// `result` is given.
ValueId add_matmul(Graph& graph, ValueId a, ValueId b, const Node& origin, std::optional<Type> result = {});

/// `indices` as subscripts, with `last` in place of the last one.
std::vector<Extent> with_last(const std::vector<Symbol>& indices, const Extent& last);

/// An open formula that converts each element of a value, or copies it.
Formula conversion_of(const Graph& graph, ValueId value, Type type);

Expr read_at(ValueId value, Type type, const std::vector<Symbol>& indices);

/// Whether `subscripts` of [batch, channels, spatial...] lie inside the spatial axes of `shape`.
Expr is_inside_spatial_axes(const Shape& shape, const Shape& subscripts);

/// A formula's body at `subscripts`.
Expr element_at(const Formula& formula, std::span<const Extent> subscripts);

/// Makes a formula of an open expression, with new indices in place of `indices`.
Formula formula_over(const std::vector<Symbol>& indices, const Expr& body);

/// `node` over what `change` makes of each argument; `node` itself if that changes none.
Expr map_arguments(const Expr& node, const std::function<Expr(const Expr&)>& change);

/// Whether `node` compares two 16-bit floats, of which neither is a literal.
bool compares_halves(const Expr& node);

/// Rounds both sides of each comparison of computed 16-bit floats. Inlining may keep more bits of one side
/// than of the other, and then a maximum equals none of its terms.
Expr with_comparisons_rounded(const Expr& body);

/// Replaces each read by what `rule` makes of it, which may be the read itself.
Expr rewrite_reads(const Expr& root, const std::function<Expr(const Expr&)>& rule);

/// Whether `read`, an open one in a formula over `indices`, takes a whole value in place.
bool reads_whole_in_place(const Graph& graph, const Expr& read, const std::vector<Symbol>& indices);

/// Whether `node` is a formula that reads `value`, and only ever whole and in place.
bool reads_only_in_place(const Graph& graph, const Node& node, ValueId value);

/// The position of the one formula that reads `value`, if it does so in place.
std::optional<int> tail_of(const Graph& graph, const Uses& uses, ValueId value);

/// The parts of an expression that are an argument more than once.
std::set<const ExprNode*> shared_parts(const Expr& root);

/// Whether an open expression reads nothing but constants.
bool reads_only_constants(const std::vector<bool>& constant, const Expr& expr);

/// Whether an open expression can be evaluated away from the selects around it without any fault.
bool is_safe_anywhere(const Graph& graph, const Expr& expr);

/// Both of these, so that it can be computed when the engine is built.
bool is_safe_constant(const Graph& graph, const std::vector<bool>& constant, const Expr& expr);

/// Whether a body only moves elements about, as a reshape, slice, broadcast, pad or concatenation does.
bool is_view(const Expr& body);

/// Adds the locations, name and metadata of `from` to those of `into`.
void merge_origin(Node& into, const Node& from);

/// Restores dependency order, by moving each node that comes too late to just before its first reader.
void sort_nodes(Graph& graph);

/// Puts the nodes that a pass has appended to `original` in their places, and inlines the views it left.
Graph tidied(Graph edited, const Graph& original);

}  // namespace netrun::ir
