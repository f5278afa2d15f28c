#pragma once

#include <netrun/reports.h>

#include "ir/graph.h"

// Queries and edits of a graph as the front end made it. `Network` documents each function.

namespace netrun::api {

std::vector<LayerInfo> describe_layers(const ir::Graph& graph, const Dims& given);

void set_range(ir::Graph& graph, const std::string& tensor, const std::optional<DynamicRange>& range);

}  // namespace netrun::api
