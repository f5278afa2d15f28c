#pragma once

#include <memory>
#include <vector>

#include "backend/cuda/queue.h"
#include "backend/device.h"

namespace netrun::backend::cuda {

/// Captures launches that are bound to `queue` as one CUDA graph, or as several with the actions of
/// `Stream::interrupt` between them.
std::unique_ptr<Recording> record_graphs(std::shared_ptr<Context> context, std::shared_ptr<Queue> queue,
                                         std::vector<Launch> launches);

/// Captures `launch` and drops the result, so it runs nothing, and its addresses need not hold whole tensors.
/// The stream's context must be current.
void rehearse(CUstream stream, const Launch& launch);

}  // namespace netrun::backend::cuda
