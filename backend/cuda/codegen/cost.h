#pragma once

#include "backend/cuda/codegen/kernel.h"

namespace netrun::backend::cuda {

/// The launch, plus a little more than the longest of the times that memory, the caches, arithmetic and
/// latency each need.
double estimate_us(const Problem& problem, const Schedule& schedule, const GeneratedKernel& kernel,
                   const Target& target);

}  // namespace netrun::backend::cuda
