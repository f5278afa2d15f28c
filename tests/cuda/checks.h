#pragma once

#include <set>
#include <string>

#include "backend/cuda/gpu.h"
#include "backend/engine/engine.h"
#include "frontend/frontend.h"

// What the tests of the Hopper kernels share.

namespace netrun::testing {

/// Plans for Hopper on our own kernels, with no GPU.
backend::Engine hopper_engine(ir::Graph graph);

std::shared_ptr<const backend::Plan> hopper_plan(const std::string& script);
/// Also checks, with the evaluator, that lowering keeps the script's results.
std::shared_ptr<const backend::Plan> check_lowering(const std::string& script);

/// How many steps have a tactic whose name starts with `kernel`.
std::ptrdiff_t steps_on(const backend::Plan& plan, std::string_view kernel);

void add_sources(const backend::Plan& plan, std::set<std::string>& sources);
/// No spill, no lost pipelining, and no load that could pass the wait for the step before.
void check_compiles_cleanly(const std::set<std::string>& distinct);

/// On the GPU, forces in turn each tactic whose name contains `kernel`. There must be one.
void check_every_tactic(const std::string& script, const std::string& kernel);
/// The same for the cost model's choices alone, where the tensors are too large to try all.
void check_chosen_tactics(const std::string& script, const std::string& kernel);

/// On the GPU, an example whose steps overlap gives the bits that it gives a step at a time, on every run.
void check_overlap_changes_nothing(const std::string& example, const ir::Dims& dims);

}  // namespace netrun::testing
