#pragma once

#include <memory>
#include <typeindex>

#include "backend/cuda/context.h"
#include "backend/device.h"

namespace netrun::backend::cuda {

std::unique_ptr<Stream> make_stream(std::shared_ptr<Context> context);

/// The context of a stream that `make_stream` made.
Context& context_of(Stream& stream);

CUstream_st* native_stream(Stream& stream);

/// Empty at first; lives as long as the stream, and is destroyed with the stream's context current.
std::shared_ptr<void>& stream_slot(Stream& stream, std::type_index key);

/// The stream's one `T`, such as a library's handle, made from the native stream on first use.
template <class T>
T& stream_resource(Stream& stream) {
  std::shared_ptr<void>& slot = stream_slot(stream, typeid(T));
  if (!slot) slot = std::make_shared<T>(native_stream(stream));
  return *static_cast<T*>(slot.get());
}

}  // namespace netrun::backend::cuda
