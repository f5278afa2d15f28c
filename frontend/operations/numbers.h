#pragma once

#include <optional>

#include "frontend/value.h"

namespace netrun::frontend {

/// Python's arithmetic on build-time numbers and on extents. Nothing if the result is neither, or if the
/// operation does not suit the operands.
std::optional<Value> calculate(ir::Op op, const Values& operands);

/// Rounds toward zero.
std::int64_t to_integer(double number);

}  // namespace netrun::frontend
