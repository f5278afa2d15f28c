#pragma once

#include <netrun/engine.h>

namespace netrun::api {

/// The engine itself, unless the environment sets `NETRUN_RELOAD`: then a copy that has been saved and
/// loaded, so that any test of a network is a test of engine files too.
Engine reload_if_asked(const std::shared_ptr<const Engine::State>& state);

}  // namespace netrun::api
