#include "ir/graph.h"

#include <algorithm>

namespace netrun::ir {

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::add_node(Node node, Value output) {
  const ValueId id = add_value(std::move(output));
  node.outputs = {id};
  nodes.push_back(std::move(node));
  return id;
}

ValueId Graph::add_constant(Tensor tensor, std::string name) {
  Value value{.type = tensor.type(), .shape = to_shape(tensor.shape()), .name = std::move(name)};
  return add_node({.operation = Constant{std::move(tensor)}}, std::move(value));
}

Uses::Uses(const Graph& graph)
    : producers_(graph.values.size(), -1), consumers_(graph.values.size()), outputs_(graph.values.size()) {
  for (int position = 0; position < static_cast<int>(graph.nodes.size()); ++position) {
    const Node& node = graph.nodes[position];
    for (const ValueId input : node.inputs) {
      std::vector<int>& readers = consumers_[input];
      if (readers.empty() || readers.back() != position) readers.push_back(position);
    }
    for (const ValueId output : node.outputs) producers_[output] = position;
  }
  for (const Port& port : graph.outputs) outputs_[port.value] = true;
}

const Tensor* constant_of(const Graph& graph, ValueId value) {
  for (const Node& node : graph.nodes) {
    const auto* constant = node.as<Constant>();
    if (constant != nullptr && node.outputs[0] == value) return &constant->tensor;
  }
  return nullptr;
}

Location place_of(const Node& node) { return node.locations.empty() ? Location{} : node.locations.front(); }

Shape extents_in(const std::map<std::string, Attribute>& attributes) {
  Shape extents;
  for (const auto& [name, attribute] : attributes) {
    if (const auto* extent = std::get_if<Extent>(&attribute)) extents.push_back(*extent);
    if (const auto* shape = std::get_if<Shape>(&attribute))
      extents.insert(extents.end(), shape->begin(), shape->end());
  }
  return extents;
}

bool reads_in_place(const Expr& read, const std::vector<Symbol>& indices) {
  const auto is_index = [](const Expr& subscript, const Symbol& index) {
    return subscript->op == Op::integer && subscript->extent == index;
  };
  return read->op == Op::read &&
         std::equal(read->arguments.begin(), read->arguments.end(), indices.begin(), indices.end(), is_index);
}

}  // namespace netrun::ir
