#include "backend/planning/regions.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "ir/analysis.h"
#include "ir/control.h"

namespace netrun::backend {
namespace {

std::string title_of(const ir::Graph& graph, const ir::Node& node) {
  if (!node.name.empty()) return node.name;
  if (std::string operation = ir::operation_name(node); !operation.empty()) return operation;
  const std::string& result = graph.values[node.outputs.front()].name;
  return result.empty() ? "formula" : result;
}

}  // namespace

Regions::Regions(const ir::Graph& graph) : graph_(&graph), uses_(graph) {
  int number = 0;
  for (const ir::Node& node : graph.nodes) {
    const bool is_constant = node.as<ir::Constant>() != nullptr;
    labels_.push_back(is_constant ? "" : fmt::format("{}.{}", title_of(graph, node), ++number));
  }
}

Step Regions::cut(std::span<const int> nodes) const {
  Step step;
  ir::Graph& region = step.region;
  std::map<ir::ValueId, ir::ValueId> inner;
  const auto define = [&](ir::ValueId value) {
    return inner[value] = region.add_value(graph_->values[value]);
  };
  const auto use = [&](ir::ValueId value) {
    if (const auto known = inner.find(value); known != inner.end()) return known->second;
    const int producer = uses_.producer(value);
    if (producer >= 0 && graph_->nodes[producer].as<ir::Constant>() != nullptr) {
      region.nodes.push_back(graph_->nodes[producer]);
      region.nodes.back().outputs = {define(value)};
    } else {
      region.inputs.push_back({.name = fmt::format("input{}", step.inputs.size()), .value = define(value)});
      step.inputs.push_back(value);
    }
    return inner[value];
  };

  for (const int position : nodes) {
    ir::Node node = graph_->nodes[position];
    // The bodies of a general plan are general too, whatever their extents.
    if (!graph_->dimensions.empty() && (ir::is_branch_or_loop(node) || uses_dimensions(*graph_, node)))
      region.dimensions = graph_->dimensions;
    for (ir::ValueId& value : node.inputs) value = use(value);
    for (ir::ValueId& value : node.outputs) value = define(value);
    region.nodes.push_back(std::move(node));
    step.name += (step.name.empty() ? "" : "+") + labels_[position];
  }
  const auto is_inside = [&](int position) { return std::ranges::binary_search(nodes, position); };
  for (const int position : nodes) {
    for (const ir::ValueId value : graph_->nodes[position].outputs) {
      const bool leaves = uses_.is_output(value) || !std::ranges::all_of(uses_.consumers(value), is_inside);
      if (position != nodes.back() && !leaves) continue;
      region.outputs.push_back({.name = fmt::format("output{}", step.outputs.size()), .value = inner[value]});
      step.outputs.push_back(value);
    }
  }
  return step;
}

}  // namespace netrun::backend
