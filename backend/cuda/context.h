#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "backend/cuda/compiler.h"
#include "backend/cuda/driver.h"
#include "backend/cuda/target.h"

namespace netrun::backend::cuda {

/// One GPU's primary context, which the host program may share, and the kernels loaded into it.
class Context {
 public:
  /// Makes the context current, and gives the thread its own back afterwards. Meanwhile, our allocations
  /// and waits do not spoil a capture that the host has under way, on this thread or another.
  class Scope {
   public:
    explicit Scope(const Context& context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  /// `architecture` is an older one that the GPU is to be used as.
  Context(int ordinal, std::optional<int> architecture);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const std::string& name() const { return name_; }
  CUdevice device() const { return device_; }
  const Target& target() const { return target_; }
  const std::shared_ptr<Compiler>& compiler() const { return compiler_; }

  /// The function `kernel` of `source`, loaded once. The context must be current.
  CUfunction kernel(const std::string& source);

 private:
  struct Module {
    CUmodule handle = nullptr;
    CUfunction kernel = nullptr;
  };

  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  std::string name_;
  Target target_;
  std::shared_ptr<Compiler> compiler_;
  std::mutex mutex_;
  std::unordered_map<std::string, Module> modules_;
};

/// Owns a driver handle, and releases it inside its context.
template <class Handle>
std::shared_ptr<Handle> own(Handle* handle, CUresult (*release)(Handle*), std::shared_ptr<Context> context) {
  return {handle, [release, context = std::move(context)](Handle* owned) {
            const Context::Scope scope(*context);
            release(owned);
          }};
}

}  // namespace netrun::backend::cuda
