#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace netrun::backend {

/// Which values of a lowered graph lie in the memory of others. No two ports share memory.
struct Aliases {
  /// For each value, the one whose memory it lies in, which is itself as a rule.
  std::vector<ir::ValueId> owners;
  /// In bytes from the owner's start. Only the slices of a concatenation have one, and those are no ports.
  std::vector<std::size_t> offsets;
  /// Whether the value is in place without its node being run. So is a concatenation of slices, and a formula
  /// that would leave every element where it is, as most reshapes do.
  std::vector<bool> is_view;
};

Aliases find_aliases(const ir::Graph& graph);

/// Whether one of `ports` lies in the memory of `owner`.
bool holds_port(const std::vector<ir::Port>& ports, const std::vector<ir::ValueId>& owners,
                ir::ValueId owner);

}  // namespace netrun::backend
