#include "backend/engine/planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backend/engine/replay.h"
#include "backend/fitting.h"
#include "backend/planning/choice_cache.h"
#include "backend/planning/selection.h"
#include "backend/running/memory.h"
#include "backend/tuning/tuner.h"

namespace netrun::backend {
namespace {

void add_sources(const Plan& plan, std::set<std::string>& sources) {
  for (const PlannedStep& step : plan.steps)
    sources.insert(step.tactic.sources.begin(), step.tactic.sources.end());
}

Binaries compile_batch(const std::set<std::string>& distinct, Device& device, const Options& options) {
  if (distinct.empty()) return {};
  const std::vector<std::string> sources(distinct.begin(), distinct.end());
  options.report_progress("compiling", 0, sources.size());
  Binaries binaries = device.compile(sources);
  options.report_progress("compiling", sources.size(), sources.size());
  return binaries;
}

}  // namespace

Planner::Planner(ir::Graph lowered, ir::Dims dims, std::shared_ptr<Device> device, const Options& options,
                 ConstantPool& pool)
    : dims_(std::move(dims)),
      device_(std::move(device)),
      options_(&options),
      pool_(&pool),
      graph_(std::move(lowered)),
      alternatives_(select_alternatives(graph_, dims_, *device_, options)) {}

Planner::Planner(RestoredPlan restored, ir::Dims dims, std::shared_ptr<Device> device, const Options& options,
                 ConstantPool& pool)
    : dims_(std::move(dims)),
      device_(std::move(device)),
      options_(&options),
      pool_(&pool),
      graph_(std::move(restored.graph)),
      alternatives_(std::move(restored.alternatives)) {}

Plan Planner::choose(bool tuned) {
  Choices choices(alternatives_, /*count_startup=*/!tuned);
  const std::vector<double> past_budgets = recall_choices(choices, device_->name(), *options_);
  if (tuned) tune(graph_, choices, past_budgets, *device_, *options_);
  while (true) {
    const std::vector<Pick> picks = choices.picks();
    Plan plan = assemble(picks);
    const std::vector<Refusal> refusals = load(plan);
    if (refusals.empty()) return plan;
    for (const Refusal& refusal : refusals) choices.drop(picks[refusal.step], refusal.reason);
  }
}

Plan Planner::follow(const PlanRecord& record) {
  if (!record.other_release.empty()) return follow_what_fits(record);
  Plan plan = assemble(replay(record, alternatives_));
  const std::vector<Refusal> refusals = load(plan);
  if (refusals.empty()) return plan;
  const StepRecord& entry =
      *std::ranges::find(record.steps, plan.steps[refusals.front().step].name, &StepRecord::name);
  throw Error(ir::diagnose(entry.location, fmt::format("step '{}' cannot run tactic '{}' here: {}",
                                                       entry.name, entry.tactic, refusals.front().reason)));
}

Plan Planner::follow_what_fits(const PlanRecord& record) {
  Choices choices(alternatives_, /*count_startup=*/true);
  recall_choices(choices, device_->name(), *options_);
  const PartialReplay replayed = replay_what_fits(record, choices);
  Diagnostic warning = ir::diagnose(
      record.location, fmt::format("this plan is from netrun {}, and what no longer fits is chosen afresh",
                                   record.other_release));
  warning.notes = replayed.misfits;
  Plan plan = assemble(replayed.picks);
  const std::vector<Refusal> refusals = load(plan);
  for (const Refusal& refusal : refusals)
    warning.notes.push_back(fmt::format("step '{}': {}", plan.steps[refusal.step].name, refusal.reason));
  if (!warning.notes.empty()) options_->warn(warning);
  return refusals.empty() ? plan : choose(false);
}

Plan Planner::assemble(const std::vector<Pick>& picks) const {
  Plan plan{.device = device_, .dims = dims_, .graph = graph_};
  for (const Pick pick : picks) plan.steps.push_back({alternatives_.step(pick), alternatives_.tactic(pick)});
  if (graph_.dimensions.empty()) plan.memory = plan_memory(graph_, accesses_of(plan.steps));
  return plan;
}

std::vector<Planner::Refusal> Planner::load(Plan& plan) {
  if (!device_->can_run()) return {};
  if (graph_.dimensions.empty()) compile_plan(plan, *options_);
  const std::unique_ptr<Stream> stream = device_->create_stream();
  std::vector<const Tactic*> tactics;
  for (const PlannedStep& step : plan.steps) tactics.push_back(&step.tactic);
  // A plan that is given up must leave no constants behind.
  ConstantPool pool = *pool_;
  pool.load(*device_, *stream, tactics);
  plan.constant_bytes = pool.bytes(tactics);
  for (PlannedStep& step : plan.steps) step.constants = pool.buffers(step.tactic);

  std::vector<Refusal> refusals = try_binding(plan, *stream);
  stream->synchronize();
  if (refusals.empty()) *pool_ = std::move(pool);
  return refusals;
}

std::vector<Planner::Refusal> Planner::try_binding(const Plan& plan, Stream& stream) const {
  const bool is_general = !graph_.dimensions.empty();
  // Of a general plan, only libraries are tried. Binding touches no tensor, and the device may have no room
  // for those of the largest size class.
  const Buffer stand_in = is_general ? device_->allocate(block_alignment) : nullptr;
  const auto memory =
      is_general ? nullptr : std::make_unique<Memory>(*device_, stream, plan.graph, plan.memory);
  std::vector<Refusal> refusals;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const PlannedStep& step = plan.steps[i];
    try {
      if (memory) {
        step.tactic.bind(memory->bindings(step, step.constants, i), stream);
      } else {
        try_library(step, stand_in.get(), stream);
      }
    } catch (const Unsupported& unsupported) {
      refusals.push_back({i, unsupported.what()});
    }
  }
  return refusals;
}

Binaries compile_plan(const Plan& plan, const Options& options) {
  std::set<std::string> sources;
  add_sources(plan, sources);
  return compile_batch(sources, *plan.device, options);
}

Binaries compile_plans(std::span<const std::shared_ptr<const Plan>> plans, const Options& options) {
  std::set<std::string> sources;
  for (const auto& plan : plans) add_sources(*plan, sources);
  return plans.empty() ? Binaries{} : compile_batch(sources, *plans.front()->device, options);
}

}  // namespace netrun::backend
