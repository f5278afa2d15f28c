// What the host passes to the layer norm kernel. Host code includes this too, so it is plain C++.
#pragma once

namespace hopper {

struct NormArguments {
  /// If it is not null, only this many of the rows matter.
  const int* live_rows = nullptr;
  unsigned rows = 0;
  float epsilon = 0;
  /// Start from the last rows, which the step before has just left in L2.
  bool backwards = false;
};

}  // namespace hopper
