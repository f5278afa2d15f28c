#pragma once

#include <netrun/engine.h>

#include <span>

#include "backend/checking/verify.h"
#include "backend/plan.h"

// The public descriptions of internal things.

namespace netrun::api {

Signature describe_network(const ir::Graph& graph);
/// `step` is a part of `lowered`.
StepInfo describe_step(const ir::Graph& lowered, const backend::Step& step, const backend::Tactic& tactic);
Ports describe_ports(const backend::Plan& plan);
Inspection describe_plan(const backend::Plan& plan);
/// `step_us` pairs up with the plan's steps.
Profile describe_times(const backend::Plan& plan, std::span<const double> step_us);
Verification describe_findings(const backend::Verification& found);

}  // namespace netrun::api
