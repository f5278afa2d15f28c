#include "backend/engine/replay.h"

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
  /// Without `fallback`, the first misfit is thrown.
  Replay(const PlanRecord& record, const Alternatives& alternatives, const Choices* fallback)
      : record_(record), alternatives_(alternatives), fallback_(fallback) {}

  PartialReplay run() && {
    std::set<std::string> names;
    for (const Unit& unit : alternatives_.units) names.insert(unit.step.name);
    for (const StepRecord& entry : record_.steps) {
      if (!names.contains(entry.name)) {
        report(misfit(entry, "is not a step of this network"));
      } else if (!unused_.emplace(entry.name, &entry).second) {
        throw misfit(entry, "is listed twice");
      }
    }
    for (const int root : alternatives_.roots) cover(root);
    if (!unused_.empty()) report(misfit(*unused_.begin()->second, "is part of another step that is listed"));
    return std::move(result_);
  }

 private:
  void report(const Error& error) {
    if (fallback_ == nullptr) throw Error(error.diagnostics());
    result_.misfits.push_back(error.diagnostics().front().message);
  }

  bool lists_part_of(const Unit& unit) const {
    return std::ranges::any_of(unit.parts, [&](int position) {
      const Unit& part = alternatives_.units[position];
      return unused_.contains(part.step.name) || lists_part_of(part);
    });
  }

  void cover(int position) {
    const Unit& unit = alternatives_.units[position];
    if (const auto entry = unused_.extract(unit.step.name)) {
      try {
        result_.picks.push_back({position, find_tactic(*entry.mapped(), unit)});
      } catch (const Error& error) {
        report(error);
        choose_afresh(position);
      }
    } else if (fallback_ == nullptr ? !unit.parts.empty() : lists_part_of(unit)) {
      for (const int part : unit.parts) cover(part);
    } else {
      report(Error(ir::diagnose(record_.location,
                                fmt::format("this plan has no entry for step '{}'", unit.step.name))));
      choose_afresh(position);
    }
  }

  void choose_afresh(int position) {
    if (fallback_->options(position).empty()) {
      const Step& step = alternatives_.units[position].step;
      throw Error(diagnose(step, fmt::format("no allowed provider can run step '{}'", step.name)));
    }
    std::ranges::copy(fallback_->picks(position, fallback_->chosen(position)),
                      std::back_inserter(result_.picks));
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
  const Choices* fallback_;
  std::map<std::string, const StepRecord*> unused_;
  PartialReplay result_;
};

}  // namespace

std::vector<Pick> replay(const PlanRecord& record, const Alternatives& alternatives) {
  return Replay(record, alternatives, nullptr).run().picks;
}

PartialReplay replay_what_fits(const PlanRecord& record, const Choices& fallback) {
  return Replay(record, fallback.alternatives(), &fallback).run();
}

}  // namespace netrun::backend
