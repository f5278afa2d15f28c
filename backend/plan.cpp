#include "backend/plan.h"

#include <algorithm>
#include <set>

#include "ir/quantization.h"

namespace netrun::backend {

void try_library(const PlannedStep& step, void* stand_in, Stream& stream) {
  if (step.tactic.startup_us == 0) return;
  step.tactic.bind({.inputs = std::vector(step.inputs.size(), stand_in),
                    .outputs = std::vector(step.outputs.size(), stand_in),
                    .constants = std::vector(step.tactic.constants.size(), stand_in),
                    .workspace = stand_in},
                   stream);
}

bool is_aliased(const ir::Graph& graph, std::size_t input) {
  return std::ranges::count(graph.outputs, std::optional(static_cast<int>(input)), &ir::Port::alias) > 0;
}

std::vector<ir::Location> locations_of(const Step& step) {
  std::vector<ir::Location> locations;
  for (const ir::Node& node : step.region.nodes) {
    if (node.as<ir::Constant>() != nullptr) continue;
    for (const ir::Location& location : node.locations) {
      const auto is_same = [&](const ir::Location& other) {
        return other.source == location.source && other.line == location.line &&
               other.column == location.column;
      };
      if (location.line > 0 && std::ranges::none_of(locations, is_same)) locations.push_back(location);
    }
  }
  return locations;
}

std::vector<int> lines_of(const Step& step) {
  std::set<int> lines;
  for (const ir::Location& location : locations_of(step)) lines.insert(location.line);
  return {lines.begin(), lines.end()};
}

Diagnostic diagnose(const Step& step, std::string message) {
  const std::vector<ir::Location> locations = locations_of(step);
  return ir::diagnose(locations.empty() ? ir::Location{} : locations.front(), std::move(message));
}

Type precision_of(const Step& step) {
  const ir::Graph& region = step.region;
  if (const auto product = std::ranges::find_if(region.nodes, ir::is_product); product != region.nodes.end())
    return region.values[product->inputs.front()].type;
  for (const ir::Node& node : region.nodes) {
    if (node.as<ir::Call>() != nullptr) return region.values[node.outputs.front()].type;
  }
  return region.values[region.outputs.front().value].type;
}

}  // namespace netrun::backend
