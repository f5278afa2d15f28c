#pragma once

#include "backend/device.h"
#include "backend/operands.h"
#include "ir/plugin/instance.h"

namespace netrun::backend {

/// A step that is one plugin and its constants.
struct PluginStep {
  /// Nothing if the step holds anything more: nothing fuses with a plugin.
  static std::optional<PluginStep> of(const Step& step, const Limits& limits);

  /// The address of each port.
  std::vector<void*> addresses(const Bindings& bindings) const;

  ir::Node node;
  ir::PluginCall call;
  std::vector<ir::Value> ports;
  Operands inputs;
  /// With all but its name, its workspace, its sources and `bind`.
  Tactic tactic;
};

bool has_plugin(const Step& step);

/// What a GPU adds to the running of a class. It is empty for the CPU.
struct GpuServices {
  /// Adds the handles and the context of a stream.
  std::function<void(Stream&, ir::PluginPlace&)> equip;
  std::function<void*(Stream&)> native_stream;
};

/// The tactics that the plugin's class names. `device` must outlive them.
std::vector<Tactic> offer_plugin_class(const PluginStep& step, Device& device, const GpuServices& gpu = {});

}  // namespace netrun::backend
