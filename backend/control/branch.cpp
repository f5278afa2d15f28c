#include <algorithm>
#include <array>

#include "backend/control/routine.h"
#include "backend/operands.h"

namespace netrun::backend {
namespace {

using Plans = std::array<std::shared_ptr<const Plan>, 2>;

/// One side, ready to run. Both use the step's workspace, since only one runs.
struct Side {
  Side(const std::shared_ptr<const Plan>& plan, std::span<void* const>& constants,
       std::span<void* const> inputs, const Bindings& bindings, Stream& stream)
      : routine(plan, constants, bindings.workspace, bindings, stream),
        replay(stream, routine.bind(inputs, bindings.outputs)) {}

  Routine routine;
  Replay replay;
};

Tactic branch_tactic(const Operands& operands, const Plans& plans) {
  Tactic tactic{.provider = "netrun",
                .name = "wait-" + name_of(*plans[0]) + '-' + name_of(*plans[1]),
                .estimated_us = wait_us,
                .constants = operands.constants()};
  for (const auto& plan : plans) {
    tactic.estimated_us += include_plan(tactic, *plan) / 2;
    tactic.workspace = std::max(tactic.workspace, plan->memory.arena_bytes);
  }
  tactic.bind = [=](const Bindings& bindings, Stream& stream) -> Launch {
    const std::vector<void*> inputs = operands.addresses(bindings);
    std::span<void* const> constants = std::span(bindings.constants).subspan(operands.constants().size());
    const auto then = std::make_shared<Side>(plans[0], constants, inputs, bindings, stream);
    const auto otherwise = std::make_shared<Side>(plans[1], constants, inputs, bindings, stream);
    const Launch decide = [then, otherwise, &stream, condition = inputs[0]] {
      (fetch<std::uint8_t>(stream, condition) != 0 ? then : otherwise)->replay.enqueue();
    };
    return [decide, &stream] { stream.interrupt(decide); };
  };
  return tactic;
}

}  // namespace

std::vector<Tactic> offer_branch(const Step& step, const ir::Node& node, const BodyPlanner& planner) {
  const ir::Branch& branch = *node.as<ir::Branch>();
  const Operands operands(step, node);
  const auto then = plan_body(*branch.then, planner, 0);
  const auto otherwise = plan_body(*branch.otherwise, planner, 0);
  std::vector<Tactic> tactics{branch_tactic(operands, {then.front(), otherwise.front()})};
  if (then.size() > 1 || otherwise.size() > 1)
    tactics.push_back(branch_tactic(operands, {then.back(), otherwise.back()}));
  return tactics;
}

}  // namespace netrun::backend
