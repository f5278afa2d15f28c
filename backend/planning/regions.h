#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/step.h"

namespace netrun::backend {

/// Cuts steps out of a lowered graph, which must outlive it.
class Regions {
 public:
  explicit Regions(const ir::Graph& graph);

  const ir::Uses& uses() const { return uses_; }

  /// `nodes` are positions in ascending order, and none is a constant. The outputs are the last one's
  /// results, after any others that are read outside.
  Step cut(std::span<const int> nodes) const;

 private:
  const ir::Graph* graph_;
  ir::Uses uses_;
  /// By node: what it is and its number, such as `conv.12`. A step's name joins those of its nodes.
  std::vector<std::string> labels_;
};

}  // namespace netrun::backend
