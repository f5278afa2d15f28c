#pragma once

#include <netrun/engine.h>

#include <future>

#include "backend/engine.h"

// What the public classes hide.

namespace netrun {

struct Device::State {
  std::shared_future<std::shared_ptr<backend::Device>> device;
};

struct Engine::State : backend::Engine {
  using backend::Engine::Engine;
};

namespace api {

/// Waits for the device that `options` name, or for the default one.
std::shared_ptr<backend::Device> device_of(const BuildOptions& options);

backend::Options backend_options(const BuildOptions& options);

}  // namespace api
}  // namespace netrun
