#include "backend/engine/size_classes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/dimensions.h"
#include "ir/control.h"

namespace netrun::backend {
namespace {

/// A tensor of fewer elements takes about as long as one of this many, since latency decides.
constexpr double idle_elements = 1 << 14;
/// Beyond this many, any tiling fills the device many times over, so that larger sizes behave alike.
constexpr double ample_elements = 1 << 26;
/// A class is added while some shape has this many times more or less work than any class.
constexpr double widest_ratio = 2.2;
/// Each costs time to build and to load.
constexpr std::size_t most_added_classes = 6;
/// No class is spent on shapes with a larger tensor, which a range may allow but few devices could hold.
constexpr double most_elements = 1LL << 32;
constexpr int path_steps = 96;
constexpr int scattered_samples = 48;

double elements_of(const ir::Shape& shape, const ir::Dims& dims) {
  double elements = 1;
  for (const ir::Extent& extent : shape)
    elements *= static_cast<double>(std::max<std::int64_t>(extent.at(dims), 0));
  return elements;
}

// A position from 0 to 1 stands for a value in a dimension's range, on a logarithmic scale.

double logarithm(std::int64_t value) {
  return std::log(static_cast<double>(std::max<std::int64_t>(value, 1)));
}

double position_of(std::int64_t value, ir::Interval range) {
  const double span = logarithm(range.max) - logarithm(range.min);
  return span > 0 ? (logarithm(value) - logarithm(range.min)) / span : 0;
}

std::int64_t value_at(double position, ir::Interval range) {
  if (position >= 1) return range.max;
  const double value = std::exp(std::lerp(logarithm(range.min), logarithm(range.max), position));
  return std::clamp<std::int64_t>(std::llround(value), std::clamp<std::int64_t>(1, range.min, range.max),
                                  range.max);
}

/// From the least shape through `profile` to the greatest, with all dimensions growing together.
std::vector<ir::Dims> path_through(const ir::Graph& network, const ir::Dims& profile) {
  std::vector<ir::Dims> path(path_steps + 1);
  for (const ir::Dimension& dimension : network.dimensions) {
    const ir::Symbol& symbol = dimension.symbol;
    const double middle = position_of(profile.at(symbol.name()), symbol.range());
    for (int step = 0; step <= path_steps; ++step)
      path[step][symbol.name()] = value_at(middle + 2.0 * step / path_steps - 1, symbol.range());
  }
  path.erase(std::unique(path.begin(), path.end()), path.end());
  return path;
}

/// Spread evenly over all proportions, by steps that are irrational and differ for each dimension.
std::vector<ir::Dims> scatter(const ir::Graph& network) {
  std::vector<ir::Dims> shapes(scattered_samples);
  for (double root = 2; const ir::Dimension& dimension : network.dimensions) {
    const double step = std::cbrt(root++ + 0.5);
    for (int i = 0; i < scattered_samples; ++i)
      shapes[i][dimension.symbol.name()] = value_at(std::fmod(0.5 + i * step, 1), dimension.symbol.range());
  }
  return shapes;
}

}  // namespace

std::set<std::string> ranged_dimensions(const ir::Graph& network) {
  std::set<std::string> names;
  for (const ir::Dimension& dimension : network.dimensions) {
    if (dimension.symbol.range().min < dimension.symbol.range().max) names.insert(dimension.symbol.name());
  }
  return names;
}

SizeClasses::SizeClasses(const ir::Graph& network) : network_(&network) {
  const std::set<ir::Symbol> measured = ir::measured_symbols(network);
  for (const ir::Value& value : network.values) {
    if (std::ranges::none_of(value.shape, &ir::Extent::uses_dimensions) ||
        ir::uses_any(value.shape, measured))
      continue;
    ++shapes_[value.shape];
    extents_.insert(value.shape.begin(), value.shape.end());
  }
  for (const ir::Dims& profile : profiles_of(network)) classes_.push_back({profile});
  const auto is_unlikely = [&](const ir::Dims& dims) {
    const auto is_huge = [&](const auto& entry) { return elements_of(entry.first, dims) > most_elements; };
    try {
      return !has_extents_from(1, dims) || std::ranges::any_of(shapes_, is_huge);
    } catch (const Error&) {
      return true;  // An extent overflows.
    }
  };
  std::vector<ir::Dims> samples = path_through(network, classes_.front().typical);
  std::erase_if(samples, is_unlikely);
  add_classes(samples);

  if (ranged_dimensions(network).size() > 1) std::ranges::copy(scatter(network), std::back_inserter(samples));
  std::erase_if(samples, is_unlikely);
  for (SizeClass& size_class : classes_) size_class.samples = {size_class.typical};
  for (const ir::Dims& sample : samples) {
    std::vector<ir::Dims>& known = classes_[find(sample)].samples;
    if (std::ranges::count(known, sample) == 0) known.push_back(sample);
  }
}

void SizeClasses::add_classes(const std::vector<ir::Dims>& candidates) {
  const auto sort = [&] {
    std::ranges::stable_sort(classes_, {}, [&](const SizeClass& one) { return scale_of(one.typical); });
    scales_.clear();
    for (const SizeClass& one : classes_) scales_.push_back(scale_of(one.typical));
  };
  const auto distance = [&](const ir::Dims& dims) { return std::abs(scale_of(dims) - scales_[find(dims)]); };
  sort();
  for (std::size_t added = 0; added < most_added_classes && !candidates.empty(); ++added) {
    const ir::Dims& farthest = *std::ranges::max_element(candidates, {}, distance);
    if (distance(farthest) < std::log(widest_ratio)) break;
    // A class at the very end of the range would serve only one side.
    const auto spread = [&](const ir::Dims& dims) {
      const bool reaches = std::abs(scale_of(dims) - scale_of(farthest)) < std::log(widest_ratio) / 2;
      const bool is_end = &farthest == &candidates.front() || &farthest == &candidates.back();
      return reaches ? (is_end ? -distance(dims) : distance(dims)) : -std::numeric_limits<double>::infinity();
    };
    classes_.push_back({*std::ranges::max_element(candidates, {}, spread)});
    sort();
  }
}

double SizeClasses::scale_of(const ir::Dims& dims) const {
  double work = 1;
  for (const auto& [shape, count] : shapes_) {
    const double elements = elements_of(shape, dims);
    work += count * (idle_elements + elements / (1 + elements / ample_elements));
  }
  return std::log(work);
}

bool SizeClasses::has_extents_from(std::int64_t least, const ir::Dims& dims) const {
  return std::ranges::all_of(
      extents_, [&](const ir::Extent& extent) { return extent.constant() || extent.at(dims) >= least; });
}

std::size_t SizeClasses::find(const ir::Dims& dims) const {
  const double scale = scale_of(dims);
  return std::ranges::min_element(scales_, {}, [&](double own) { return std::abs(own - scale); }) -
         scales_.begin();
}

void SizeClasses::check(const ir::Dims& dims) const {
  ir::check_dimensions(*network_, dims);
  if (!has_extents_from(0, dims)) ir::specialize(*network_, dims);
}

}  // namespace netrun::backend
