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

}  // namespace netrun::backend::cuda
