// The sizes and arguments of `gemm_pair`. Host code includes this too, so it is plain C++.
#pragma once

#include "kernels/hopper/arguments.cuh"

namespace hopper {

struct PairGeometry {
  static constexpr int kGroups = 2;
  static constexpr int kRows = kGroups * kSlabRows;
  static constexpr int kInputStages = 2;

  int spatial_axes = 0;
  /// Of the first product's K. Only the first `steps` of each hold channels.
  int blocks = 0;
  int steps = kBlockSteps;
  /// The first product's columns come in parts of one block, which are the second one's K.
  int parts = 0;
  int part_columns = 0;
  /// How many parts ahead the first tail's operands are loaded. It divides `parts`.
  int ahead = 1;
  /// Of the second product, rounded up to whole chunks.
  int columns = 0;
  int weight_stages = 0;
  bool stores_middle = false;

  constexpr int input_bytes() const { return blocks * kRows * kBlockBytes; }
  /// A stage holds both products' weights for one part.
  constexpr int weight_bytes() const { return (blocks * part_columns + columns) * kBlockBytes; }
  constexpr int shared_bytes() const {
    return kBarrierBytes + kInputStages * input_bytes() + weight_stages * weight_bytes();
  }
};

struct PairArguments {
  Source sources[kMaxSources];
  const char* first_weights = nullptr;
  /// With each block's channels in the order in which the first product's sums lie in registers.
  const char* second_weights = nullptr;
  unsigned rows = 0;
  bool backwards = false;
};

}  // namespace hopper
