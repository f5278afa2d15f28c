#pragma once

#include "backend/device.h"
#include "ir/plugin/call.h"

namespace netrun::backend {

/// What runs a plugin on a device.
enum class PluginCode : std::uint8_t {
  inline_cuda,
  gpu_class,
  /// On a GPU, its tensors go to the host and back.
  cpu_class,
  body,
};

/// Throws a located `Error` if nothing can.
PluginCode code_for(const ir::Node& plugin, bool on_gpu);

/// As `Device::claim`, for a plugin.
std::optional<CallLayouts> claim_plugin(const ir::Graph& graph, const ir::Node& plugin, bool on_gpu);

/// Agrees with each plugin on types, formats and broadcast, and puts conversions around it. Where only its
/// body can run, that takes its place.
ir::Graph adapt_plugins(const ir::Graph& graph, const Device& device);

/// Has each registered class build the state that an engine will carry, unless its call has one already.
ir::Graph with_plugin_states(ir::Graph graph);

}  // namespace netrun::backend
