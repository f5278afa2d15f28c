#pragma once

#include "ir/graph.h"

namespace netrun::ir {

/// Throws a `std::logic_error` that names the first rule of `graph.h` or `expr.h` that the graph breaks.
/// An unchecked subscript that cannot be proved in range is tried at the ends of its indices' ranges.
void verify(const Graph& graph);

}  // namespace netrun::ir
