#pragma once

#include <cstddef>

#include "backend/device.h"

namespace netrun::backend::cuda {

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

}  // namespace netrun::backend::cuda
