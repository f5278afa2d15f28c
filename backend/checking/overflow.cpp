#include "backend/checking/overflow.h"

#include <cmath>

#include "backend/checking/reference.h"

namespace netrun::backend {
namespace {

/// Of the finite elements of an f32 tensor.
float largest_in(const Tensor& tensor) {
  float largest = 0;
  for (const float value : tensor.elements<float>()) {
    if (std::isfinite(value) && std::abs(value) > std::abs(largest)) largest = value;
  }
  return largest;
}

bool fits(float value, Type type) {
  const Tensor one(Type::f32, {1});
  one.elements<float>()[0] = value;
  const Tensor rounded = one.to(type).to(Type::f32);
  return std::isfinite(rounded.elements<float>()[0]);
}

}  // namespace

std::optional<Overflow> find_overflow(const ir::Graph& graph, std::span<const Tensor> inputs) {
  ir::Graph tapped = graph;
  tapped.outputs.clear();
  for (const ir::Node& node : graph.nodes) {
    if (node.as<ir::Constant>() != nullptr || node.locations.empty()) continue;
    for (const ir::ValueId value : node.outputs) {
      const Type type = graph.values[value].type;
      if (type != compute_type(type))
        tapped.outputs.push_back({.value = value, .location = node.locations.front()});
    }
  }
  for (std::size_t i = 0; const Tensor& tensor : evaluate_widened(tapped, inputs)) {
    const ir::Port& port = tapped.outputs[i++];
    const Type type = graph.values[port.value].type;
    const float largest = largest_in(tensor.to(Type::f32));
    if (!fits(largest, type)) return Overflow{port.location, type, largest};
  }
  return std::nullopt;
}

}  // namespace netrun::backend
