#include "api/runtime/layers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "backend/dimensions.h"

namespace netrun::api {
namespace {

/// By value.
std::vector<std::string> tensor_names(const ir::Graph& graph) {
  std::vector<std::string> names;
  for (const ir::Value& value : graph.values) names.push_back(fmt::format("{}%{}", value.name, names.size()));
  for (const auto* ports : {&graph.outputs, &graph.inputs}) {
    for (const ir::Port& port : *ports) names[port.value] = port.name;
  }
  return names;
}

/// The positions of each layer's nodes, in the order of their first.
std::vector<std::vector<int>> find_layers(const ir::Graph& graph) {
  std::vector<std::vector<int>> layers;
  std::map<const ir::LayerUse*, std::size_t> positions;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const ir::Node& node = graph.nodes[i];
    if (node.as<ir::Constant>() != nullptr) continue;
    const std::size_t position =
        node.layer_use ? positions.emplace(node.layer_use.get(), layers.size()).first->second : layers.size();
    if (position == layers.size()) layers.emplace_back();
    layers[position].push_back(i);
  }
  return layers;
}

std::string kind_of(const ir::Node& node) {
  if (node.layer_use) return node.layer_use->kind;
  if (const auto* call = node.as<ir::Call>()) return call->layer;
  if (node.as<ir::Branch>() != nullptr) return "if";
  if (node.as<ir::Loop>() != nullptr) return "loop";
  return node.as<ir::Formula>() != nullptr ? "formula" : "primitive";
}

class LayerDescriber {
 public:
  LayerDescriber(const ir::Graph& graph, const Dims& dims)
      : graph_(graph), uses_(graph), names_(tensor_names(graph)) {
    for (const ir::Dimension& dimension : graph.dimensions)
      values_.emplace(dimension.symbol, dims.at(dimension.symbol.name()));
  }

  LayerInfo describe(const std::vector<int>& nodes) const {
    const ir::Node& last = graph_.nodes[nodes.back()];
    const Diagnostic at = ir::diagnose(ir::place_of(last), {});
    LayerInfo layer{.name = last.name.empty() ? graph_.values[last.outputs.front()].name : last.name,
                    .kind = kind_of(last),
                    .source = {at.file, at.line, at.source_line},
                    .metadata = last.metadata};
    if (last.layer_use) add_arguments(last.layer_use->arguments, layer);
    for (const int node : nodes) add_resolved_arguments(graph_.nodes[node], layer);
    add_tensors(nodes, layer);
    return layer;
  }

 private:
  /// An extent that depends on data counts as its upper bound.
  std::int64_t number(const ir::Extent& extent) const { return extent.substitute(values_).bounds().max; }

  std::vector<std::int64_t> numbers(std::span<const ir::Extent> extents) const {
    std::vector<std::int64_t> result;
    for (const ir::Extent& extent : extents) result.push_back(number(extent));
    return result;
  }

  Argument resolve(const ir::Extent& extent) const { return number(extent); }
  Argument resolve(const ir::Shape& shape) const { return numbers(shape); }
  Argument resolve(const auto& plain) const { return plain; }

  void add_arguments(const std::map<std::string, ir::Attribute>& attributes, LayerInfo& layer) const {
    for (const auto& [name, attribute] : attributes)
      layer.arguments[name] = std::visit([&](const auto& value) { return resolve(value); }, attribute);
  }

  /// A call has what the layer worked out from its arguments, such as the padding of each axis.
  void add_resolved_arguments(const ir::Node& node, LayerInfo& layer) const {
    const auto* call = node.as<ir::Call>();
    if (call == nullptr) return;
    add_arguments(call->attributes, layer);
    if (call->layer == "conv" || call->layer == "deconv")
      layer.arguments["window"] = numbers(std::span(graph_.values[node.inputs[1]].shape).subspan(2));
  }

  ValueInfo describe_value(ir::ValueId id) const {
    const ir::Value& value = graph_.values[id];
    ValueInfo info{.name = names_[id], .type = value.type, .shape = numbers(value.shape)};
    if (value.range) info.range = {value.range->min, value.range->max};
    return info;
  }

  void add_tensors(const std::vector<int>& nodes, LayerInfo& layer) const {
    const auto is_inside = [&](int node) { return std::ranges::binary_search(nodes, node); };
    std::set<ir::ValueId> read;
    for (const int node : nodes) {
      for (const ir::ValueId id : graph_.nodes[node].inputs) {
        if (!is_inside(uses_.producer(id)) && read.insert(id).second)
          layer.inputs.push_back(describe_value(id));
      }
      for (const ir::ValueId id : graph_.nodes[node].outputs) {
        if (uses_.is_output(id) || !std::ranges::all_of(uses_.consumers(id), is_inside))
          layer.outputs.push_back(describe_value(id));
      }
    }
  }

  const ir::Graph& graph_;
  ir::Uses uses_;
  std::vector<std::string> names_;
  ir::Substitution values_;
};

/// Takes a name without its number too, if only one tensor has it.
ir::ValueId find_tensor(const ir::Graph& graph, const std::string& name) {
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    const auto port = std::ranges::find(*ports, name, &ir::Port::name);
    if (port != ports->end()) return port->value;
  }
  const std::vector<std::string> names = tensor_names(graph);
  std::vector<std::string> alike;
  ir::ValueId found = -1;
  for (ir::ValueId id = 0; id < std::ssize(names); ++id) {
    if (names[id] == name) return id;
    if (graph.values[id].name != name) continue;
    alike.push_back(names[id]);
    found = id;
  }
  if (alike.size() == 1) return found;
  if (alike.empty()) throw Error(fmt::format("the network has no tensor named '{}'", name));
  throw Error(fmt::format("several tensors are named '{}'; say which: {}", name, fmt::join(alike, ", ")));
}

}  // namespace

std::vector<LayerInfo> describe_layers(const ir::Graph& graph, const Dims& given) {
  const LayerDescriber describer(graph, backend::resolve_dims(graph, {}, given));
  std::vector<LayerInfo> layers;
  for (const std::vector<int>& nodes : find_layers(graph)) layers.push_back(describer.describe(nodes));
  return layers;
}

void set_range(ir::Graph& graph, const std::string& tensor, const std::optional<DynamicRange>& range) {
  ir::Value& value = graph.values[find_tensor(graph, tensor)];
  value.range.reset();
  if (!range) return;
  const auto [min, max] = *range;
  if (!is_float(value.type))
    throw Error(fmt::format("'{}' is {}, and only a float tensor has a dynamic range", tensor,
                            to_string(value.type)));
  if (!std::isfinite(min) || !std::isfinite(max) || min > max)
    throw Error(
        fmt::format("the range of '{}' must be finite and ascending, unlike [{}, {}]", tensor, min, max));
  value.range = {min, max};
}

}  // namespace netrun::api
