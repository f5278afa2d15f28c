#pragma once

#include <vector>

#include "ir/extent.h"

namespace netrun::backend::cuda {

/// One load or store instruction.
struct Access {
  /// Its position among the emitter's operands, or -1 for a store.
  int operand = -1;
  /// In bytes.
  ir::Extent offset;
  int bytes = 0;
  /// How often the loops around it run it.
  double count = 1;
};

/// What one thread does when it runs an emitter's statements, for the cost model.
struct ThreadWork {
  double instructions = 0;
  /// How many times it waits for memory inside loops.
  double round_trips = 0;
  std::vector<Access> accesses;
};

}  // namespace netrun::backend::cuda
