#pragma once

#include "backend/options.h"
#include "backend/planning/alternatives.h"

namespace netrun::backend {

/// Whether the options' providers and limit on workspace admit a tactic.
bool is_allowed(const Tactic& tactic, const Options& options);

/// The alternatives of a lowered graph, with only the tactics that the options and their selector admit.
/// For a general graph, `dims` is its typical shape.
Alternatives select_alternatives(const ir::Graph& graph, const ir::Dims& dims, const Device& device,
                                 const Options& options);

}  // namespace netrun::backend
