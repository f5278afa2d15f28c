#pragma once

#include "api/report/outline.h"

namespace netrun::report {

/// In the Trace Event format.
std::string write_trace(const Outline& outline);

}  // namespace netrun::report
