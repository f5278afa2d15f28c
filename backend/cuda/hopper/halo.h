#pragma once

#include <vector>

#include "backend/cuda/hopper/product.h"
#include "kernels/hopper/arguments.cuh"

namespace netrun::backend::cuda {

/// A convolution in the form that `hopper::Halo` describes.
struct HaloForm {
  /// Along the axes that share, reads each position of the padded image once, as a window of 1 would.
  Factor padded;
  std::int64_t rows = 0;
  /// All but the stages.
  hopper::Halo halo;

  /// How many rows the last tap lies beyond the first.
  int reach() const { return static_cast<int>(halo.tap_rows[halo.taps - 1]); }
};

/// One for each number of taps that can share, the most first.
std::vector<HaloForm> halo_forms(std::span<const Factor> factors);

}  // namespace netrun::backend::cuda
