#include "backend/cuda/codegen/lanes.h"

#include <algorithm>

#include "ir/extent/builder.h"

namespace netrun::backend::cuda {

// Substitution is slow, so only the terms that use the lane go through it, and those recur from read to read.
std::vector<ir::Extent> Lanes::spread(const ir::Extent& extent) {
  const auto uses_lane = [&](const ir::Factor& factor) {
    return factor.symbol == lane_ || factor.left.uses(lane_) || factor.right.uses(lane_);
  };
  std::vector<ir::Term> varying;
  std::vector<ir::Term> fixed;
  for (const ir::Term& term : extent.terms()) {
    (std::ranges::any_of(term.factors, uses_lane) ? varying : fixed).push_back(term);
  }
  const ir::Extent part = ir::ExtentBuilder::make(0, std::move(varying));
  const ir::Extent rest = ir::ExtentBuilder::make(extent.offset(), std::move(fixed));
  std::vector<ir::Extent>& parts = known_[part];
  for (auto lane = static_cast<std::int64_t>(parts.size()); parts.size() < count(); ++lane) {
    parts.push_back(part.substitute({{lane_, lane}}));
  }
  std::vector<ir::Extent> values;
  for (const ir::Extent& value : parts) values.push_back(rest + value);
  return values;
}

}  // namespace netrun::backend::cuda
