#include "cli/summary.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace netrun::cli {

Statistics statistics_of(const Tensor& tensor) {
  const Tensor values = tensor.to(Type::f64);
  Statistics result{.min = NAN, .max = NAN};
  double count = 0;
  double squares = 0;
  for (const double value : values.elements<double>()) {
    if (!std::isfinite(value)) {
      ++(std::isnan(value) ? result.nans : result.infinities);
      continue;
    }
    result.min = std::fmin(result.min, value);
    result.max = std::fmax(result.max, value);
    // Welford's update, which keeps a small spread around a large mean.
    const double step = value - result.mean;
    result.mean += step / ++count;
    squares += step * (value - result.mean);
  }
  if (count == 0) result.mean = NAN;
  result.deviation = count == 0 ? NAN : std::sqrt(squares / count);
  return result;
}

std::vector<std::vector<Score>> best_five(const Tensor& tensor) {
  const Tensor converted = tensor.to(Type::f64);
  const std::span<double> values = converted.elements<double>();
  const std::size_t width = tensor.shape().back();
  const auto rank = [](const Score& score) {
    const bool is_number = !std::isnan(score.value);
    return std::tuple(is_number, is_number ? -score.value : 0, score.index);
  };
  std::vector<std::vector<Score>> rows;
  std::vector<Score> row(width);
  for (std::size_t start = 0; start < values.size(); start += width) {
    for (std::size_t i = 0; i < width; ++i) row[i] = {i, values[start + i]};
    std::vector<Score>& best = rows.emplace_back(std::min<std::size_t>(width, 5));
    std::partial_sort_copy(row.begin(), row.end(), best.begin(), best.end(),
                           [&](const Score& a, const Score& b) { return rank(a) < rank(b); });
  }
  return rows;
}

}  // namespace netrun::cli
