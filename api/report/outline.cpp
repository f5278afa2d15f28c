#include "api/report/outline.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/spelling.h>

#include <algorithm>
#include <set>

#include "api/runtime/state.h"
#include "backend/aliases.h"
#include "backend/dimensions.h"
#include "backend/fitting.h"
#include "frontend/editor/text.h"
#include "io/weight_names.h"
#include "ir/slices.h"

namespace netrun::report {
namespace {

/// A place with the calls that led to it, innermost first.
using Trail = std::vector<std::tuple<std::string, int, int>>;

Trail trail_of(const ir::Location& innermost) {
  Trail trail;
  for (const ir::Location* place = &innermost; place && place->source; place = place->caller.get())
    trail.emplace_back(place->source->path, place->line, place->column);
  return trail;
}

/// The layer or the operator that `code` starts with.
std::string first_word(std::string_view code) {
  const std::size_t name = std::ranges::find_if_not(code, io::is_name_character) - code.begin();
  if (name == 0) return std::string(code.substr(0, code.find_first_not_of("+-*/%<>=!&|^~")));
  const std::string_view rest = code.substr(name);
  return std::string(code.substr(0, name)) + (rest.starts_with('[') || rest.starts_with('.') ? "[…]" : "");
}

/// Reads what the script says at the places that steps came from.
class ScriptReader {
 public:
  explicit ScriptReader(const ir::Graph& recorded) {
    for (const ir::Node& node : recorded.nodes) {
      for (const ir::Location& place : node.locations) ranks_.try_emplace(trail_of(place), ranks_.size());
    }
  }

  std::vector<std::string> operations_of(const backend::Step& step) {
    std::vector<std::string> operations;
    std::set<Trail> seen;
    for (const ir::Node& node : step.region.nodes) {
      if (node.as<ir::Constant>() != nullptr) continue;
      // Passes merge nodes, and their places with them, in no particular order.
      std::multimap<std::size_t, std::string> words;
      for (const ir::Location& place : node.locations) {
        if (place.line == 0 || !seen.insert(trail_of(place)).second) continue;
        const std::string_view line = listing_of(place).lines.at(place.line - 1).source.text;
        const std::string word = first_word(line.substr(editor::offset_of(line, place.column)));
        if (!word.empty())
          words.emplace(ranks_.try_emplace(trail_of(place), ranks_.size()).first->second, word);
      }
      for (const auto& [rank, word] : words) operations.push_back(word);
    }
    return operations;
  }

  std::vector<Listing> take_listings(const Profile& profile) && {
    for (const LineTime& time : profile.lines) {
      const auto listing = std::ranges::find(listings_, time.source.file, &Listing::file);
      if (listing != listings_.end() && time.source.line > 0) listing->lines.at(time.source.line - 1) = time;
    }
    for (Listing& listing : listings_) {
      if (listing.lines.back().source.text.empty()) listing.lines.pop_back();
    }
    return std::move(listings_);
  }

 private:
  /// Callers are listed first.
  const Listing& listing_of(const ir::Location& place) {
    if (place.caller && place.caller->source) listing_of(*place.caller);
    const std::string& file = place.source->path;
    const auto known = std::ranges::find(listings_, file, &Listing::file);
    if (known != listings_.end()) return *known;
    Listing& listing = listings_.emplace_back(file);
    for (std::string& text : editor::split_lines(place.source->text))
      listing.lines.push_back({{file, static_cast<int>(listing.lines.size()) + 1, std::move(text)}});
    return listing;
  }

