#pragma once

// The process's plugin classes. All of this is thread-safe.

#include <netrun/type.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

struct NetrunPlugin;

namespace netrun {

struct PluginId {
  std::string name;
  std::string version = "1";
  std::string name_space;

  auto operator<=>(const PluginId&) const = default;
};

struct PluginField {
  std::string name;
  /// Nothing for text.
  std::optional<Type> type;
  bool is_list = false;
};

struct PluginInfo {
  PluginId id;
  std::vector<PluginField> fields;
  bool runs_on_cpu = false;
  bool runs_on_gpu = false;
};

/// Takes a copy of what `plugin::describe<T>(name, version, name_space)` returns. False if that id is taken.
bool register_plugin(const NetrunPlugin& plugin);

/// False if there is no such class. Plans that use it go on working.
bool deregister_plugin(const PluginId& id);

/// Registers all that a shared library exports, or nothing. The library stays loaded.
std::vector<PluginId> load_plugins(const std::filesystem::path& library);

/// Ordered by id.
std::vector<PluginInfo> registered_plugins();

}  // namespace netrun
