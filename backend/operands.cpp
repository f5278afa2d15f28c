#include "backend/operands.h"

#include <algorithm>

#include "ir/control.h"

namespace netrun::backend {

const ir::Node* unfused_node(const Step& step) {
  if (step.region.nodes.empty()) return nullptr;
  const ir::Node& last = step.region.nodes.back();
  return last.as<ir::Primitive>() != nullptr || ir::is_control(last) ? &last : nullptr;
}

Operands::Operands(const Step& step, const ir::Node& node) {
  if (const auto* primitive = node.as<ir::Primitive>())
    updates_ =
        primitive->kind == ir::Primitive::Kind::scatter || primitive->kind == ir::Primitive::Kind::store;
  const std::vector<ir::Port>& ports = step.region.inputs;
  for (const ir::ValueId id : node.inputs) {
    if (const Tensor* constant = ir::constant_of(step.region, id)) {
      sources_.push_back({true, constants_.size()});
      constants_.push_back(
          {.sources = {*constant}, .recipe = "row-major", .pack = [tensor = *constant] { return tensor; }});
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
