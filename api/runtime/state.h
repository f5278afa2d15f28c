#pragma once

#include <netrun/engine.h>

#include <future>

#include "api/runtime/build_options.h"
#include "api/runtime/describe.h"
#include "backend/engine/engine.h"

// What the public classes hide.

namespace netrun {

struct Device::State {
  std::shared_future<std::shared_ptr<backend::Device>> device;
};

struct Engine::State : backend::Engine {
  /// `source` is a graph or an engine file. Waits for the device, which `given` must name.
  template <class Source>
  State(Source source, const BuildOptions& given)
      : backend::Engine(std::move(source), given.device->state().device.get(), api::backend_options(given)),
        options(given),
        signature(api::describe_network(graph())) {}

  static const State& of(const netrun::Engine& engine) { return *engine.state_; }

  BuildOptions options;
  Signature signature;
};

}  // namespace netrun
