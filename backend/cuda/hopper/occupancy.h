#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/cuda/target.h"

// How a Hopper multiprocessor's registers and shared memory divide among thread blocks.

namespace netrun::backend::cuda {

inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// Each quarter of a multiprocessor has 512 registers for each lane, and warps are dealt out to the quarters.
inline int registers_each(int warps) {
  return std::min(248, 512 / static_cast<int>(ceil_div(warps, 4)) / 8 * 8);
}

inline std::int64_t shared_bytes_each(int blocks, const Target& target) {
  constexpr std::size_t reserved_bytes = 1024;
  return static_cast<std::int64_t>((target.shared_bytes + reserved_bytes) / blocks - reserved_bytes);
}

}  // namespace netrun::backend::cuda
