#pragma once

#include <functional>
#include <span>
#include <vector>

#include "backend/tuning/rig.h"

namespace netrun::backend {

/// One option, timed against the one that is chosen.
struct Standing {
  Option option = split;
  /// What it adds to a run for each unit of the group.
  double change_us = 0;
  /// Faster in nearly every one of several timings.
  bool beats_incumbent = false;
};

/// Times options of a unit, which are bound, in their chain and against the chosen one. It aims to take
/// `allowance_ms`, and starts no more options once `is_late`. Returns the fastest first.
std::vector<Standing> race(Rig& rig, const Choices& choices, int unit, std::span<const Option> challengers,
                           double allowance_ms, const std::function<bool()>& is_late);

}  // namespace netrun::backend
