#include "backend/cuda/address.h"

#include <algorithm>
#include <stdexcept>

#include "backend/packing.h"
#include "ir/analysis.h"

namespace netrun::backend::cuda {

void* Address::in(const Bindings& bindings) const {
  if (kind == Kind::constant) return bindings.constants[position];
  return (kind == Kind::input ? bindings.inputs : bindings.outputs)[position];
}

Address input_address(const ir::Graph& region, ir::ValueId value) {
  const auto port = std::ranges::find(region.inputs, value, &ir::Port::value);
  if (port == region.inputs.end())
    throw std::logic_error("a fused formula reads a value that is not in memory");
  return {Address::Kind::input, static_cast<std::size_t>(port - region.inputs.begin())};
}

Address address_of(const ir::Graph& region, ir::ValueId value, std::vector<Packing>& constants) {
  if (const auto port = std::ranges::find(region.outputs, value, &ir::Port::value);
      port != region.outputs.end())
    return {Address::Kind::output, static_cast<std::size_t>(port - region.outputs.begin())};
  const Tensor* constant = ir::constant_of(region, value);
  if (constant == nullptr) return input_address(region, value);
  constants.push_back(packing_in(region.values[value].layout, *constant));
  return {Address::Kind::constant, constants.size() - 1};
}

}  // namespace netrun::backend::cuda
