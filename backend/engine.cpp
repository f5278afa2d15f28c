#include "backend/engine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "backend/execution.h"
#include "backend/planner.h"
#include "backend/plugin_lowering.h"
#include "backend/random_inputs.h"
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

const PlanRecord* find_record(std::span<const PlanRecord> records, const ir::Dims& dims) {
  const auto record = std::ranges::find(records, dims, &PlanRecord::dims);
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
    if (find_record(records, record.dims) != &record) {
      throw Error(ir::diagnose(record.location, "an earlier plan has the same dimensions"));
    }
  }
  return records;
}

void warn_of_misfit(const Options& options, const Error& error) {
  options.warn({.message = "the engine's tactics cannot be used, so it is lowered again",
                .notes = {message_of(error)}});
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
    options.warn({.message = "the tactics file has no measured times, since a run on random inputs failed",
                  .notes = {message_of(error)}});
    return {};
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
  try {
    stored_ = parse_tactics({"engine", file.tactics}, file.target);
  } catch (const Error& error) {
    warn_of_misfit(options_, error);
  }
}

std::shared_ptr<const Plan> Engine::plan(const ir::Dims& dims) const {
  return find_or_make(resolve_dims(graph_, {}, dims), false);
}

std::shared_ptr<const Plan> Engine::build(const ir::Dims& dims) const {
  const ir::Dims complete = resolve_dims(graph_, {}, dims);
  if (!options_.tactics_file.empty() && find_record(required_, complete) == nullptr) {
    throw Error(fmt::format("'{}' has no plan for {}", options_.tactics_file,
                            complete.empty() ? "this network" : describe(complete)));
  }
  return find_or_make(complete, options_.tune_seconds > 0 && device_->can_run());
}

void Engine::build() const {
  for (const ir::Dims& dims : profiles_of(graph_)) build(dims);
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
  auto plan = std::make_shared<const Plan>(make_plan(dims, tuned));
  const std::scoped_lock lock(plans_mutex_);
  plans_[dims] = {plan, tuned};
  return plan;
}

Plan Engine::make_plan(const ir::Dims& dims, bool tuned) const {
  Planner planner(graph_, dims, device_, options_, constants_);
  if (const PlanRecord* record = find_record(required_, dims)) return planner.follow(*record);
  if (const PlanRecord* record = find_record(stored_, dims)) {
    try {
      return planner.follow(*record);
    } catch (const Error& error) {
      warn_of_misfit(options_, error);
    }
  }
  return planner.choose(tuned);
}

std::vector<std::shared_ptr<const Plan>> Engine::plans() const {
  const std::scoped_lock lock(plans_mutex_);
  std::vector<std::shared_ptr<const Plan>> plans;
  for (const auto& [dims, entry] : plans_) plans.push_back(entry.plan);
  return plans;
}

void Engine::save(const std::filesystem::path& path) const {
  // A loaded engine plans on first use, and must not lose the plans that were never used.
  for (const PlanRecord& record : stored_) plan(record.dims);
  const std::vector<std::shared_ptr<const Plan>> all = plans();
  EngineFile file{
      .graph = graph_, .target = device_->target(), .tactics = format_choices(all, device_->target())};
  for (const auto& plan : all) file.binaries.merge(compile_plan(*plan, options_));
  write_engine_file(path, file);
}

void Engine::save_tactics(const std::filesystem::path& path) const {
  const std::vector<std::shared_ptr<const Plan>> all = plans();
  std::vector<TimedPlan> timed;
  for (const auto& plan : all) timed.push_back({plan.get(), measure_steps(plan, options_)});
  io::write_file(path, format_tactics(timed, device_->target()));
}

}  // namespace netrun::backend
