#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace netrun::ir {

struct SerializedGraph {
  /// CBOR of everything but the data of constants: calls, dimensions, checks, locations and their sources.
  std::vector<std::byte> bytes;
  /// Kept apart so that a file can map them. No two have the same type, shape and elements.
  std::vector<Tensor> constants;
};

/// The same graph gives the same bytes on every run, and every later release reads them.
SerializedGraph serialize(const Graph& graph);

/// The graph shares the elements of `constants`, and is verified. Damaged data throws an `Error`.
Graph deserialize(std::span<const std::byte> bytes, std::span<const Tensor> constants);

}  // namespace netrun::ir
