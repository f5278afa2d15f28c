#pragma once

#include "ir/passes/passes.h"

// Cutting bodies out of graphs, and what `specialize` does about control flow.

namespace netrun::ir {

/// The graph of the nodes that `chosen` marks, with `outputs`. It has its own copy of the nodes that make the
/// constants it needs. Whatever else it reads, and `inputs` lacks, is added to them; they become its ports.
Graph cut_body(const Graph& graph, const std::vector<bool>& chosen, std::vector<ValueId>& inputs,
               const std::vector<ValueId>& outputs);

/// Moves all that depends on a `Measure` into one `Stage` at the end, in the bodies of branches and loops
/// too. Later measures stay in the stage's body. Its results take their upper bounds as their shapes.
Graph stage_measures(const Graph& graph);

/// The values of a stage's dimensions, given those that were measured. A count out of range is an `Error`.
Dims stage_dims(const Stage& stage, std::span<const std::int64_t> counts);

/// How many of a stage's inputs are counts.
inline std::size_t count_inputs(const Stage& stage) {
  return stage.body->dimensions.size() - stage.extents.size();
}

/// Whether one of the graph's dimensions is a count from data.
bool is_stage_body(const Graph& graph);

/// The value of a condition on dimensions.
bool holds_at(const Expr& condition, const Dims& dims);

/// Decides what the fixed dimensions decide, so that the run need not wait for it: a branch on a constant, a
/// loop whose condition follows from constants or that has no rounds, and a stage whose counts are constants.
/// A stage's body `keeps_stages`, since the shapes of its results are worked out from the counts that those
/// read.
Graph settle_control_flow(const Graph& graph, bool keeps_stages = false);

}  // namespace netrun::ir
