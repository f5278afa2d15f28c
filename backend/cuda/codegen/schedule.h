#pragma once

#include <string>
#include <vector>

#include "backend/cuda/codegen/problem.h"
#include "backend/cuda/target.h"

namespace netrun::backend::cuda {

constexpr int warp_size = 32;

/// How a formula's elements are dealt out to threads. Levels are positions in the output's `stored_axes`.
/// A thread computes a tile of `run` by `rows` elements, and both divide their levels' extents.
struct Schedule {
  /// Neighbours in the output's memory.
  int run = 1;
  /// This many of the innermost levels count as one, where only their product is a multiple of `run`.
  int merged_levels = 1;

  /// The tile's second direction, or 0 for none. Either it is the contiguous one of an input, so that the
  /// tile is transposed in registers, or the rows have loads in common.
  int row_level = 0;
  int rows = 1;
  /// Only this many consecutive threads lie along the runs before the next ones move along the rows, so that
  /// a warp fills whole sectors in both directions. 0 means that threads follow the output's memory.
  int threads_along_run = 0;

  /// A team of `members` threads, `member_stride` apart, shares each of the `shareable_reductions`.
  int members = 1;
  int member_stride = 1;
  /// The neighbouring terms that a member takes at once.
  int terms = 1;

  int lanes() const { return run * rows; }
  /// Whether neighbouring threads take neighbouring terms rather than neighbouring outputs.
  bool runs_along_reduction() const { return members > 1 && member_stride == 1 && run == 1; }
  bool operator==(const Schedule&) const = default;
};

/// Such as `run8_rows4`. Distinct for the schedules of one problem.
std::string to_string(const Schedule& schedule);

/// The few schedules that are worth generating for an output that is not empty; never none.
std::vector<Schedule> propose_schedules(const Problem& problem, const Target& target);

}  // namespace netrun::backend::cuda
