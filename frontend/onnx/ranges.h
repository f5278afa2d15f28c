#pragma once

#include "ir/graph.h"

namespace netrun::onnx {

/// The dimension's range, less the sizes at either end for which one of the checks is sure to fail.
ir::Interval narrowed_range(const ir::Symbol& dimension, std::span<const ir::Check> checks);

}  // namespace netrun::onnx
