#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ir/extent.h"

namespace netrun::backend::cuda {

/// The extents that a general kernel takes as an argument, so that the host works them out once for each
/// shape. Its code finds them in an array `sizes` of `Size` (kernels/types.cuh).
class SizeTable {
 public:
  /// Such as `sizes[2]`, for an extent that uses no index.
  std::string name_of(const ir::Extent& extent);

  std::size_t count() const { return extents_.size(); }
  /// The array's contents.
  std::vector<std::byte> bytes(const ir::Dims& dims) const;

 private:
  std::vector<ir::Extent> extents_;
};

}  // namespace netrun::backend::cuda
