#pragma once

#include <optional>
#include <span>

#include "ir/graph.h"

namespace netrun::backend {

/// A tensor whose right values do not all fit its type.
struct Overflow {
  ir::Location location;
  Type type = Type::f16;
  /// The largest of them in magnitude.
  double value = 0;
};

/// The first such tensor in a graph whose extents are constant. It tells which part of a fused step to blame.
std::optional<Overflow> find_overflow(const ir::Graph& graph, std::span<const Tensor> inputs);

}  // namespace netrun::backend
