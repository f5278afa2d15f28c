#pragma once

#include <optional>
#include <vector>

#include "backend/device.h"

namespace netrun::backend::cpu {

/// Claims the convolutions, matmuls and attention that can be computed in f32.
std::optional<CallLayouts> claim_call(const ir::Graph& graph, const ir::Node& call);

/// For one formula, or one claimed call and at most one formula after it: the evaluator, and oneDNN where it
/// has code for the call. Attention has a loop of its own, and takes no formula. At every size of a
/// general step, they read the weights as they are packed for the typical one.
std::vector<Tactic> offer_tactics(const Step& step);

}  // namespace netrun::backend::cpu
