#pragma once

#include "ir/graph.h"

namespace netrun::backend {

/// Gives the parts of each "concat" call the layouts of slices of its result, so that the call need not run;
/// `find_aliases` then finds their places. A part that cannot lie there is copied. Concatenations that
/// overlap, as a dense block's do, all lie in the widest. The graph has its layouts.
void place_concatenations(ir::Graph& graph);

}  // namespace netrun::backend
