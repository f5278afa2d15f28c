#pragma once

#include "ir/passes/passes.h"

// What `specialize` does about control flow, before and after it fixes the dimensions.

namespace netrun::ir {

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
