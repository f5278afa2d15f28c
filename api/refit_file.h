#pragma once

#include <netrun/options.h>

#include "backend/files/engine_file.h"

namespace netrun::api {

/// Gives an engine the weights that `options` name, if they name any, and returns the warnings. Unlike
/// `Engine::refit`, it wants every weight, and only warns of tensors that the engine does not read.
std::vector<Diagnostic> refit_file(backend::EngineFile& file, const ScriptOptions& options);

}  // namespace netrun::api
