#include "backend/replay.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

namespace netrun::backend {
namespace {

Error misfit(const StepRecord& entry, std::string_view problem, std::vector<std::string> notes = {}) {
  Diagnostic error = ir::diagnose(entry.location, fmt::format("step '{}' {}", entry.name, problem));
  error.notes = std::move(notes);
  return Error(error);
}

std::string describe(const std::vector<TensorRecord>& tensors) {
  std::vector<std::string> parts;
  for (const TensorRecord& tensor : tensors) {
    parts.push_back(fmt::format("{{type: {}, strides: {}, vectorized_dim: {}, components_per_element: {}}}",
                                tensor.type, tensor.strides, tensor.vectorized_dim,
                                tensor.components_per_element));
  }
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

void check_tensors(const StepRecord& entry, const std::optional<std::vector<TensorRecord>>& recorded,
                   std::string_view kind, const ir::Graph& region, const std::vector<ir::Port>& ports) {
  if (!recorded) return;
  std::vector<TensorRecord> actual;
  for (const ir::Port& port : ports) actual.push_back(record_of(region.values[port.value]));
  if (*recorded != actual) {
    throw misfit(entry, fmt::format("has other {} in this network", kind), {"they are " + describe(actual)});
  }
}

class Replay {
 public:
  Replay(const PlanRecord& record, const Alternatives& alternatives)
      : record_(record), alternatives_(alternatives) {}

  std::vector<Pick> run() && {
    std::set<std::string> names;
    for (const Unit& unit : alternatives_.units) names.insert(unit.step.name);
    for (const StepRecord& entry : record_.steps) {
      if (!names.contains(entry.name)) throw misfit(entry, "is not a step of this network");
      if (!unused_.emplace(entry.name, &entry).second) throw misfit(entry, "is listed twice");
    }
    for (const int root : alternatives_.roots) cover(root);
    if (!unused_.empty()) throw misfit(*unused_.begin()->second, "is part of another step that is listed");
    return std::move(picks_);
  }

 private:
  void cover(int position) {
    const Unit& unit = alternatives_.units[position];
    if (const auto entry = unused_.extract(unit.step.name)) {
      picks_.push_back({position, find_tactic(*entry.mapped(), unit)});
      return;
    }
    if (unit.parts.empty()) {
      throw Error(ir::diagnose(record_.location,
                               fmt::format("this plan has no entry for step '{}'", unit.step.name)));
    }
    for (const int part : unit.parts) cover(part);
  }

  int find_tactic(const StepRecord& entry, const Unit& unit) const {
    const ir::Graph& region = unit.step.region;
    check_tensors(entry, entry.inputs, "inputs", region, region.inputs);
    check_tensors(entry, entry.outputs, "outputs", region, region.outputs);
    std::vector<std::string> notes;
    for (int i = 0; const Tactic& tactic : unit.tactics) {
      if (tactic.provider == entry.provider && tactic.name == entry.tactic) return i;
      notes.push_back(fmt::format("provider {} offers '{}'", tactic.provider, tactic.name));
      ++i;
    }
    if (!unit.parts.empty()) {
      notes.push_back(fmt::format("it splits into '{}' and '{}'",
                                  alternatives_.units[unit.parts[0]].step.name,
                                  alternatives_.units[unit.parts[1]].step.name));
    }
    throw misfit(entry, fmt::format("has no tactic '{}' from provider {}", entry.tactic, entry.provider),
                 notes);
  }

  const PlanRecord& record_;
  const Alternatives& alternatives_;
  std::map<std::string, const StepRecord*> unused_;
  std::vector<Pick> picks_;
};

}  // namespace

std::vector<Pick> replay(const PlanRecord& record, const Alternatives& alternatives) {
  return Replay(record, alternatives).run();
}

}  // namespace netrun::backend
