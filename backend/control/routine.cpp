#include "backend/control/routine.h"

#include <algorithm>
#include <utility>

#include "backend/cache.h"
#include "backend/dimensions.h"
#include "backend/operands.h"
#include "backend/planning/choices.h"
#include "backend/planning/lowering.h"
#include "backend/running/host_state.h"

namespace netrun::backend {
namespace {

bool is_own(const Tactic& tactic) { return tactic.provider == "netrun" || tactic.provider == "plugin"; }

/// The picks with each of the next best tactics for the costliest one.
std::vector<std::vector<Pick>> vary(const Choices& choices, int variants) {
  const std::vector<Pick> best = choices.picks();
  const auto cost = [&](Pick pick) { return choices.alternatives().tactic(pick).estimated_us; };
  const auto costliest = std::ranges::max_element(best, {}, cost);
  std::vector<std::vector<Pick>> all{best};
  if (costliest == best.end()) return all;
  for (const Option option : choices.options(costliest->unit)) {
    if (std::ssize(all) > variants) break;
    if (option != split && option != costliest->tactic)
      all.emplace_back(best)[costliest - best.begin()].tactic = option;
  }
  return all;
}

/// Nothing if a step needs a library.
std::optional<std::vector<Pick>> without_libraries(Choices choices) {
  const std::vector<Unit>& units = choices.alternatives().units;
  for (int unit = 0; unit < std::ssize(units); ++unit) {
    for (int tactic = 0; tactic < std::ssize(units[unit].tactics); ++tactic) {
      if (!is_own(units[unit].tactics[tactic])) choices.drop({unit, tactic}, "it is a library's");
    }
  }
  const auto is_stuck = [&](int root) { return choices.options(root).empty(); };
  if (std::ranges::any_of(choices.alternatives().roots, is_stuck)) return std::nullopt;
  return choices.picks();
}

bool has_extents_from(std::int64_t least, const ir::Graph& graph, const ir::Dims& dims) {
  const auto suffices = [&](const ir::Extent& extent) {
    return extent.constant() || extent.at(dims) >= least;
  };
  return std::ranges::all_of(
      graph.values, [&](const ir::Value& value) { return std::ranges::all_of(value.shape, suffices); });
}

/// The dimensions of a region, with the samples at which `body` has work. A guarded body may have none at any
/// size of the class, and is then planned for the greatest shape.
std::vector<ir::Dimension> dimensions_for(const ir::Graph& body, const ir::Graph& region) {
  std::vector<ir::Dimension> dimensions = region.dimensions;
  std::vector<ir::Dims> samples = profiles_of(region);
  ir::Dims greatest;
  for (const ir::Dimension& dimension : dimensions)
    greatest[dimension.symbol.name()] = dimension.symbol.range().max;
  std::erase_if(samples, [&](const ir::Dims& dims) { return !has_extents_from(1, body, dims); });
  if (samples.empty()) samples = {greatest};
  set_profiles(dimensions, samples);
  return dimensions;
}

}  // namespace

std::vector<Tactic> offer_step(const Step& step, const BodyPlanner& planner) {
  if (const ir::Node* node = unfused_node(step)) {
    if (node->as<ir::Branch>() != nullptr) return offer_branch(step, *node, planner);
    if (node->as<ir::Loop>() != nullptr) return offer_loop(step, *node, planner);
    if (node->as<ir::Stage>() != nullptr) return offer_stage(step, *node, planner);
  }
  return planner.device.offer(step);
}

std::shared_ptr<const Plan> Body::at(const ir::Dims& dims) const {
  if (graph_->dimensions.empty()) return fitter_.general();
  ir::check_dimensions(*graph_, dims);
  // That names the negative extent.
  if (!has_extents_from(0, *graph_, dims)) ir::specialize(*graph_, dims);
  return std::make_shared<const Plan>(fitter_.fit(dims));
}

std::vector<Body> plan_body(const Step& step, ir::Graph body, const BodyPlanner& planner, int variants) {
  body.dimensions = dimensions_for(body, step.region);
  const auto source = std::make_shared<const ir::Graph>(std::move(body));
  const ir::Graph graph = lower(*source, planner.device);
  const Alternatives alternatives = find_alternatives(graph, planner.device, planner.restrictions);
  const Choices choices(alternatives, /*count_startup=*/false);
  std::vector<std::vector<Pick>> all = vary(choices, variants);
  if (auto picks = without_libraries(choices); picks && std::ranges::count(all, *picks) == 0)
    all.push_back(std::move(*picks));

  std::vector<Body> bodies;
  for (const std::vector<Pick>& picks : all) {
    Plan plan{.graph = graph};
    for (const Pick pick : picks) plan.steps.push_back({alternatives.step(pick), alternatives.tactic(pick)});
    if (!step.is_general()) plan.memory = plan_memory(graph, accesses_of(plan.steps));
    bodies.emplace_back(source, std::move(plan));
  }
  return bodies;
}

Tactic with_sizes(Tactic tactic, const Step& step, std::vector<Body> bodies,
                  std::function<Tactic(const ir::Dims&)> resize) {
  if (!step.is_general()) {
    Tactic sized = resize({});
    tactic.name = std::move(sized.name);
    tactic.workspace = sized.workspace;
    tactic.bind = std::move(sized.bind);
    return tactic;
  }
  tactic.name = "general";
  for (const Body& body : bodies) tactic.name += '-' + name_of(body.plan());
  tactic.is_general = true;
  tactic.resize = std::move(resize);
  tactic.bind = [bodies = std::move(bodies)](const Bindings& bindings, Stream& stream) -> Launch {
    // The planner binds a general tactic only to try its libraries.
    for (const Body& body : bodies) {
      for (const PlannedStep& inner : body.plan().steps) try_library(inner, bindings.workspace, stream);
    }
    return [] { throw std::logic_error("a general branch or loop runs only once it is fitted"); };
  };
  return tactic;
}

double include_plan(Tactic& tactic, const Plan& plan) {
  double estimated_us = 0;
  for (const PlannedStep& step : plan.steps) {
    const Tactic& inner = step.tactic;
    std::ranges::copy(inner.constants, std::back_inserter(tactic.constants));
    std::ranges::copy(inner.sources, std::back_inserter(tactic.sources));
    estimated_us += inner.estimated_us;
    if (is_own(inner) || inner.startup_us < tactic.startup_us) continue;
    tactic.provider = inner.provider;
    tactic.startup_us = inner.startup_us;
  }
  return estimated_us;
}

std::string name_of(const Plan& plan) {
  constexpr std::size_t digits = 6;
  std::string choices;
  for (const PlannedStep& step : plan.steps)
    choices += step.name + ' ' + step.tactic.provider + ' ' + step.tactic.name + '\n';
  return digest(choices).substr(0, digits);
}

void Replay::enqueue() {
  if (!recording_) recording_ = stream_->record(std::exchange(launches_, {}));
  recording_->enqueue();
}

Routine::Routine(std::shared_ptr<const Plan> plan, std::span<void* const>& constants, void* arena,
                 const Bindings& outer, Stream& stream)
    : plan_(std::move(plan)),
      arena_(static_cast<std::byte*>(arena)),
      stream_(&stream),
      launches_(plan_->steps.size()) {
  for (std::size_t i = 0; i < plan_->steps.size(); ++i) {
    const PlannedStep& step = plan_->origin().steps[i];
    const std::span<void* const> own =
        constants.first(std::max(step.constants.size(), step.tactic.constants.size()));
    constants = constants.subspan(own.size());
    bindings_.push_back({.constants = {own.begin(), own.end()},
                         .dims = plan_->dims,
                         .workspace = arena_ + plan_->memory.workspaces[i],
                         .fault = outer.fault,
                         .fault_code = outer.host->code_for(plan_, i),
                         .position = i,
                         .host = outer.host});
  }
}

std::vector<Launch> Routine::bind(std::span<void* const> inputs, std::span<void* const> outputs) {
  const auto address = [&](ir::ValueId value) -> void* {
    const Place& place = plan_->memory.places[value];
    if (place.kind == Place::Kind::arena) return arena_ + place.position;
    return (place.kind == Place::Kind::input ? inputs : outputs)[place.position];
  };
  std::vector<Launch> pass;
  for (std::size_t i = 0; const PlannedStep& step : plan_->steps) {
    Bindings bindings = bindings_[i];
    std::ranges::transform(step.inputs, std::back_inserter(bindings.inputs), address);
    std::ranges::transform(step.outputs, std::back_inserter(bindings.outputs), address);
    std::vector<void*> key = bindings.inputs;
    std::ranges::copy(bindings.outputs, std::back_inserter(key));
    Launch& launch = launches_[i++][key];
    if (!launch) launch = step.tactic.bind(bindings, *stream_);
    pass.emplace_back(std::cref(launch));
  }
  return pass;
}

}  // namespace netrun::backend
