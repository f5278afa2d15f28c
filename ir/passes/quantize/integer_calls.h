#pragma once

#include "ir/graph.h"

// Calls on 8-bit codes, with the geometry of calls on floats.

namespace netrun::ir {

/// Appends a convolution like `conv` of other operands, whose result has their `sum_type`. Kernels pad with
/// 0, so for any other `padding`, an open expression, the input is padded first.
ValueId add_conv_like(Graph& graph, const Node& conv, ValueId input, ValueId kernel, const Expr& padding);

/// Appends a max pool like `pool` of another input.
ValueId add_pool_like(Graph& graph, const Node& pool, ValueId input);

/// Whether each window of a pool is sure to hold a cell of its input.
bool has_no_empty_window(const Graph& graph, const Node& pool);

}  // namespace netrun::ir
