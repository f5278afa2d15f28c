#pragma once

#include "backend/cuda/target.h"

namespace netrun::backend::cuda {

/// For a step that holds a plugin: its CUDA text, or its class's tactics. `device` must outlive them.
std::vector<Tactic> offer_plugin(const Step& step, const Target& target, Device& device);

}  // namespace netrun::backend::cuda
