#pragma once

#include <vector>

#include "ir/graph.h"

namespace netrun::ir {

/// A value that depends on no input, and the type to store it in.
struct WantedConstant {
  ValueId value = -1;
  Type type = Type::f32;
};

/// Computes them in f32 at least, rounding once, and with as few intermediate tensors as fusion allows.
/// One that only renames or reshapes a `Constant` shares its elements.
std::vector<Tensor> evaluate_constants(const Graph& graph, const std::vector<WantedConstant>& wanted);

}  // namespace netrun::ir