  std::map<Trail, std::size_t> ranks_;
  std::vector<Listing> listings_;
};

std::vector<std::string> calls_of(const backend::Step& step) {
  std::vector<std::string> calls;
  const std::vector<ir::Location> places = backend::locations_of(step);
  if (places.empty()) return calls;
  for (const ir::Location* place = places.data(); place->caller && place->caller->source;
       place = place->caller.get()) {
    const std::string site = spell_place({place->caller->source->path, place->caller->line});
    calls.insert(calls.begin(), fmt::format("{} ({})", place->layer, site));
  }
  return calls;
}

std::string scope_of(const backend::Step& step) {
  for (const ir::Node& node : step.region.nodes) {
    if (!node.layer_use || !node.layer_use->arguments.contains("w")) continue;
    if (const auto* path = std::get_if<std::string>(&node.layer_use->arguments.at("w"))) return *path;
  }
  return {};
}

std::string spell(const ir::Extent& extent) { return ir::to_string(extent); }
std::string spell(const ir::Shape& shape) { return ir::to_string(shape); }
std::string spell(const auto& plain) { return fmt::to_string(plain); }

/// The tensors at a step's edges do not tell a 1 by 1 convolution from a 3 by 3 one, but its calls do.
std::string likeness_of(const backend::Step& step, const OutlinedStep& outlined) {
  std::string likeness = fmt::format("{}", outlined.operations);
  for (const auto* tensors : {&outlined.step.inputs, &outlined.step.outputs}) {
    for (const TensorInfo& tensor : *tensors) likeness += spell_tensor(tensor) + tensor.format;
    likeness += ';';
  }
  for (const ir::Node& node : step.region.nodes) {
    const auto* call = node.as<ir::Call>();
    if (call == nullptr) continue;
    for (const ir::ValueId input : node.inputs) likeness += spell(step.region.values[input].shape);
    for (const auto& [name, attribute] : call->attributes)
      likeness += name + std::visit([](const auto& value) { return spell(value); }, attribute);
  }
  return likeness;
}

/// Whether two values of one owner have any element in common.
bool overlap(const ir::Graph& graph, const backend::Aliases& aliases, ir::ValueId a, ir::ValueId b) {
  const auto end_of = [&](ir::ValueId id) {
    const ir::Value& value = graph.values[id];
    return ir::is_slice(value.layout) ? aliases.offsets[id] + value.shape[1].value() * size_of(value.type)
                                      : SIZE_MAX;
  };
  return aliases.offsets[a] < end_of(b) && aliases.offsets[b] < end_of(a);
}

/// Finds the steps and inputs behind each tensor, through the views that take no step.
void connect(const backend::Plan& plan, const backend::Aliases& aliases, Outline& outline) {
  std::map<ir::ValueId, std::vector<std::pair<ir::ValueId, Feed>>> writers;
  const auto add_feed = [&](std::vector<Feed>& feeds, ir::ValueId value, const TensorInfo& tensor) {
    for (const auto& [written, writer] : writers[aliases.owners[value]]) {
      if (overlap(plan.graph, aliases, value, written))
        feeds.push_back({writer.from, writer.is_input, tensor});
    }
  };
  for (int i = 0; const ir::Port& port : plan.graph.inputs)
    writers[aliases.owners[port.value]].push_back({port.value, {i++, true}});
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    OutlinedStep& step = outline.steps[i];
    for (std::size_t k = 0; k < step.step.inputs.size(); ++k)
      add_feed(step.feeds, plan.steps[i].inputs[k], step.step.inputs[k]);
    for (const ir::ValueId value : plan.steps[i].outputs)
      writers[aliases.owners[value]].push_back({value, {i, false}});
  }
  for (std::size_t k = 0; k < plan.graph.outputs.size(); ++k)
    add_feed(outline.results.emplace_back(), plan.graph.outputs[k].value, outline.inspection.outputs[k]);
}

std::vector<Tenancy> list_arena(const backend::Plan& plan, const std::vector<ir::ValueId>& owners,
                                const std::vector<StepInfo>& steps) {
  std::vector<Tenancy> arena;
  std::map<ir::ValueId, std::size_t> positions;
  for (int i = 0; i < std::ssize(steps); ++i) {
    const auto touch = [&](const std::vector<ir::ValueId>& values, const std::vector<TensorInfo>& tensors) {
      for (std::size_t k = 0; k < values.size(); ++k) {
        const backend::Place& place = plan.memory.places[values[k]];
        if (place.kind != backend::Place::Kind::arena) continue;
        const auto [entry, is_new] = positions.emplace(owners[values[k]], arena.size());
        if (is_new) {
          const std::string name = fmt::format("{} from {}", spell_tensor(tensors[k]), steps[i].name);
          arena.push_back({name, plan.memory.places[owners[values[k]]].position, tensors[k].bytes, i});
        }
        arena[entry->second].last = i;
      }
    };
    touch(plan.steps[i].inputs, steps[i].inputs);
    touch(plan.steps[i].outputs, steps[i].outputs);
    if (steps[i].workspace > 0)
      arena.push_back(
          {"workspace of " + steps[i].name, plan.memory.workspaces[i], steps[i].workspace, i, i, true});
  }
  return arena;
}

void add_times(const Profile& profile, Outline& outline) {
  if (profile.steps.empty()) return;
  std::map<std::string, const StepTime*> times;
  for (const StepTime& time : profile.steps) times[time.step.name] = &time;
  for (OutlinedStep& step : outline.steps) {
    if (!times.contains(step.step.name)) throw Error("the profile is of another engine, or of another shape");
    static_cast<StepTime&>(step) = *times.at(step.step.name);
    outline.total_us += step.us;
  }
}

}  // namespace

Outline outline(const Engine& engine, const Dims& given, const Profile& profile) {
  const Engine::State& state = Engine::State::of(engine);
  std::shared_ptr<const backend::Plan> plan = state.plan(backend::resolve_dims(state.graph(), {}, given));
  // A fitted plan has the views of the general plan that it came from.
  const backend::Aliases aliases = backend::find_aliases(plan->origin().graph);
  if (plan->general) plan = std::make_shared<backend::Plan>(backend::in_detail(*plan));

  Outline result{engine.device_name(), plan->dims, api::describe_plan(*plan)};
  ScriptReader script(state.graph());
  for (std::size_t i = 0; i < plan->steps.size(); ++i) {
    const backend::Step& step = plan->steps[i];
    result.steps.push_back(
        {{result.inspection.steps[i]}, script.operations_of(step), calls_of(step), scope_of(step)});
    result.steps.back().likeness = likeness_of(step, result.steps.back());
  }
  connect(*plan, aliases, result);
  result.arena = list_arena(*plan, aliases.owners, result.inspection.steps);
  result.listings = std::move(script).take_listings(profile);
  add_times(profile, result);
  return result;
}

}  // namespace netrun::report
