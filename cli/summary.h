#pragma once

#include <netrun/netrun.h>

#include <vector>

// What is shown of an output that is too large to show whole.

namespace netrun::cli {

inline bool is_small(const Tensor& tensor) { return tensor.size() <= 100; }

struct Statistics {
  /// Of the finite elements; NaN if there are none.
  double min = 0;
  double max = 0;
  double mean = 0;
  double deviation = 0;
  std::int64_t nans = 0;
  std::int64_t infinities = 0;
};

Statistics statistics_of(const Tensor& tensor);

struct Score {
  std::size_t index = 0;
  double value = 0;
};

/// The five largest elements of each row along the last axis. NaN counts as the largest, so that it shows.
std::vector<std::vector<Score>> best_five(const Tensor& tensor);

}  // namespace netrun::cli
