#pragma once

#include <netrun/engine.h>

#include "backend/running/session.h"

// Checks of the host's own buffers. A failure is an `Error` at the port's line.

namespace netrun::api {

/// Throws unless the host can read the view.
void check_on_host(const ir::Port& port, const TensorView& view);

/// The addresses for `Session::bind`. `ports` describes `plan`, and came from these inputs.
std::vector<backend::Address> check_views(const backend::Plan& plan, const Ports& ports,
                                          const TensorViews& inputs, const TensorViews& outputs);

}  // namespace netrun::api
