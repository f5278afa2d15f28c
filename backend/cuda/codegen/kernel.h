#pragma once

#include <string>
#include <vector>

#include "backend/cuda/codegen/sizes.h"
#include "backend/cuda/codegen/threads.h"
#include "backend/cuda/codegen/work.h"

namespace netrun::backend::cuda {

/// A formula under one schedule. Its parameters are a pointer for each source, one for the output, a
/// `Fault` if it `reports_faults`, and its `sizes` if it has any.
struct GeneratedKernel {
  std::string source;
  ThreadMap threads;
  /// Pair up with the problem's sources; those of constants bear the layouts chosen for them.
  std::vector<ir::Value> operands;
  bool reports_faults = false;
  SizeTable sizes;
  ThreadWork work;
};

/// The problem's output is not empty.
GeneratedKernel generate_kernel(const Problem& problem, const Schedule& schedule, const Target& target);

}  // namespace netrun::backend::cuda
