#pragma once

#include <netrun/plugin_abi.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace netrun::ir {

/// What a plugin may ask of an engine or a context. It keeps the memory and handles that it gives out.
class PluginResources {
 public:
  using Owner = std::shared_ptr<void>;

  /// Each may throw. Without the handles, this is the CPU.
  struct Sources {
    std::function<Owner(std::size_t bytes, const void* contents)> allocate = allocate_on_host;
    std::function<Owner()> cublas;
    std::function<Owner()> cudnn;
  };

  explicit PluginResources(Sources sources);

  const NetrunResources& interface() const { return interface_; }
  /// Runs `action`, which calls the plugin. If that fails, says why a request of it was refused.
  void explain_refusal(const std::function<void()>& action);

  /// Aligned as device memory is.
  static Owner allocate_on_host(std::size_t bytes, const void* contents);

 private:
  static void* keep(void* host, const std::function<Owner(const Sources&)>& make);

  Sources sources_;
  NetrunResources interface_;
  /// All clones may use the engine's.
  std::mutex mutex_;
  std::map<void*, Owner> kept_;
  std::string refusal_;
};

}  // namespace netrun::ir
