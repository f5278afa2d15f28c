#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/codegen/cuts.h"
#include "backend/cuda/target.h"

namespace netrun::backend::cuda {

/// A block has one tile, which is long on the first cut and on `along_input`. Its threads compute it in the
/// order of the input, and then store it in the order of the output, so it passes through shared memory.
struct Exchange {
  static constexpr int threads = 256;

  std::size_t along_input = 0;
  /// How many neighbours a thread computes, and stores.
  int input_run = 1;
  int output_run = 1;
};

/// How a formula's elements are dealt out to threads.
struct Schedule {
  /// From the innermost outwards; never none.
  std::vector<Cut> cuts;
  std::optional<Exchange> exchange;

  /// A team of `members` threads, `member_stride` apart, shares each of the `shareable_reductions`.
  int members = 1;
  int member_stride = 1;
  /// The neighbouring terms that a member takes at once.
  int terms = 1;

  /// How many of a thread's elements are neighbours on the innermost cut.
  int run() const { return cuts[0].tile; }
  /// How many elements a thread computes.
  int lanes() const;
  /// Whether neighbouring threads take neighbouring terms rather than neighbouring outputs.
  bool runs_along_reduction() const { return members > 1 && member_stride == 1 && run() == 1; }
};

/// Such as `tile8x4_by4x7`. Distinct for the schedules of one problem.
std::string to_string(const Schedule& schedule);

/// The few schedules that are worth generating for an output that is not empty; never none.
std::vector<Schedule> propose_schedules(const Problem& problem, const Target& target);

}  // namespace netrun::backend::cuda
