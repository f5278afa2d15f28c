#include "frontend/interpreter/layer_use.h"

#include <algorithm>

namespace netrun::frontend {
namespace {

bool is_data(const Value& value) {
  if (const auto* list = value.as<List>()) return std::ranges::any_of(list->items(), is_data);
  return value.is<TensorValue>() || value.is<Scalar>();
}

ir::Attribute attribute_of(const Value& value) {
  if (const auto* flag = value.as<bool>()) return *flag;
  if (const auto* extent = value.as<ir::Extent>()) return *extent;
  if (const auto* number = value.as<double>()) return *number;
  if (const auto* scope = value.as<Scope>()) return scope->path;
  const auto* list = value.as<List>();
  const auto is_extent = [](const Value& item) { return item.is<ir::Extent>(); };
  if (list != nullptr && std::ranges::all_of(list->items(), is_extent)) return as_shape(value, "an argument");
  return to_text(value);
}

}  // namespace

void mark_layer_use(ir::Graph& graph, std::size_t first_node, const std::string& layer,
                    const std::vector<std::string>& parameters, const Values& arguments) {
  if (first_node >= graph.nodes.size()) return;
  const auto use = std::make_shared<ir::LayerUse>(layer);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].is<None>() && !is_data(arguments[i]))
      use->arguments[parameters[i]] = attribute_of(arguments[i]);
  }
  for (ir::Node& node : std::span(graph.nodes).subspan(first_node)) {
    if (node.as<ir::Constant>() == nullptr) node.layer_use = use;
  }
}

}  // namespace netrun::frontend
