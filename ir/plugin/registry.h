#pragma once

#include <netrun/error.h>
#include <netrun/plugin_abi.h>
#include <netrun/plugin_registry.h>

#include <optional>

#include "ir/graph.h"

namespace netrun::ir {

/// The functions of a registered class. Its strings are null, since they need not outlive registration.
std::optional<NetrunPlugin> find_plugin(const PluginId& id);

/// Those of a plugin's call. Throws `missing_plugin` if there are none.
NetrunPlugin require_plugin(const Node& plugin);

/// Says that there is no such class, which others have its name, and what to do.
Diagnostic missing_plugin(const PluginId& id, const Location& where);

}  // namespace netrun::ir
