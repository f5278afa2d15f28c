#pragma once

#include <vector>

#include "backend/options.h"
#include "backend/plan.h"

// A branch, a loop or a stage is one step, whose tactic holds the plans of its bodies. These serve any
// device.

namespace netrun::backend {

/// Who plans a body. The device must outlive the tactics.
struct BodyPlanner {
  const Device& device;
  Restrictions restrictions;
};

std::vector<Tactic> offer_branch(const Step& step, const ir::Node& node, const BodyPlanner& planner);
std::vector<Tactic> offer_loop(const Step& step, const ir::Node& node, const BodyPlanner& planner);
std::vector<Tactic> offer_stage(const Step& step, const ir::Node& node, const BodyPlanner& planner);

/// Makes the general plans of a plan's stages now, so that no run waits for the compiler. Returns their code.
Binaries prepare_stages(const Plan& plan, const Restrictions& restrictions);

/// One of those, or else what the device offers.
std::vector<Tactic> offer_step(const Step& step, const BodyPlanner& planner);

}  // namespace netrun::backend
