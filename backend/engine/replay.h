#pragma once

#include <vector>

#include "backend/files/tactics_file.h"
#include "backend/planning/choices.h"

namespace netrun::backend {

/// The steps that a record names, in the order of a run. An entry that does not fit, and a step that has no
/// entry, are each an `Error` at their place in the file.
std::vector<Pick> replay(const PlanRecord& record, const Alternatives& alternatives);

struct PartialReplay {
  std::vector<Pick> picks;
  /// The messages that `replay` would have thrown.
  std::vector<std::string> misfits;
};

/// The same, but a step with no entry that fits runs as `fallback` has chosen.
PartialReplay replay_what_fits(const PlanRecord& record, const Choices& fallback);

}  // namespace netrun::backend
