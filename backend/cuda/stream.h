#pragma once

#include <memory>

#include "backend/cuda/context.h"
#include "backend/device.h"

namespace netrun::backend::cuda {

std::unique_ptr<Stream> make_stream(std::shared_ptr<Context> context);

/// The context of a stream that `make_stream` made.
Context& context_of(Stream& stream);

}  // namespace netrun::backend::cuda
