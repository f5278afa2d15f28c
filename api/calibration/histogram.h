#pragma once

#include <netrun/tensor.h>

#include <cstdint>
#include <limits>
#include <vector>

#include "ir/graph.h"

namespace netrun::api {

/// The magnitudes that a tensor has had, in constant memory. The order of the samples changes nothing.
class Histogram {
 public:
  /// Returns false, and adds nothing, if an element is NaN or infinite.
  [[nodiscard]] bool add(const Tensor& tensor);

  ir::Range min_max() const;
  /// Holds this percentage of the nonzero elements.
  ir::Range percentile(double percent) const;
  /// The range at which 128 levels lose the least information: the least Kullback-Leibler divergence.
  ir::Range entropy() const;

 private:
  void grow_to(float peak);
  /// The observed range, cut off at the end of the first `bins`.
  ir::Range clipped(std::size_t bins) const;
  double divergence(std::size_t bins) const;

  /// Zeros are left out, since every range holds them exactly.
  std::vector<std::int64_t> counts_ = std::vector<std::int64_t>(4096);
  /// The bins end at 2 to this power, so that growing merges whole bins.
  int exponent_ = -64;
  float least_ = std::numeric_limits<float>::infinity();
  float greatest_ = -std::numeric_limits<float>::infinity();
};

}  // namespace netrun::api
