#include "backend/planning/selection.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/dimensions.h"
#include "backend/fitting.h"

namespace netrun::backend {
namespace {

/// The same values and nodes, with the extents that a selector should see.
ir::Graph with_constant_shapes(ir::Graph graph, const ir::Dims& dims) {
  for (ir::Value& value : graph.values) value.shape = ir::to_shape(shape_at(graph, value.shape, dims));
  return graph;
}

void keep_selected(Unit& unit, const std::vector<std::size_t>& positions) {
  for (const std::size_t position : positions) {
    if (position < unit.tactics.size()) continue;
    throw Error(fmt::format("the selector chose candidate {} of step '{}', which has only {}", position,
                            unit.step.name, unit.tactics.size()));
  }
  std::vector<Tactic> kept;
  for (std::size_t i = 0; i < unit.tactics.size(); ++i) {
    if (std::ranges::count(positions, i) > 0) kept.push_back(std::move(unit.tactics[i]));
  }
  unit.tactics = std::move(kept);
}

}  // namespace

bool is_allowed(const Tactic& tactic, const Options& options) {
  return (options.providers.empty() || std::ranges::count(options.providers, tactic.provider) > 0) &&
         tactic.workspace <= options.max_workspace.value_or(tactic.workspace);
}

Alternatives select_alternatives(const ir::Graph& graph, const ir::Dims& dims, const Device& device,
                                 const Options& options) {
  const ir::Graph shown = options.select ? with_constant_shapes(graph, dims) : ir::Graph{};
  return find_alternatives(graph, device, options.restrictions(), [&](Unit& unit) {
    std::erase_if(unit.tactics, [&](const Tactic& tactic) { return !is_allowed(tactic, options); });
    if (options.select && !unit.tactics.empty())
      keep_selected(unit, options.select(dims, shown, fit_step(unit.step, dims), unit.tactics));
  });
}

}  // namespace netrun::backend
