#include "backend/plan.h"

#include <algorithm>
#include <set>

#include "ir/quantization.h"

namespace netrun::backend {

Storage storage_of(const ir::Value& value) {
  const auto scalars = static_cast<std::size_t>(ir::storage_size(value.layout, value.shape).value());
  return {.strides = ir::values(ir::vector_strides(value.layout, value.shape)),
          .vectorized_dim = value.layout.vector_axis,
          .components_per_element = value.layout.lanes,
          .bytes = scalars * size_of(value.type)};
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
  for (const ir::Node& node : region.nodes) {
    if (ir::is_eight_bit_product(region, node)) return region.values[node.inputs.front()].type;
    if (node.as<ir::Call>() != nullptr) return region.values[node.outputs.front()].type;
  }
  return region.values[region.outputs.front().value].type;
}

}  // namespace netrun::backend
