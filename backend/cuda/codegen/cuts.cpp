#include "backend/cuda/codegen/cuts.h"

#include <algorithm>
#include <numeric>

#include "ir/analysis.h"

namespace netrun::backend::cuda {
namespace {

std::int64_t step_along(const Problem& problem, const ir::Expr& read, const StoredAxis& level) {
  return step_of(problem, read, problem.formula.indices[level.axis], level.scale);
}

/// Whether the level is a whole axis whose index takes part in no arithmetic, as in a window or a pad.
bool is_plain(const Problem& problem, const StoredAxis& level) {
  const ir::Symbol& index = problem.formula.indices[level.axis];
  return index.extent() == level.extent && level.scale == 1 &&
         !any_node(problem.formula.body,
                   [&](const ir::ExprNode& node) { return node.extent.uses(index) && node.extent != index; });
}

bool can_merge(const Problem& problem, const StoredAxis& inner, const StoredAxis& outer) {
  if (!is_plain(problem, inner) || !is_plain(problem, outer)) return false;
  return std::ranges::all_of(reads_of(problem.formula.body), [&](const ir::Expr& read) {
    // Only the last step shows whether an operand cuts the axis into blocks.
    const std::int64_t step = step_along(problem, read, inner);
    const ir::Symbol& index = problem.formula.indices[inner.axis];
    const std::int64_t extent = inner.extent.typical();
    return step_along(problem, read, outer) == step * extent &&
           step_of(problem, read, index, extent - 1) == step * (extent - 1);
  });
}

}  // namespace

void Cut::append(const StoredAxis& level) {
  levels.push_back(level);
  size = size * level.extent;
  extent = std::max<std::int64_t>(size.typical(), 1);
}

std::vector<Cut> find_cuts(const Problem& problem) {
  std::vector<Cut> cuts;
  for (const StoredAxis& level : stored_axes(problem.output)) {
    if (cuts.empty() || !can_merge(problem, cuts.back().levels.back(), level)) cuts.emplace_back();
    cuts.back().append(level);
  }
  if (cuts.empty()) cuts.emplace_back();
  return cuts;
}

std::vector<std::int64_t> read_steps(const Problem& problem, std::span<const Cut> cuts,
                                     const ir::Expr& read) {
  std::vector<std::int64_t> steps;
  for (const Cut& cut : cuts)
    steps.push_back(cut.levels.empty() ? 0 : step_along(problem, read, cut.levels[0]));
  return steps;
}

std::vector<std::int64_t> output_steps(std::span<const Cut> cuts) {
  std::vector<std::int64_t> steps{1};
  for (const Cut& cut : cuts) steps.push_back(steps.back() * cut.extent);
  steps.pop_back();
  return steps;
}

std::vector<int> tile_of_vectors(std::span<const Cut> cuts, std::span<const std::int64_t> steps, int width) {
  // A long step must keep the alignment, and so must the end of the outermost cut.
  std::int64_t aligned = width;
  const auto outermost = static_cast<std::size_t>(std::ranges::max_element(steps) - steps.begin());
  for (const std::int64_t step : steps) aligned = step < width ? aligned : std::gcd(aligned, step);
  aligned = std::gcd(aligned, steps[outermost] * cuts[outermost].extent);

  std::vector<int> tile(cuts.size(), 1);
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    if (steps[i] == 0 || steps[i] >= width) continue;
    std::int64_t count = aligned / std::gcd(aligned, steps[i]);
    // A cut that ends inside a vector is taken whole.
    std::int64_t next = width;
    for (const std::int64_t step : steps) next = step > steps[i] ? std::min(next, step) : next;
    if (next < width) count = next / steps[i];
    tile[i] = static_cast<int>(std::min(count, cuts[i].extent));
  }
  return tile;
}

std::size_t nearest_cut(std::span<const Cut> cuts, std::span<const std::int64_t> steps) {
  std::optional<std::size_t> nearest;
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    if (steps[i] > 0 && cuts[i].tiles() > 1 && (!nearest || steps[i] < steps[*nearest])) nearest = i;
  }
  return nearest.value_or(0);
}

int even_share(std::int64_t extent, int wanted) {
  const int slack = wanted / 4;
  if (extent <= wanted + slack) return static_cast<int>(extent);
  for (int distance = 0; distance <= slack; ++distance) {
    for (const int size : {wanted - distance, wanted + distance}) {
      if (extent % size == 0) return size;
    }
  }
  const std::int64_t parts = (extent + wanted - 1) / wanted;
  return static_cast<int>((extent + parts - 1) / parts);
}

}  // namespace netrun::backend::cuda
