#pragma once

#include "backend/device.h"
#include "ir/passes/passes.h"

namespace netrun::backend {

/// The graph that a plan runs: constant extents, only the calls that the device claims, and a layout for
/// every value. Each port is left with one format, and each output has a value of its own that a node
/// computes.
ir::Graph lower(const ir::Graph& graph, const ir::Dims& dims, const Device& device);
/// The same for a graph that is specialized already, or generalized, whose dimensions then stay.
ir::Graph lower(const ir::Graph& graph, const Device& device);

}  // namespace netrun::backend
