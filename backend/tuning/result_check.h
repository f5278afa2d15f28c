#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/tuning/rig.h"

namespace netrun::backend {

struct WrongResult {
  Option option = split;
  /// How far it is from the reference.
  std::string detail;
};

/// Runs each of a unit's options, which are bound, on the unit's real inputs, and returns those whose results
/// are wrong. The reference decides, but is spared where the results agree with each other and either come
/// from two providers or would take it long.
std::vector<WrongResult> find_wrong_results(Rig& rig, const Choices& choices, int unit,
                                            std::span<const Option> options);

}  // namespace netrun::backend
