#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/cuda/launch.h"
#include "backend/cuda/target.h"

// How a Hopper multiprocessor's registers and shared memory divide among thread blocks.

namespace netrun::backend::cuda {

/// Under load, for the cost models.
inline constexpr double clocks_per_us = 1750;

/// Each quarter of a multiprocessor has 512 registers for each lane, and warps are dealt out to the quarters.
inline int registers_each(int warps) {
  return std::min(248, 512 / static_cast<int>(ceil_div(warps, 4)) / 8 * 8);
}

inline std::int64_t shared_bytes_each(int blocks, const Target& target) {
  constexpr std::size_t reserved_bytes = 1024;
  return static_cast<std::int64_t>((target.shared_bytes + reserved_bytes) / blocks - reserved_bytes);
}

/// Steps start long before their turn, wherever there is room, so a narrow one would make the next ones pile
/// up. This gives it half of every multiprocessor, as narrow products have; its kernel idles the extra
/// blocks.
inline LaunchShape with_even_places(LaunchShape shape, const Target& target) {
  const auto places = static_cast<unsigned>(target.multiprocessors);
  const auto half = static_cast<std::size_t>(shared_bytes_each(2, target));
  if (shape.grid[0] > places || shape.shared_bytes > half) return shape;
  shape.grid[0] = places;
  shape.shared_bytes = half;
  return shape;
}

}  // namespace netrun::backend::cuda
