#pragma once

#include <span>
#include <vector>

#include "backend/memory_plan.h"

// Writing over a tensor that is no longer needed: a scatter's data, and the input of an `@alias`.

namespace netrun::backend {

/// Whether an output updates the input at this position.
bool is_aliased(const ir::Graph& graph, std::size_t input);

/// Ends the graph with a `store` for each output with an alias. That is a copy into the input's buffer,
/// unless the memory plan finds that the value can be made there.
void add_stores(ir::Graph& graph);

/// Makes a step's output lie in the input that it updates, wherever nothing reads that input afterwards. An
/// input of the network is written over only on the way to its own `store`. `owners` is from `find_aliases`.
void share_updated(const ir::Graph& graph, std::span<const Access> accesses,
                   std::vector<ir::ValueId>& owners);

}  // namespace netrun::backend
