#pragma once

#include <vector>

#include "ir/graph.h"

namespace netrun::backend {

/// For each value of a lowered graph, the value whose memory it lies in: itself, unless its formula would
/// leave every element at the offset that it has in its input, as most reshapes do. Such a formula need not
/// run. No two ports share memory.
std::vector<ir::ValueId> find_owners(const ir::Graph& graph);

}  // namespace netrun::backend
