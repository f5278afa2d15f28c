#pragma once

#include <span>

#include "backend/running/memory.h"

// A tactic need not write the dead rows of `ir/packed_rows.h`. Whatever checks a step makes them zero on both
// sides, which also keeps leftovers out of the steps after it.

namespace netrun::backend {

/// After the step has been launched. `inputs` and `outputs` stand for the region's ports in `memory`.
void clear_dead_rows(const ir::Graph& region, std::span<const ir::ValueId> inputs,
                     std::span<const ir::ValueId> outputs, Memory& memory, Stream& stream);

/// `result` is what the region's output at `port` is for `inputs`.
Tensor without_dead_rows(const ir::Graph& region, std::span<const Tensor> inputs, std::size_t port,
                         const Tensor& result);

}  // namespace netrun::backend
