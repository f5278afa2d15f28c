#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/graph.h"

namespace netrun::backend {

/// Some elements of a value's buffer, quick to fetch from a device: all of a small one, and of a large one
/// its ends and some stretches between. Padding is left out.
class Sample {
 public:
  explicit Sample(const ir::Value& value);

  /// Copies the buffer's bytes from an offset on.
  using Fetch = std::function<void(std::span<std::byte> to, std::size_t offset)>;

  /// The elements from a buffer in the value's layout that holds `type`.
  Tensor take(Type type, const Fetch& fetch) const;

 private:
  std::vector<std::int64_t> starts_;
  std::int64_t length_ = 0;
  /// Positions in the stretches, put end to end, that are not padding.
  std::vector<std::int64_t> kept_;
};

}  // namespace netrun::backend
