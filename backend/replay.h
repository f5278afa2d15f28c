#pragma once

#include <vector>

#include "backend/alternatives.h"
#include "backend/tactics_file.h"

namespace netrun::backend {

/// The steps that a record names, in the order of a run. An entry that does not fit, and a step that has no
/// entry, are each an `Error` at their place in the file.
std::vector<Pick> replay(const PlanRecord& record, const Alternatives& alternatives);

}  // namespace netrun::backend
