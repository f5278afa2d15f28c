#pragma once

#include "api/report/outline.h"

namespace netrun::report {

/// An `<svg>` element. Steps that were timed are shaded by their time.
std::string draw_graph(const Outline& outline);

}  // namespace netrun::report
