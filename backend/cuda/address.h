#pragma once

#include <cstdint>
#include <vector>

#include "backend/tactic.h"
#include "ir/graph.h"

namespace netrun::backend::cuda {

/// Where a step finds one of its region's values when it is bound.
struct Address {
  enum class Kind : std::uint8_t { input, output, constant };

  Kind kind = Kind::input;
  std::size_t position = 0;

  void* in(const Bindings& bindings) const;
};

Address input_address(const ir::Graph& region, ir::ValueId value);
/// Of a port, or of a constant, which it appends to a tactic's `constants`.
Address address_of(const ir::Graph& region, ir::ValueId value, std::vector<Packing>& constants);

}  // namespace netrun::backend::cuda
