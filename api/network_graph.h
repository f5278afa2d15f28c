#pragma once

#include <netrun/network.h>

#include "ir/graph.h"

namespace netrun::api {

/// As the front end made it.
const ir::Graph& graph_of(const Network& network);

}  // namespace netrun::api
