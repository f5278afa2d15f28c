#include "backend/engine/general_plans.h"

#include <algorithm>

#include "backend/dimensions.h"
#include "backend/planning/lowering.h"
#include "ir/control.h"
#include "ir/passes/control_flow.h"
#include "ir/printer.h"

namespace netrun::backend {
namespace {

bool waits(const ir::Node& node) {
  if (const auto* branch = node.as<ir::Branch>()) return branch->condition->op == ir::Op::read;
  if (const auto* loop = node.as<ir::Loop>()) return loop->is_conditional;
  return node.as<ir::Stage>() != nullptr;
}

/// A run that waits is slow and cannot be captured, which is worse than planning each shape.
void refuse_needless_waits(const ir::Graph& general, const ir::Graph& network, const SizeClasses& classes) {
  if (ir::is_stage_body(network) || !ir::holds_node(general, waits) ||
      !ir::holds_node(general, ir::is_branch_or_loop))
    return;
  const auto waits_at = [&](const ir::Dims& dims) {
    try {
      return ir::holds_node(ir::specialize(network, dims), waits);
    } catch (const Error&) {
      return false;  // The network refuses that shape.
    }
  };
  const auto may_wait = [&](const SizeClass& one) { return std::ranges::any_of(one.samples, waits_at); };
  if (std::ranges::none_of(classes.all(), may_wait))
    throw ir::NotConstant("it would wait for the device to learn what the dimensions alone decide");
}

}  // namespace

GeneralPlans::GeneralPlans(const ir::Graph& network, const Device& device, Make make, Restore restore)
    : network_(&network),
      device_(&device),
      make_(std::move(make)),
      restore_(std::move(restore)),
      classes_(network),
      fitters_(classes_.all().size()) {}

std::vector<std::shared_ptr<const Plan>> GeneralPlans::make_all() {
  const std::scoped_lock lock(mutex_);
  for (std::size_t size_class = 0; size_class < fitters_.size(); ++size_class) restore(size_class);
  if (std::count(fitters_.begin(), fitters_.end(), nullptr) > 0) {
    const std::size_t last = fitters_.size() - 1;
    const Lowered least = lower_for(0);
    make(0, least);
    if (last > 0) make_between(0, least, last, lower_for(last));
  }
  std::vector<std::shared_ptr<const Plan>> plans;
  for (const auto& fitter : fitters_) plans.push_back(fitter->general());
  return plans;
}

Plan GeneralPlans::fit(const ir::Dims& dims) {
  classes_.check(dims);
  const std::size_t size_class = classes_.find(dims);
  std::unique_lock lock(mutex_);
  if (!restore(size_class)) make(size_class, lower_for(size_class));
  const Fitter& fitter = *fitters_[size_class];
  lock.unlock();
  return fitter.fit(dims);
}

bool GeneralPlans::restore(std::size_t size_class) {
  if (fitters_[size_class]) return true;
  std::optional<Plan> plan = restore_(classes_.all()[size_class].typical);
  if (plan) fitters_[size_class] = std::make_unique<const Fitter>(std::move(*plan));
  return plan.has_value();
}

GeneralPlans::Lowered GeneralPlans::lower_for(std::size_t size_class) const {
  const ir::Dims& typical = classes_.all()[size_class].typical;
  const ir::Graph general = ir::settle_control_flow(
      ir::generalize(*network_, typical, ranged_dimensions(*network_)), ir::is_stage_body(*network_));
  refuse_needless_waits(general, *network_, classes_);
  ir::Graph graph = lower(general, *device_);
  set_profiles(graph.dimensions, {});
  std::string fingerprint = ir::fingerprint(graph);
  return {std::move(graph), std::move(fingerprint)};
}

void GeneralPlans::make(std::size_t size_class, const Lowered& lowered) {
  if (fitters_[size_class]) return;
  const auto& [typical, samples] = classes_.all()[size_class];
  ir::Graph graph = ir::generalize(lowered.graph, typical, ranged_dimensions(*network_));
  // Providers find the samples as the profiles of each step's region.
  set_profiles(graph.dimensions, samples);
  fitters_[size_class] = std::make_unique<const Fitter>(make_(std::move(graph), typical));
}

/// Makes the classes after `first`, up to `last`. A few passes look at the size, but only to compare it with
/// a threshold; so between two classes that lower alike, all share one graph and its folded weights.
void GeneralPlans::make_between(std::size_t first, const Lowered& of_first, std::size_t last,
                                const Lowered& of_last) {
  if (of_first.fingerprint == of_last.fingerprint) {
    for (std::size_t size_class = first + 1; size_class <= last; ++size_class) make(size_class, of_first);
  } else if (first + 1 == last) {
    make(last, of_last);
  } else {
    const std::size_t middle = (first + last) / 2;
    const Lowered own = lower_for(middle);
    const Lowered& of_middle = own.fingerprint == of_first.fingerprint  ? of_first
                               : own.fingerprint == of_last.fingerprint ? of_last
                                                                        : own;
    make_between(first, of_first, middle, of_middle);
    make_between(middle, of_middle, last, of_last);
  }
}

}  // namespace netrun::backend
