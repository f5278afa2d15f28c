#pragma once

#include <string_view>

#include "backend/device.h"

namespace netrun::backend {

/// What a region must do, whatever its tactic. A multiply-add is two operations.
struct Work {
  /// In convolutions and matmuls of TF32 or narrower types. One in 8 bits counts as half.
  double matrix_operations = 0;
  double scalar_operations = 0;
  /// Of its ports and constants.
  double bytes = 0;
};

Work work_of(const ir::Graph& region);

/// The least time that a step can take.
struct Floor {
  double us = 0;
  /// `operations`, `bytes` or `launch`.
  std::string_view bound;
};

Floor floor_of(const Step& step, const Limits& limits);

}  // namespace netrun::backend
