#include "frontend/onnx/ranges.h"

#include <netrun/error.h>

#include <algorithm>

namespace netrun::onnx {
namespace {

bool uses(const ir::Expr& condition, const ir::Symbol& dimension) {
  bool found = false;
  ir::visit(condition, [&](const ir::Expr& node) { found |= node->extent.uses(dimension); });
  return found;
}

bool fails_at(const ir::Expr& condition, const ir::Substitution& sizes) {
  try {
    const ir::Expr result = ir::substitute(condition, sizes);
    return result->op == ir::Op::literal && result->number == 0;
  } catch (const Error&) {
    return false;  // It divides by zero, so it says nothing.
  }
}

bool always_fails(const ir::Expr& condition, const ir::Symbol& dimension, ir::Interval range) {
  const ir::Extent size = range.min == range.max ? ir::Extent(range.min) : ir::Symbol::dimension("", range);
  return fails_at(condition, {{dimension, size}});
}

/// The largest count up to `most` for which `holds`, given that it holds for 0.
std::int64_t largest(std::int64_t most, const std::function<bool(std::int64_t)>& holds) {
  if (most == 0 || !holds(1)) return 0;
  std::int64_t low = 1;
  while (low < most) {
    const std::int64_t middle = most - ((most - low) / 2);
    holds(middle) ? low = middle : most = middle - 1;
  }
  return low;
}

}  // namespace

ir::Interval narrowed_range(const ir::Symbol& dimension, std::span<const ir::Check> checks) {
  ir::Interval range = dimension.range();
  for (const ir::Check& check : checks) {
    if (!uses(check.condition, dimension)) continue;
    range.min += largest(range.max - range.min, [&](std::int64_t count) {
      return always_fails(check.condition, dimension, {range.min, range.min + count - 1});
    });
    range.max -= largest(range.max - range.min, [&](std::int64_t count) {
      return always_fails(check.condition, dimension, {range.max - count + 1, range.max});
    });
  }
  return range;
}

std::set<ir::Symbol> unmatched_ones(const ir::Substitution& sizes, std::span<const ir::Check> checks) {
  std::set<ir::Symbol> ones;
  for (const ir::Check& check : checks) {
    if (check.condition->op != ir::Op::equal || !fails_at(check.condition, sizes)) continue;
    for (const auto& [dimension, size] : sizes) {
      if (size == 1 && uses(check.condition, dimension)) ones.insert(dimension);
    }
  }
  return ones;
}

ir::Substitution least_valid_sizes(const ir::Substitution& given, std::span<const ir::Symbol> dimensions,
                                   std::span<const ir::Check> checks) {
  constexpr std::int64_t most_tries = 1024;
  std::set<ir::Symbol> raised;
  for (std::int64_t size = 0; size <= most_tries; ++size) {
    ir::Substitution found;
    for (const ir::Symbol& dimension : raised)
      found.emplace(dimension, std::clamp(size, dimension.range().min, dimension.range().max));
    ir::Substitution all = given;
    all.insert(found.begin(), found.end());
    for (const ir::Symbol& dimension : dimensions) all.emplace(dimension, dimension.range().min);
    const auto failed =
        std::ranges::find_if(checks, [&](const ir::Check& check) { return fails_at(check.condition, all); });
    if (failed == checks.end()) return found;
    for (const ir::Symbol& dimension : dimensions) {
      if (!given.contains(dimension) && uses(failed->condition, dimension)) raised.insert(dimension);
    }
    if (raised.empty()) break;
  }
  return {};
}

}  // namespace netrun::onnx
