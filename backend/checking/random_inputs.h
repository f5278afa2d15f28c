#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace netrun::backend {

/// A seeded tensor for each input of a graph whose extents are constant, such as a plan's. Floats are about
/// normal. Integers that serve as indices are in range, and other integers suit a mask or an image.
std::vector<Tensor> random_inputs(const ir::Graph& graph, std::uint64_t seed);

}  // namespace netrun::backend
