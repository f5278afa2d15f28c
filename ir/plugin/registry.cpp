#include "ir/plugin/registry.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <map>
#include <mutex>

#include "ir/plugin/object.h"

namespace netrun {
namespace {

static_assert(static_cast<int>(Type::boolean) == netrun_bool && static_cast<int>(Type::i64) == netrun_i64);
static_assert(static_cast<int>(Format::dhwc) == netrun_dhwc && static_cast<int>(Format::hwc) == netrun_hwc);

struct Entry {
  NetrunPlugin functions;
  /// Null for a class that the host registered.
  void* library = nullptr;
};

using Entries = std::map<PluginId, Entry>;

struct Registry {
  std::mutex mutex;
  Entries entries;
};

/// Made on first use, since a host may register its classes before `main` starts.
Registry& registry() {
  static Registry instance;
  return instance;
}

template <class Action>
auto with_entries(const Action& action) {
  const std::scoped_lock lock(registry().mutex);
  return action(registry().entries);
}

/// `origin` is for messages.
Entries::value_type make_entry(const NetrunPlugin& plugin, void* library, std::string_view origin) {
  if (plugin.abi != NETRUN_PLUGIN_ABI) {
    throw Error(fmt::format("{} was built for plugin ABI {}, but this netrun has {}; build it again", origin,
                            plugin.abi, NETRUN_PLUGIN_ABI));
  }
  if (plugin.name == nullptr || *plugin.name == '\0')
    throw Error(fmt::format("{} has a class without a name", origin));
  PluginId id{plugin.name, plugin.version != nullptr ? plugin.version : "1",
              plugin.name_space != nullptr ? plugin.name_space : ""};
  const auto require = [&](bool holds, std::string_view need) {
    if (!holds) throw Error(fmt::format("{} needs {}", ir::to_string(id), need));
  };
  require(plugin.run_cpu != nullptr || plugin.run_gpu != nullptr, "run_cpu or run_gpu");
  require(plugin.create == nullptr || (plugin.clone != nullptr && plugin.destroy != nullptr),
          "clone and destroy, since it has create");
  require((plugin.save != nullptr) == (plugin.load != nullptr), "both save and load, or neither");
  require(plugin.build == nullptr || plugin.save != nullptr, "save and load, since it has build");
  Entry entry{plugin, library};
  entry.functions.name = entry.functions.version = entry.functions.name_space = nullptr;
  return {std::move(id), entry};
}

void* open_library(const std::filesystem::path& path) {
  // The loader would search its own folders for a bare name, and not the working directory.
  std::error_code unreadable;
  const bool is_here = std::filesystem::exists(path, unreadable);
  if (path.empty()) throw Error("the path of a plugin library is empty");
  void* library = dlopen((is_here ? std::filesystem::absolute(path) : path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(fmt::format("cannot load a plugin library: {}", dlerror()));
  return library;
}

}  // namespace

bool register_plugin(const NetrunPlugin& plugin) {
  const Entries::value_type entry = make_entry(plugin, nullptr, "the plugin");
  return with_entries([&](Entries& entries) { return entries.insert(entry).second; });
}

bool deregister_plugin(const PluginId& id) {
  return with_entries([&](Entries& entries) { return entries.erase(id) > 0; });
}

std::vector<PluginId> load_plugins(const std::filesystem::path& library) {
  const std::string origin = fmt::format("'{}'", library.string());
  void* handle = open_library(library);
  const auto plugin_at = reinterpret_cast<NetrunPluginAt>(dlsym(handle, "netrun_plugin_at"));
  if (plugin_at == nullptr || plugin_at(0) == nullptr)
    throw Error(fmt::format("{} exports no plugin; name each class in NETRUN_PLUGIN(...)", origin));
  Entries found;
  std::vector<PluginId> ids;
  while (const NetrunPlugin* plugin = plugin_at(ids.size())) {
    const auto [entry, is_new] = found.insert(make_entry(*plugin, handle, origin));
    if (!is_new) throw Error(fmt::format("{} exports {} twice", origin, ir::to_string(entry->first)));
    ids.push_back(entry->first);
  }
  with_entries([&](Entries& entries) {
    for (const PluginId& id : ids) {
      if (entries.contains(id) && entries.at(id).library != handle)
        throw Error(fmt::format("{} exports {}, which is already registered", origin, ir::to_string(id)));
    }
    entries.merge(found);
  });
  return ids;
}

std::vector<PluginInfo> registered_plugins() {
  std::vector<PluginInfo> infos;
  for (const auto& [id, entry] : with_entries([](const Entries& entries) { return entries; })) {
    infos.push_back({.id = id,
                     .fields = ir::PluginObject(entry.functions, {.id = id}, {}).declared_fields(),
                     .runs_on_cpu = entry.functions.run_cpu != nullptr,
                     .runs_on_gpu = entry.functions.run_gpu != nullptr});
  }
  return infos;
}

std::optional<NetrunPlugin> ir::find_plugin(const PluginId& id) {
  return with_entries([&](const Entries& entries) {
    return entries.contains(id) ? std::optional(entries.at(id).functions) : std::nullopt;
  });
}

NetrunPlugin ir::require_plugin(const Node& plugin) {
  const PluginId id = plugin_of(plugin).id;
  if (const std::optional<NetrunPlugin> functions = find_plugin(id)) return *functions;
  throw Error(missing_plugin(id, place_of(plugin)));
}

Diagnostic ir::missing_plugin(const PluginId& id, const Location& where) {
  Diagnostic error = diagnose(where, fmt::format("{} is not registered", to_string(id)));
  std::string remedy = "load its library with --plugin, or call load_plugins or register_plugin in C++";
  for (const auto& [other, entry] : with_entries([](const Entries& entries) { return entries; })) {
    if (other.name == id.name) remedy += fmt::format("; there is {}", to_string(other));
  }
  error.notes.insert(error.notes.begin(), remedy);
  return error;
}

}  // namespace netrun
