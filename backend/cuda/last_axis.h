#pragma once

#include <vector>

#include "backend/cuda/target.h"
#include "backend/step.h"

// One kernel for a call along the last axis: argmax and argmin, and softmax and its logarithm where the
// generated kernels of `rows/` do badly.

namespace netrun::backend::cuda {

bool is_last_axis_call(const ir::Graph& graph, const ir::Node& node);

std::vector<Tactic> offer_last_axis(const Step& step, const Target& target);

}  // namespace netrun::backend::cuda
