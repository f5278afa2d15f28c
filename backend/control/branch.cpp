#include <algorithm>
#include <array>

#include "backend/control/routine.h"
#include "backend/operands.h"
#include "ir/passes/control_flow.h"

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

Tactic waiting_tactic(const Operands& operands, const Plans& plans) {
  Tactic tactic{.name = "wait-" + name_of(*plans[0]) + '-' + name_of(*plans[1]),
                .workspace = std::max(plans[0]->memory.arena_bytes, plans[1]->memory.arena_bytes)};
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

/// Runs the side that the dimensions chose, whose constants start at `first_constant`.
Tactic decided_tactic(const Operands& operands, const std::shared_ptr<const Plan>& plan,
                      std::size_t first_constant) {
  Tactic tactic{.name = "decided-" + name_of(*plan), .workspace = plan->memory.arena_bytes};
  tactic.bind = [=](const Bindings& bindings, Stream& stream) -> Launch {
    std::span<void* const> constants = std::span(bindings.constants).subspan(first_constant);
    const auto routine = std::make_shared<Routine>(plan, constants, bindings.workspace, bindings, stream);
    return [routine, launches = routine->bind(operands.addresses(bindings), bindings.outputs)] {
      for (const Launch& launch : launches) launch();
    };
  };
  return tactic;
}

Tactic branch_tactic(const Step& step, const ir::Node& node, const std::vector<Body>& sides) {
  const Operands operands(step, node);
  const ir::Expr condition = node.as<ir::Branch>()->condition;
  const bool on_data = condition->op == ir::Op::read;
  Tactic tactic{
      .provider = "netrun", .estimated_us = on_data ? wait_us : 0, .constants = operands.constants()};
  std::vector<std::size_t> first_constants;
  for (const Body& side : sides) {
    first_constants.push_back(tactic.constants.size());
    tactic.estimated_us += include_plan(tactic, side.plan()) / 2;
  }
  return with_sizes(std::move(tactic), step, sides, [=](const ir::Dims& dims) {
    if (on_data) return waiting_tactic(operands, {sides[0].at(dims), sides[1].at(dims)});
    const std::size_t side = ir::holds_at(condition, dims) ? 0 : 1;
    return decided_tactic(operands, sides[side].at(dims), first_constants[side]);
  });
}

}  // namespace

std::vector<Tactic> offer_branch(const Step& step, const ir::Node& node, const BodyPlanner& planner) {
  const ir::Branch& branch = *node.as<ir::Branch>();
  const auto then = plan_body(step, *branch.then, planner, 0);
  const auto otherwise = plan_body(step, *branch.otherwise, planner, 0);
  std::vector<Tactic> tactics{branch_tactic(step, node, {then.front(), otherwise.front()})};
  if (then.size() > 1 || otherwise.size() > 1)
    tactics.push_back(branch_tactic(step, node, {then.back(), otherwise.back()}));
  return tactics;
}

}  // namespace netrun::backend
