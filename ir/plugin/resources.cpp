#include "ir/plugin/resources.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <cstdlib>
#include <cstring>
#include <utility>

namespace netrun::ir {
namespace {

PluginResources::Owner handle_from(const std::function<PluginResources::Owner()>& source) {
  if (!source) throw Error("it runs on the CPU, which has no such handle");
  return source();
}

}  // namespace

PluginResources::PluginResources(Sources sources)
    : sources_(std::move(sources)), interface_{.host = this, .on_gpu = sources_.cublas ? 1 : 0} {
  interface_.allocate = [](void* host, std::size_t bytes, const void* contents) {
    return keep(host, [&](const Sources& from) { return from.allocate(bytes, contents); });
  };
  interface_.release = [](void* host, void* memory) {
    auto& self = *static_cast<PluginResources*>(host);
    const std::scoped_lock lock(self.mutex_);
    self.kept_.erase(memory);
  };
  interface_.cublas = [](void* host) {
    return keep(host, [](const Sources& from) { return handle_from(from.cublas); });
  };
  interface_.cudnn = [](void* host) {
    return keep(host, [](const Sources& from) { return handle_from(from.cudnn); });
  };
}

void* PluginResources::keep(void* host, const std::function<Owner(const Sources&)>& make) {
  auto& self = *static_cast<PluginResources*>(host);
  const std::scoped_lock lock(self.mutex_);
  // No exception may pass through the plugin.
  try {
    const Owner owner = make(self.sources_);
    self.kept_.emplace(owner.get(), owner);
    return owner.get();
  } catch (const Error& error) {
    self.refusal_ = error.diagnostics().front().message;
  } catch (const std::exception& error) {
    self.refusal_ = error.what();
  }
  return nullptr;
}

void PluginResources::explain_refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostics().front();
    const std::scoped_lock lock(mutex_);
    if (!refusal_.empty()) diagnostic.notes.insert(diagnostic.notes.begin(), std::exchange(refusal_, {}));
    throw Error(diagnostic);
  }
}

PluginResources::Owner PluginResources::allocate_on_host(std::size_t bytes, const void* contents) {
  constexpr std::size_t alignment = 256;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<std::size_t>(bytes, 1)) != 0)
    throw Error(fmt::format("cannot allocate {} bytes: out of memory", bytes));
  if (contents != nullptr) std::memcpy(memory, contents, bytes);
  return {memory, std::free};
}

}  // namespace netrun::ir
