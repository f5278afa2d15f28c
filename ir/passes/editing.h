#pragma once

#include <functional>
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

/// An open formula that converts each element of a value, or copies it.
Formula conversion_of(const Graph& graph, ValueId value, Type type);

Expr read_at(ValueId value, Type type, const std::vector<Symbol>& indices);

/// A formula's body at `subscripts`.
Expr element_at(const Formula& formula, std::span<const Extent> subscripts);

/// Makes a formula of an open expression, with new indices in place of `indices`.
Formula formula_over(const std::vector<Symbol>& indices, const Expr& body);

/// `node` over what `change` makes of each argument; `node` itself if that changes none.
Expr map_arguments(const Expr& node, const std::function<Expr(const Expr&)>& change);

/// Replaces each read by what `rule` makes of it, which may be the read itself.
Expr rewrite_reads(const Expr& root, const std::function<Expr(const Expr&)>& rule);

/// Whether `read`, an open one in a formula over `indices`, takes a whole value in place.
bool reads_whole_in_place(const Graph& graph, const Expr& read, const std::vector<Symbol>& indices);

/// Whether an open expression can be evaluated away from the selects around it without any fault.
bool is_safe_anywhere(const Graph& graph, const Expr& expr);

/// Whether a body only moves elements about, as a reshape, slice, broadcast, pad or concatenation does.
bool is_view(const Expr& body);

/// Adds the locations, name and metadata of `from` to those of `into`.
void merge_origin(Node& into, const Node& from);

/// Restores dependency order, by moving each node that comes too late to just before its first reader.
void sort_nodes(Graph& graph);

}  // namespace netrun::ir
