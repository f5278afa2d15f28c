#include "backend/engine/engine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "backend/checking/random_inputs.h"
#include "backend/control/control.h"
#include "backend/engine/general_plans.h"
#include "backend/engine/planner.h"
#include "backend/fitting.h"
#include "backend/planning/lowering.h"
#include "backend/planning/selection.h"
#include "backend/plugin/lowering.h"
#include "backend/running/execution.h"
#include "io/file.h"

namespace netrun::backend {
namespace {

constexpr std::array<std::string_view, 5> known_providers{"netrun", "cudnn", "cublas", "onednn", "plugin"};

void check_options(const Options& options) {
  for (const std::string& provider : options.providers) {
    if (std::ranges::count(known_providers, provider) > 0) continue;
    throw Error(fmt::format("unknown provider '{}'; the providers are {}", provider,
                            fmt::join(known_providers, ", ")));
  }
  if (!(options.tune_seconds >= 0)) throw Error("the time for tuning must be 0 seconds or more");
}

const PlanRecord* find_record(std::span<const PlanRecord> records, const ir::Dims& dims,
                              bool is_general = false) {
  const auto record = std::ranges::find_if(
      records, [&](const PlanRecord& one) { return one.dims == dims && one.is_general == is_general; });
  return record == records.end() ? nullptr : &*record;
}

const std::string& message_of(const Error& error) { return error.diagnostics().front().message; }

void check_dims(const PlanRecord& record, const ir::Graph& graph) {
  std::string problem;
  try {
    const ir::Dims complete = resolve_dims(graph, {}, record.dims);
    if (complete == record.dims) return;
    problem = "it needs a value for every dimension, as in " + describe(complete);
  } catch (const Error& error) {
    problem = message_of(error);
  }
  throw Error(ir::diagnose(record.location, "this plan does not fit the network: " + problem));
}

std::vector<PlanRecord> read_tactics(const std::string& path, const ir::Graph& graph, const Device& device) {
  std::vector<PlanRecord> records = parse_tactics({path, io::read_text(path)}, device.target());
  for (const PlanRecord& record : records) {
    check_dims(record, graph);
    if (find_record(records, record.dims, record.is_general) != &record) {
      throw Error(ir::diagnose(record.location, "an earlier plan has the same dimensions"));
    }
  }
  return records;
}

void warn_of_misfit(const Options& options, const Error& error) {
  options.warn({.message = "the engine's tactics cannot be used, so it is lowered again",
                .notes = {message_of(error)}});
}

std::optional<Plan> try_following(Planner& planner, const PlanRecord& record, const Options& options) {
  try {
    return planner.follow(record);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    warn_of_misfit(options, error);
    return std::nullopt;
  }
}

/// Empty if the plan cannot run on seeded inputs, since its choices are worth recording even then.
std::vector<double> measure_steps(const std::shared_ptr<const Plan>& plan, const Options& options) {
  if (!plan->device->can_run()) return {};
  try {
    Execution execution(plan);
    for (std::size_t port = 0; const Tensor& input : random_inputs(plan->graph, options.seed)) {
      execution.set_input(port++, input);
    }
    return execution.profile();
  } catch (const Error& error) {
    options.warn({.message = "the steps have no measured times, since a run on random inputs failed",
                  .notes = {message_of(error)}});
    return {};
  }
}

std::string describe_plan(const ir::Dims& dims, bool is_general) {
  if (dims.empty()) return "the plan";
  return fmt::format("the {} {}", is_general ? "general plan around" : "plan for", describe(dims));
}

void report_winners(const Plan& plan, const Options& options) {
  if (!options.on_plan) return;
  if (plan.graph.dimensions.empty()) {
    options.on_plan(plan, measure_steps(std::make_shared<const Plan>(plan), options));
  } else {
    options.on_plan(Fitter(plan).fit(plan.dims), {});
  }
}

}  // namespace

Engine::Engine(ir::Graph graph, std::shared_ptr<Device> device, Options options)
    : graph_(with_plugin_states(std::move(graph))), device_(std::move(device)), options_(std::move(options)) {
  check_options(options_);
  if (!options_.tactics_file.empty()) required_ = read_tactics(options_.tactics_file, graph_, *device_);
}

Engine::Engine(EngineFile file, std::shared_ptr<Device> device, Options options)
    : Engine(std::move(file.graph), std::move(device), std::move(options)) {
  if (file.target != device_->target()) {
    options_.warn({.message = fmt::format("the engine was built for {}, so it is lowered again for {}",
                                          file.target, device_->target())});
    return;
  }
  device_->adopt(file.binaries);
  images_ = std::move(file.images);
  image_data_ = std::move(file.data);
  try {
    stored_ = parse_tactics({"engine", file.tactics}, file.target);
  } catch (const Error& error) {
    warn_of_misfit(options_, error);
  }
  if (std::ranges::any_of(stored_, &PlanRecord::is_general)) general_ = new_general_plans();
}

std::shared_ptr<const Plan> Engine::plan(const ir::Dims& dims) const {
  const ir::Dims complete = resolve_dims(graph_, {}, dims);
  if (auto plan = fit(complete)) return plan;
  return find_or_make(complete, false);
}

std::shared_ptr<const Plan> Engine::build(const ir::Dims& dims) const {
  const ir::Dims complete = resolve_dims(graph_, {}, dims);
  if (!options_.tactics_file.empty() && find_record(required_, complete) == nullptr) {
    throw Error(fmt::format("'{}' has no plan for {}", options_.tactics_file,
                            complete.empty() ? "this network" : describe(complete)));
  }
  if (auto plan = stored_.empty() ? nullptr : fit(complete)) return plan;
  return find_or_make(complete, options_.tune_seconds > 0 && device_->can_run());
}

void Engine::build() const {
  for (const ir::Dims& dims : profiles_of(graph_)) build(dims);
  build_general();
}

void Engine::build_general() const {
  if (ranged_dimensions(graph_).empty()) return;
  try {
    std::shared_ptr<GeneralPlans> general = general_plans();
    if (!general) general = new_general_plans();
    make_ready(*general);
    const std::scoped_lock lock(plans_mutex_);
    general_ = general;
  } catch (const ir::NotConstant& error) {
    give_up_general(error.what());
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    give_up_general(message_of(error));
  }
}

void Engine::give_up_general(const std::string& reason) const {
  {
    const std::scoped_lock lock(plans_mutex_);
    general_ = nullptr;
  }
  const auto compiles = [](const std::shared_ptr<const Plan>& plan) {
    return std::ranges::any_of(plan->steps,
                               [](const PlannedStep& step) { return !step.tactic.sources.empty(); });
  };
  if (std::ranges::none_of(plans(), compiles)) return options_.log("there is no general plan: " + reason);
  options_.warn(
      {.message = "this network has no general plan, so a shape without a profile is compiled on first use",
       .notes = {reason}});
}

void Engine::load_plans() const {
  for (const PlanRecord& record : stored_) {
    if (!record.is_general) plan(record.dims);
  }
  try {
    if (const auto general = general_plans()) make_ready(*general);
  } catch (const ir::NotConstant& error) {
    give_up_general(error.what());
  }
}

void Engine::make_ready(GeneralPlans& general) const {
  const std::vector<std::shared_ptr<const Plan>> plans = general.make_all();
  if (device_->can_run()) compile_plans(plans, options_);
}

Binaries Engine::general_code() const {
  const std::shared_ptr<GeneralPlans> general = general_plans();
  if (!general) return {};
  const std::vector<std::shared_ptr<const Plan>> plans = general->make_all();
  Binaries binaries = compile_plans(plans, options_);
  for (const auto& plan : plans) binaries.merge(prepare_stages(*plan, options_.restrictions()));
  return binaries;
}

std::shared_ptr<const Plan> Engine::plan_to_verify(const ir::Dims& dims) const {
  std::shared_ptr<const Plan> stored = plan(dims);
  if (images_.empty()) return stored;
  const Engine lowering_again(choices(), device_);
  Plan whole = *lowering_again.plan(dims);
  const auto identity = [](const PlannedStep& step) {
    return std::tie(step.name, step.tactic.name, step.tactic.workspace);
  };
  if (std::ranges::equal(whole.steps, stored->steps, {}, identity, identity)) {
    // Only the regions are new. What runs is what any other run would use.
    for (std::size_t i = 0; i < whole.steps.size(); ++i) {
      whole.steps[i].tactic = stored->steps[i].tactic;
      whole.steps[i].constants = stored->steps[i].constants;
    }
  }
  return std::make_shared<const Plan>(std::move(whole));
}

std::shared_ptr<GeneralPlans> Engine::new_general_plans() const {
  const auto make = [this](ir::Graph lowered, const ir::Dims& typical) {
    const std::scoped_lock planning(planning_mutex_);
    return make_plan(std::move(lowered), typical, false);
  };
  const auto restore = [this](const ir::Dims& typical) {
    const std::scoped_lock planning(planning_mutex_);
    return restore_plan(typical, true);
  };
  return std::make_shared<GeneralPlans>(graph_, *device_, make, restore);
}

std::shared_ptr<GeneralPlans> Engine::general_plans() const {
  const std::scoped_lock lock(plans_mutex_);
  return general_;
}

/// Null if the shape has a plan of its own, or no general one serves it.
std::shared_ptr<const Plan> Engine::fit(const ir::Dims& dims) const {
  const std::shared_ptr<GeneralPlans> general = general_plans();
  if (!general || find(dims, false) || find_record(required_, dims) || find_record(stored_, dims))
    return nullptr;
  try {
    auto plan = std::make_shared<const Plan>(general->fit(dims));
    // Workspace grows with the shape.
    const auto is_admitted = [&](const PlannedStep& step) { return is_allowed(step.tactic, options_); };
    return std::ranges::all_of(plan->steps, is_admitted) ? plan : nullptr;
  } catch (const Unsupported&) {
    return nullptr;
  } catch (const ir::NotConstant& error) {
    give_up_general(error.what());
    return nullptr;
  }
}

std::shared_ptr<const Plan> Engine::find(const ir::Dims& dims, bool tuned) const {
  const std::scoped_lock lock(plans_mutex_);
  const auto entry = plans_.find(dims);
  return entry != plans_.end() && (entry->second.tuned || !tuned) ? entry->second.plan : nullptr;
}

std::shared_ptr<const Plan> Engine::find_or_make(const ir::Dims& dims, bool tuned) const {
  if (auto plan = find(dims, tuned)) return plan;
  const std::scoped_lock planning(planning_mutex_);
  if (auto plan = find(dims, tuned)) return plan;
  std::optional<Plan> made = restore_plan(dims, false);
  if (!made) made = make_plan(lower(graph_, dims, *device_), dims, tuned);
  auto plan = std::make_shared<const Plan>(std::move(*made));
  const std::scoped_lock lock(plans_mutex_);
  plans_[dims] = {plan, tuned};
  return plan;
}

/// Nothing if the engine file has no image of the plan, or one that does not suit the device or the options.
std::optional<Plan> Engine::restore_plan(const ir::Dims& dims, bool is_general) const {
  const PlanRecord* record = find_record(stored_, dims, is_general);
  if (record == nullptr || find_record(required_, dims, is_general) != nullptr || options_.select)
    return std::nullopt;
  const auto image = images_.find(record - stored_.data());
  if (image == images_.end() || !record->other_release.empty()) return std::nullopt;
  std::optional<RestoredPlan> restored = restore_image(image->second, image_data_, *record, *device_);
  const auto is_admitted = [&](const Unit& unit) { return is_allowed(unit.tactics.front(), options_); };
  if (!restored || !std::ranges::all_of(restored->alternatives.units, is_admitted)) return std::nullopt;
  Planner planner(std::move(*restored), dims, device_, options_, constants_);
  // Lowering again meets the same misfit, and warns of it.
  std::optional<Plan> plan = try_following(planner, *record, {});
  if (!plan) return std::nullopt;
  options_.log(describe_plan(dims, is_general) + " is loaded from its image");
  report_winners(*plan, options_);
  return plan;
}

Plan Engine::make_plan(ir::Graph lowered, const ir::Dims& dims, bool tuned) const {
  options_.log(describe_plan(dims, !lowered.dimensions.empty()) + " is lowered from the graph");
  options_.report_progress("planning", 0, 1);
  Plan plan = follow_or_choose(std::move(lowered), dims, tuned);
  // An engine file has the code for those.
  if (!stored_.empty()) prepare_stages(plan, options_.restrictions());
  options_.report_progress("planning", 1, 1);
  report_winners(plan, options_);
  return plan;
}

Plan Engine::follow_or_choose(ir::Graph lowered, const ir::Dims& dims, bool tuned) const {
  const bool is_general = !lowered.dimensions.empty();
  Planner planner(std::move(lowered), dims, device_, options_, constants_);
  if (const PlanRecord* record = find_record(required_, dims, is_general)) return planner.follow(*record);
  if (const PlanRecord* record = find_record(stored_, dims, is_general)) {
    if (std::optional<Plan> plan = try_following(planner, *record, options_)) return std::move(*plan);
  }
  return planner.choose(tuned);
}

std::vector<std::shared_ptr<const Plan>> Engine::plans() const {
  const std::scoped_lock lock(plans_mutex_);
  std::vector<std::shared_ptr<const Plan>> plans;
  for (const auto& [dims, entry] : plans_) plans.push_back(entry.plan);
  return plans;
}

std::vector<std::shared_ptr<const Plan>> Engine::all_plans() const {
  // A loaded engine plans on first use, and must not lose the plans that were never used.
  load_plans();
  std::vector<std::shared_ptr<const Plan>> all = plans();
  if (const auto general = general_plans()) std::ranges::copy(general->make_all(), std::back_inserter(all));
  return all;
}

EngineFile Engine::choices() const {
  return {.graph = graph_,
          .target = device_->target(),
          .tactics = format_choices(all_plans(), device_->target())};
}

void Engine::save(const std::filesystem::path& path) const {
  const std::vector<std::shared_ptr<const Plan>> all = all_plans();
  EngineFile file{
      .graph = graph_, .target = device_->target(), .tactics = format_choices(all, device_->target())};
  file.binaries = compile_plans(all, options_);
  ImageWriter images(file.data);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (can_have_image(graph_)) file.images[i] = images.write(*all[i], compile_plan(*all[i], options_));
    file.binaries.merge(prepare_stages(*all[i], options_.restrictions()));
  }
  write_engine_file(path, file);
}

void Engine::save_tactics(const std::filesystem::path& path) const {
  load_plans();
  const std::vector<std::shared_ptr<const Plan>> all = plans();
  std::vector<TimedPlan> timed;
  for (const auto& plan : all) timed.push_back({plan.get(), measure_steps(plan, options_)});
  io::write_file(path, format_tactics(timed, device_->target()));
}

}  // namespace netrun::backend
