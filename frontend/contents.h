#pragma once

#include <map>
#include <optional>

#include "ir/graph.h"

// Shape tensors: small integer tensors whose elements are extents, and so are known once shapes are set.

namespace netrun::frontend {

constexpr std::int64_t max_shape_elements = 64;

/// The elements of each shape tensor, in row-major order.
using Contents = std::map<ir::ValueId, ir::Shape>;

/// Whether a tensor of this type and shape can be one.
bool suits_shape_tensor(Type type, const ir::Shape& shape);

/// Whether `type` holds every value in `range`.
bool holds_range(Type type, ir::Interval range);

/// The elements of a node's result, if they follow from constants, dimensions and the `known` tensors.
std::optional<ir::Shape> find_contents(const ir::Graph& graph, const ir::Node& node, const Contents& known);

}  // namespace netrun::frontend
