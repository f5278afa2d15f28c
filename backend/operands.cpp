#include "backend/operands.h"

#include <algorithm>

#include "backend/packing.h"
#include "ir/control.h"

namespace netrun::backend {

std::vector<const ir::Node*> computed_nodes(const ir::Graph& region) {
  std::vector<const ir::Node*> nodes;
  for (const ir::Node& node : region.nodes) {
    if (node.as<ir::Constant>() == nullptr) nodes.push_back(&node);
  }
  return nodes;
}

bool is_among(const std::vector<ir::Port>& ports, ir::ValueId value) {
  return std::ranges::count(ports, value, &ir::Port::value) > 0;
}

bool is_in_memory(const ir::Graph& region, ir::ValueId value) {
  return is_among(region.inputs, value) || ir::constant_of(region, value) != nullptr;
}

const ir::Node* unfused_node(const Step& step) {
  if (step.region.nodes.empty()) return nullptr;
  const ir::Node& last = step.region.nodes.back();
  return last.as<ir::Primitive>() != nullptr || ir::is_control(last) ? &last : nullptr;
}

Operands::Operands(const Step& step, const ir::Node& node, std::span<const ir::Layout> layouts) {
  if (const auto* primitive = node.as<ir::Primitive>())
    updates_ =
        primitive->kind == ir::Primitive::Kind::scatter || primitive->kind == ir::Primitive::Kind::store;
  const std::vector<ir::Port>& ports = step.region.inputs;
  for (const ir::ValueId id : node.inputs) {
    if (const Tensor* constant = ir::constant_of(step.region, id)) {
      constants_.push_back(layouts.empty() ? row_major(*constant)
                                           : packing_in(layouts[sources_.size()], *constant));
      sources_.push_back({true, constants_.size() - 1});
    } else {
      sources_.push_back(
          {false, static_cast<std::size_t>(std::ranges::find(ports, id, &ir::Port::value) - ports.begin())});
    }
  }
}

std::vector<void*> Operands::addresses(const Bindings& bindings) const {
  std::vector<void*> addresses;
  for (const auto [is_constant, position] : sources_)
    addresses.push_back((is_constant ? bindings.constants : bindings.inputs)[position]);
  return addresses;
}

int Operands::updatable_input() const {
  const Source& first = sources_.front();
  return updates_ && !first.is_constant && std::ranges::count(sources_, first) == 1
             ? static_cast<int>(first.position)
             : -1;
}

}  // namespace netrun::backend
