#pragma once

#include "ir/graph.h"

namespace netrun::ir {

/// Where the result of a plain matrix product is reshaped to several axes of rows, as after ONNX's Gemm,
/// computes it in that shape. What follows can then be its tail. It leaves views for `fuse_formulas`.
Graph unflatten_rows(const Graph& graph);

}  // namespace netrun::ir
