#pragma once

#include <vector>

#include "backend/cuda/target.h"

namespace netrun::backend::cuda {

/// Of the products of floats at these positions, those that make the network faster in 8 bits.
std::vector<int> faster_in_eight_bits(const ir::Graph& graph, std::vector<int> allowed, const Target& target);

}  // namespace netrun::backend::cuda
