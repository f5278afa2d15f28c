#pragma once

#include <optional>
#include <set>
#include <string>

#include "backend/cuda/codegen/problem.h"
#include "backend/tactic.h"

// Rows whose length follows a dimension start anywhere, so a general kernel moves their elements one by one.
// A second kernel serves the round sizes, at which they are whole vectors.

namespace netrun::backend::cuda {

/// A problem in which each of `dimensions` counts vectors, not elements.
struct AlignedProblem {
  Problem problem;
  std::set<std::string> dimensions;
};

/// Nothing if no tensor's innermost axis follows a dimension.
std::optional<AlignedProblem> align_rows(const Problem& problem);

/// Makes `tactic` hand over to `aligned`, a tactic of that problem, wherever it applies and is the quicker.
void use_where_aligned(Tactic& tactic, const Tactic& aligned, const std::set<std::string>& dimensions);

}  // namespace netrun::backend::cuda
