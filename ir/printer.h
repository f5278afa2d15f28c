#pragma once

#include <span>
#include <string>

#include "ir/graph.h"

// The same graph gives the same text on every run.

namespace netrun::ir {

/// One line, close to script syntax. Reads use the names in `operands`, or `in0`, `in1` and so on.
/// A part that is used several times is named at the end: `t0 * t0 where t0 = in0[i] + 1`.
std::string to_string(const Expr& expr, std::span<const std::string> operands = {});

/// For people: a line for each dimension, check, port and node. Calls appear without their definitions.
std::string to_string(const Graph& graph);

/// Equal for graphs that differ only in names, locations and the data of constants. It holds types, shapes,
/// layouts and operations, the definitions of calls included.
std::string fingerprint(const Graph& graph);

}  // namespace netrun::ir
