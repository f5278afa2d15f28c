#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <typeindex>
#include <vector>

#include "backend/device.h"

struct CUstream_st;

namespace netrun::backend::cuda {

struct LaunchShape {
  std::array<unsigned, 3> grid{1, 1, 1};
  unsigned threads = 1;
  /// Blocks in a cluster, along x.
  unsigned cluster = 1;
  std::size_t shared_bytes = 0;
  /// A block's extents along y and z; `threads` is the one along x.
  std::array<unsigned, 2> thread_layers{1, 1};
};

/// The bytes of each of a kernel's parameters.
class Arguments {
 public:
  template <class T>
  Arguments& add(const T& value) {
    const auto* bytes = reinterpret_cast<const std::byte*>(&value);
    values_.emplace_back(bytes, bytes + sizeof(T));
    return *this;
  }

  /// A parameter whose size only its generated code knows. Nothing is added if it is empty.
  Arguments& add(const std::vector<std::byte>& bytes) {
    if (!bytes.empty()) values_.push_back(bytes);
    return *this;
  }

  const std::vector<std::vector<std::byte>>& values() const { return values_; }

 private:
  std::vector<std::vector<std::byte>> values_;
};

/// Launches the `extern "C"` function `kernel` of `source`, which may include the headers in `kernels/`.
/// It starts while the step before it still runs: every kernel calls `wait_for_previous_step()`
/// (`kernels/dependency.cuh`), and before that reads only constants and writes no global memory.
Launch bind_kernel(Stream& stream, const std::string& source, const LaunchShape& shape, Arguments arguments);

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
