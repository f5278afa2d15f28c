#pragma once

#include "api/report/outline.h"

namespace netrun::report {

/// An HTML page with no script, which loads nothing.
std::string write_page(const Outline& outline, const Benchmark& benchmark);

}  // namespace netrun::report
