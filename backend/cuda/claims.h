#pragma once

#include "backend/cuda/target.h"

namespace netrun::backend::cuda {

/// Which calls stay whole on a GPU, and in which layouts: `Device::claim`.
std::optional<CallLayouts> claim_call(const ir::Graph& graph, const ir::Node& call, const Target& target);

}  // namespace netrun::backend::cuda
