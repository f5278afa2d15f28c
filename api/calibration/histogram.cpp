#include "api/calibration/histogram.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace netrun::api {
namespace {

/// The magnitudes that i8 can tell apart.
constexpr std::size_t levels = 128;

double total_of(std::span<const std::int64_t> counts) {
  return std::accumulate(counts.begin(), counts.end(), 0.0);
}

}  // namespace

bool Histogram::add(const Tensor& tensor) {
  const Tensor wide = tensor.to(Type::f32);
  float least = least_;
  float greatest = greatest_;
  for (const float element : wide.elements<float>()) {
    if (!std::isfinite(element)) return false;
    least = std::min(least, element);
    greatest = std::max(greatest, element);
  }
  if (wide.size() == 0) return true;
  least_ = least;
  greatest_ = greatest;
  grow_to(std::max(-least, greatest));
  const float bins_per_unit = std::ldexp(static_cast<float>(counts_.size()), -exponent_);
  for (const float element : wide.elements<float>())
    counts_[static_cast<int>(std::abs(element) * bins_per_unit)] += element != 0 ? 1 : 0;
  return true;
}

void Histogram::grow_to(float peak) {
  for (; peak >= std::ldexp(1.0, exponent_); ++exponent_) {
    const std::size_t half = counts_.size() / 2;
    for (std::size_t bin = 0; bin < half; ++bin) counts_[bin] = counts_[2 * bin] + counts_[(2 * bin) + 1];
    std::ranges::fill(std::span(counts_).subspan(half), 0);
  }
}

ir::Range Histogram::clipped(std::size_t bins) const {
  if (least_ > greatest_) return {};
  const double limit = std::ldexp(static_cast<double>(bins) / static_cast<double>(counts_.size()), exponent_);
  return {std::clamp<double>(least_, -limit, limit), std::clamp<double>(greatest_, -limit, limit)};
}

ir::Range Histogram::min_max() const { return clipped(counts_.size()); }

ir::Range Histogram::percentile(double percent) const {
  const double wanted = total_of(counts_) * (percent / 100);
  std::size_t bins = 0;
  for (double held = 0; held < wanted && bins < counts_.size(); ++bins)
    held += static_cast<double>(counts_[bins]);
  return clipped(bins);
}

/// Between the first `bins`, with all that is clipped in the last of them, and those bins at 128 levels, each
/// spread evenly over the bins of its own that are not empty.
double Histogram::divergence(std::size_t bins) const {
  const std::span<const std::int64_t> counts(counts_);
  const double total = total_of(counts);
  const double inside = total_of(counts.first(bins));
  const std::size_t width = bins / levels;
  double sum = 0;
  for (std::size_t first = 0; first < bins; first += width) {
    const double level = total_of(counts.subspan(first, width));
    std::vector<double> actual(&counts[first], &counts[first] + width);
    if (first + width == bins) actual.back() += total - inside;
    std::erase(actual, 0);
    if (!actual.empty() && level == 0) return HUGE_VAL;
    const double coded = level / static_cast<double>(actual.size()) / inside;
    for (const double count : actual) sum += count / total * std::log(count / total / coded);
  }
  return sum;
}

ir::Range Histogram::entropy() const {
  std::size_t best = counts_.size();
  double least = divergence(best);
  // A tensor of a few distinct values diverges least when it is clipped to one, so most must stay in range.
  const double most = 0.99 * total_of(counts_);
  for (std::size_t bins = best - levels; bins > 0 && total_of(std::span(counts_).first(bins)) >= most;
       bins -= levels) {
    const double own = divergence(bins);
    if (own < least) std::tie(best, least) = std::pair(bins, own);
  }
  return clipped(best);
}

}  // namespace netrun::api
