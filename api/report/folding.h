#pragma once

#include "api/report/outline.h"

namespace netrun::report {

/// `length` steps from `first` on, which the run goes through `rounds` times with other weights.
struct Stretch {
  int first = 0;
  int length = 1;
  int rounds = 1;

  int end() const { return first + length * rounds; }
};

/// Covers all steps in order. A round repeats the steps of the one before, and reads from it.
std::vector<Stretch> fold(const std::vector<OutlinedStep>& steps);

}  // namespace netrun::report
