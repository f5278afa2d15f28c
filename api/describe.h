#pragma once

#include <netrun/reports.h>

#include <span>

#include "backend/plan.h"
#include "backend/verify.h"

// The public descriptions of internal things.

namespace netrun::api {

Signature describe_network(const ir::Graph& graph);
Inspection describe_plan(const backend::Plan& plan);
/// `step_us` pairs up with the plan's steps.
Profile describe_times(const backend::Plan& plan, std::span<const double> step_us);
Verification describe_findings(const backend::Verification& found);

}  // namespace netrun::api
