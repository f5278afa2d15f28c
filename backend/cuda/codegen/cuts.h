#pragma once

#include <span>
#include <vector>

#include "backend/cuda/codegen/problem.h"

namespace netrun::backend::cuda {

/// One direction in the output's memory, and how it is cut among threads. A position along it is made of,
/// from the fastest: a place in a tile, one of `threads`, one of `repeats`, and a digit for all the rest.
/// These may overshoot the extent.
struct Cut {
  /// Neighbouring levels that count as one, from the innermost.
  std::vector<StoredAxis> levels;
  ir::Extent size = 1;
  /// Its typical value, which guides the schedule. Any schedule is right at any size.
  std::int64_t extent = 1;

  /// The neighbouring elements that one thread computes.
  int tile = 1;
  /// Consecutive threads fill a patch of this many tiles on each cut before they move on in memory order.
  std::int64_t threads = 1;
  /// A thread also computes its tile in this many neighbouring patches.
  int repeats = 1;

  std::int64_t tiles() const { return (extent + tile - 1) / tile; }
  /// The values of the last digit.
  ir::Extent rest() const { return ceil_div(size, tile * threads * repeats); }

  void append(const StoredAxis& level);
};

/// The output's levels, merged wherever every read also passes through them as through one. Never none.
std::vector<Cut> find_cuts(const Problem& problem);

/// For each cut, how many elements a step along it moves in the memory of `read`, or in the output's.
std::vector<std::int64_t> read_steps(const Problem& problem, std::span<const Cut> cuts, const ir::Expr& read);
std::vector<std::int64_t> output_steps(std::span<const Cut> cuts);

/// The smallest tile that is made of whole, aligned vectors in a tensor with these steps. They have `width`
/// elements, or as many as the steps allow.
std::vector<int> tile_of_vectors(std::span<const Cut> cuts, std::span<const std::int64_t> steps, int width);

/// Of the cuts that have several tiles, the one with the shortest step that is not 0; or the first.
std::size_t nearest_cut(std::span<const Cut> cuts, std::span<const std::int64_t> steps);

/// A size near `wanted` that cuts `extent` into equal parts, or into parts that overshoot it little.
int even_share(std::int64_t extent, int wanted);

}  // namespace netrun::backend::cuda
