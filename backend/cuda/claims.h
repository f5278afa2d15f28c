#pragma once

#include "backend/device.h"

namespace netrun::backend::cuda {

/// Which calls stay whole on a GPU, and in which layouts: `Device::claim`.
std::optional<CallLayouts> claim_call(const ir::Graph& graph, const ir::Node& call);

}  // namespace netrun::backend::cuda
