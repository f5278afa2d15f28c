#pragma once

#include <netrun/error.h>

#include <string>
#include <vector>

namespace netrun::backend::cuda {

/// The errors in NVRTC's log, at their places in the script. Empty unless `source` holds a script's text.
std::vector<Diagnostic> script_errors(const std::string& source, const std::string& log);

}  // namespace netrun::backend::cuda
