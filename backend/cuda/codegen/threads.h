#pragma once

#include <vector>

#include "backend/cuda/codegen/schedule.h"

namespace netrun::backend::cuda {

/// Where the elements of a thread's lanes lie in a tensor.
struct Places {
  std::vector<ir::Extent> subscripts;
  /// One of these is negative where a lane overshoots, and stores nothing.
  std::vector<ir::Extent> margins;
};

/// Which elements each thread of a schedule computes. A thread's number is a mixed-radix number, and the
/// subscripts of its elements are linear in the digits, which keeps offsets and guards simple.
struct ThreadMap {
  /// The fastest first.
  std::vector<ir::Symbol> digits;
  /// A thread's place in its team.
  ir::Symbol member;
  /// Numbers the elements of its tile.
  ir::Symbol lane;
  /// In the output, whose padding they also cover. They differ only in an exchange.
  Places computed;
  Places stored;
  /// The same elements in an exchange's shared memory, and how many that holds.
  Places written;
  Places read;
  std::int64_t shared_elements = 0;

  ir::Extent tiles;
  int block_threads = 0;
  ir::Extent blocks;
};

ThreadMap map_threads(const Problem& problem, const Schedule& schedule, const Target& target);

/// The digits and the member of thread number `thread`. Threads past the last tile repeat it.
ir::Substitution place_of(const ThreadMap& map, const Schedule& schedule, const ir::Extent& thread);

/// The same as numbers, at the typical size.
ir::Substitution typical_place_of(const ThreadMap& map, const Schedule& schedule, std::int64_t thread);

/// Holds for the threads that store a tile: the first of each team, if that has a tile of its own.
ir::Expr stores_tile(const ThreadMap& map, const Schedule& schedule, const ir::Extent& thread);

}  // namespace netrun::backend::cuda
