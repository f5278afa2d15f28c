#pragma once

#include <cstddef>
#include <string>

#include "backend/device.h"

namespace netrun::backend::cuda {

inline constexpr int warp_size = 32;
/// What memory moves at least.
inline constexpr int sector_bytes = 32;
/// The kernels number rows in 32 bits, with room for a tile's overhang.
inline constexpr std::int64_t most_rows = std::int64_t{1} << 30;

inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// What tactics are planned against.
struct Target {
  /// 90 for sm_90.
  int architecture = 0;
  int multiprocessors = 0;
  /// The most that one block may have.
  std::size_t shared_bytes = 0;
  std::size_t l2_bytes = 0;
  Limits limits;

  bool is_hopper() const { return architecture == 90; }
};

/// A GPU as its driver describes it.
struct Hardware {
  int architecture = 0;
  int multiprocessors = 0;
  int shared_bytes = 0;
  int l2_bytes = 0;
  int clock_khz = 0;
  int memory_clock_khz = 0;
  int memory_bus_bits = 0;
};

/// Throws an `Error` for a GPU that is too old.
Target make_target(const Hardware& hardware);

/// The best-known GPU of an architecture such as `sm_90`, for building without one.
Target typical_target(const std::string& architecture);

}  // namespace netrun::backend::cuda
