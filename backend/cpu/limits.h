#pragma once

#include "backend/device.h"
#include "ir/parallel.h"

// Nominal rates for 3 GHz cores with AVX2. They rank tactics, and nothing is measured to get them.

namespace netrun::backend::cpu {

/// Over all cores.
inline double cycles_per_us() { return 3000.0 * ir::thread_count(); }

inline Limits processor_limits() {
  // Two multiply-adds of eight lanes a cycle. Narrow floats are computed in f32, so they are no faster.
  const double operations_per_us = 32 * cycles_per_us();
  return {.bytes_per_us = 16 * cycles_per_us(),
          .matrix_operations_per_us = operations_per_us,
          .scalar_operations_per_us = operations_per_us,
          .launch_us = 1};
}

}  // namespace netrun::backend::cpu
