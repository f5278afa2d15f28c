#pragma once

#include <string>
#include <vector>

#include "frontend/value.h"

namespace netrun::frontend {

/// Marks the nodes from `first_node` on as one use of a library layer, for queries.
void mark_layer_use(ir::Graph& graph, std::size_t first_node, const std::string& layer,
                    const std::vector<std::string>& parameters, const Values& arguments);

}  // namespace netrun::frontend
