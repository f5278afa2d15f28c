#pragma once

#include "backend/step.h"
#include "backend/tactic.h"

namespace netrun::backend::cpu {

/// The evaluator's code for the `ir::Primitive` that a step consists of.
Tactic primitive_tactic(const Step& step, const ir::Node& node);

}  // namespace netrun::backend::cpu
