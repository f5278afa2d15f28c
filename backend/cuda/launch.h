#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "backend/device.h"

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

}  // namespace netrun::backend::cuda
