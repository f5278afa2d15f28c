#pragma once

#include "ir/graph.h"

namespace netrun::backend::cuda {

/// Whether `call` is a layer norm that `kernels/hopper/layer_norm.cuh` can compute.
bool is_fusable_norm(const ir::Graph& graph, const ir::Node& call);

}  // namespace netrun::backend::cuda
