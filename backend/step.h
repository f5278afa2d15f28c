#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace netrun::backend {

/// A part of the lowered graph that one tactic computes.
struct Step {
  /// Unique in its plan and the same on every build, since tactics files refer to it.
  std::string name;
  /// Self-contained: constant extents, layouts chosen, and the constants that it reads as its own nodes.
  /// Its ports are the tensors that lie in memory, and no output shares memory with an input.
  ir::Graph region;
  /// The values of the lowered graph that the region's ports stand for.
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;
};

}  // namespace netrun::backend
