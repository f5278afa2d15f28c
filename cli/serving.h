#pragma once

#include "cli/arguments.h"

namespace netrun::cli {

/// `netrun serve`, once the engine is built. This process becomes the Python package's server, which leaves
/// the GPU to its workers.
[[noreturn]] void become_server(const Engine& engine, const Arguments& arguments);

}  // namespace netrun::cli
