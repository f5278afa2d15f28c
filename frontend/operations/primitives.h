#pragma once

#include "frontend/operations/builtins.h"

namespace netrun::frontend {

/// `extent`, and the built-in layers through which the library reaches each `ir::Primitive`. The library
/// checks their arguments.
std::vector<Builtin> primitive_builtins();

/// The positions of the true elements of a boolean tensor, as one vector for each of its axes.
Values true_positions(Recorder& recorder, const TensorValue& mask);

}  // namespace netrun::frontend
