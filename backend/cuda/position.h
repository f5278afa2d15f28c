#pragma once

#include <vector>

#include "backend/cuda/target.h"
#include "backend/step.h"

// Argmax and argmin along the last axis, as one kernel.

namespace netrun::backend::cuda {

bool is_row_position(const ir::Graph& graph, const ir::Node& node);

std::vector<Tactic> offer_position(const Step& step, const Target& target);

}  // namespace netrun::backend::cuda
