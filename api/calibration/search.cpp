#include "api/calibration/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace netrun::api {
namespace {

/// Once a count is known to do, a smaller one is worth only a few more engines.
constexpr int most_refinements = 2;

double cosine_of(std::span<const double> a, std::span<const double> b) {
  const auto dot = [](auto x, auto y) { return std::inner_product(x.begin(), x.end(), y.begin(), 0.0); };
  if (std::ranges::equal(a, b)) return 1;
  const double cosine = dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
  return std::isfinite(cosine) ? cosine : 0;
}

}  // namespace

void Agreement::add(const Tensors& actual, const Tensors& expected) {
  for (const auto& [name, tensor] : expected) {
    std::vector<double>& cosines = cosines_[name];
    const Tensor a = actual.at(name).to(Type::f64);
    const Tensor b = tensor.to(Type::f64);
    if (a.shape() != b.shape() || b.size() == 0) {
      cosines.push_back(a.shape() == b.shape() ? 1 : 0);
      continue;
    }
    const std::int64_t length = b.size() / (b.shape().size() > 1 ? b.shape().front() : 1);
    for (std::int64_t first = 0; first < b.size(); first += length)
      cosines.push_back(cosine_of(a.elements<double>().subspan(first, length),
                                  b.elements<double>().subspan(first, length)));
  }
}

std::vector<Agreement::Score> Agreement::scores() const {
  std::vector<Score> scores;
  for (const auto& [name, cosines] : cosines_) {
    const auto count = static_cast<double>(cosines.size());
    const double mean = std::accumulate(cosines.begin(), cosines.end(), 0.0) / count;
    double spread = 0;
    for (const double cosine : cosines) spread += (cosine - mean) * (cosine - mean);
    scores.push_back({name, mean, 1 - mean + std::sqrt(spread / std::max(count - 1, 1.0) / count)});
  }
  return scores;
}

Agreement::Score Agreement::worst() const { return std::ranges::max(scores(), {}, &Score::error); }

double Agreement::total_error() const {
  double total = 0;
  for (const Score& score : scores()) total += std::max(1 - score.mean, 0.0);
  return total;
}

std::size_t count_to_keep(const std::vector<double>& harms, double budget,
                          const std::function<double(std::size_t)>& error_keeping) {
  std::vector<double> harm_left(harms.size() + 1);
  for (std::size_t i = harms.size(); i-- > 0;) harm_left[i] = harm_left[i + 1] + harms[i];
  struct Trial {
    std::size_t count = 0;
    double error = 0;
  };
  Trial failing{0, error_keeping(0)};
  Trial passing{harms.size(), 0};
  if (failing.error <= budget) return 0;
  for (int refinements = 0; refinements <= most_refinements;) {
    const double way = (budget - passing.error) / (failing.error - passing.error);
    const double allowed = std::lerp(harm_left[passing.count], harm_left[failing.count], way);
    std::size_t count = failing.count + 1;
    while (count < passing.count && harm_left[count] > allowed) ++count;
    if (count >= passing.count) break;
    const Trial trial{count, error_keeping(count)};
    (trial.error <= budget ? passing : failing) = trial;
    if (passing.count < harms.size()) ++refinements;
  }
  return passing.count;
}

}  // namespace netrun::api
