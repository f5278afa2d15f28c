#pragma once

#include <span>

#include "backend/options.h"
#include "backend/planning/choices.h"

namespace netrun::backend {

/// Improves `choices` for the lowered `graph` by timing the likeliest options of each group in their chain,
/// for about `Options::tune_seconds`, and caches the winners. Tactics that give wrong results or cannot run
/// are dropped. A group whose entry in `past_budgets` is no smaller than this budget is left alone.
void tune(const ir::Graph& graph, Choices& choices, std::span<const double> past_budgets, Device& device,
          const Options& options);

}  // namespace netrun::backend
