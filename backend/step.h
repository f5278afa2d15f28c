#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace netrun::backend {

/// A part of the lowered graph that one tactic computes.
struct Step {
  /// Unique in its plan and the same on every build, since tactics files refer to it.
  std::string name;
  /// Self-contained: layouts chosen, and the constants that it reads as its own nodes. Its extents are
  /// constant, except in a general step, which lists the `dimensions` that they follow.
  /// Its ports are the tensors that lie in memory, and no output shares memory with an input.
  ir::Graph region;
  /// The values of the lowered graph that the region's ports stand for.
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;

  bool is_general() const { return !region.dimensions.empty(); }
};

}  // namespace netrun::backend
