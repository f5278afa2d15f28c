#include "backend/tuning/rig.h"

#include <algorithm>

#include "backend/checking/random_inputs.h"
#include "backend/running/dead_rows.h"

namespace netrun::backend {
namespace {

/// A plan that is estimated to be shorter than this is timed whole.
constexpr double short_plan_us = 500;
/// A window widens until it is this long, so that launching it is a small part of its time.
constexpr double least_window_us = 100;
constexpr int most_neighbours = 8;

std::vector<int> find_slots(const Alternatives& alternatives) {
  std::vector<int> slots(alternatives.units.size());
  for (int slot = 0; const int root : alternatives.roots) slots[root] = slot++;
  for (std::size_t unit = slots.size(); unit-- > 0;) {
    for (const int part : alternatives.units[unit].parts) slots[part] = slots[unit];
  }
  return slots;
}

}  // namespace

Rig::Rig(const ir::Graph& graph, const Choices& choices, Device& device, std::uint64_t seed)
    : alternatives_(&choices.alternatives()),
      device_(&device),
      slots_(find_slots(*alternatives_)),
      windows_(find_windows(choices)),
      stream_(device.create_stream()),
      memory_(device, *stream_, graph, plan_memory(graph, find_accesses())) {
  const std::vector<Tensor> inputs = random_inputs(graph, seed);
  for (std::size_t i = 0; i < inputs.size(); ++i) memory_.write(graph.inputs[i].value, inputs[i]);
}

std::vector<Rig::Window> Rig::find_windows(const Choices& choices) {
  std::vector<double> starts{0};
  for (const int root : choices.alternatives().roots) {
    starts.push_back(starts.back() + choices.estimate(root, choices.chosen(root)));
  }
  const int count = static_cast<int>(starts.size()) - 1;
  std::vector<Window> windows(count, {0, count});
  if (starts.back() < short_plan_us) return windows;

  for (int slot = 0; slot < count; ++slot) {
    Window& window = windows[slot];
    for (int neighbours = 1; neighbours <= most_neighbours; ++neighbours) {
      window = {std::max(slot - neighbours, 0), std::min(slot + neighbours + 1, count)};
      if (starts[window.end] - starts[window.begin] >= least_window_us) break;
    }
    if (slot == 0) continue;
    window.begin = std::max(window.begin, windows[slot - 1].begin);
    window.end = std::max(window.end, windows[slot - 1].end);
  }
  return windows;
}

std::vector<Access> Rig::find_accesses() const {
  std::vector<Access> accesses(alternatives_->roots.size());
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Unit& unit = alternatives_->units[i];
    Access& access = accesses[slots_[i]];
    access.add(unit.step);
    for (const Tactic& tactic : unit.tactics) access.workspace = std::max(access.workspace, tactic.workspace);
  }
  // A window is replayed, so it must not overwrite its own inputs. One that starts the plan has none.
  for (const Window& window : windows_) {
    if (window.begin == 0) continue;
    for (int slot = window.begin; slot < window.end; ++slot) accesses[slot].linger = window.end - 1 - slot;
  }
  return accesses;
}

void Rig::load_constants(std::span<const Pick> picks) {
  std::vector<const Tactic*> tactics;
  for (const Pick pick : picks) tactics.push_back(&alternatives_->tactic(pick));
  constants_.load(*device_, *stream_, tactics);
}

const Launch& Rig::launch(Pick pick) {
  if (const auto known = launches_.find(pick); known != launches_.end()) return known->second;
  const Tactic& tactic = alternatives_->tactic(pick);
  const Bindings bindings =
      memory_.bindings(alternatives_->step(pick), constants_.buffers(tactic), slots_[pick.unit]);
  return launches_.emplace(pick, tactic.bind(bindings, *stream_)).first->second;
}

std::vector<Launch> Rig::launches_in(const Choices& choices, Window window) {
  std::vector<Launch> launches;
  for (int slot = window.begin; slot < window.end; ++slot) {
    const int root = alternatives_->roots[slot];
    // The bound launch may hold much, so a recording only refers to it.
    for (const Pick pick : choices.picks(root, choices.chosen(root)))
      launches.emplace_back(std::cref(launch(pick)));
  }
  return launches;
}

void Rig::reach(const Choices& choices, int unit) {
  const Window window = windows_[slots_[unit]];
  // The inputs of the last window are intact, so a later one is reached from there.
  const bool can_resume = window.begin >= reached_.begin && window.end >= reached_.end;
  for (int slot = can_resume ? reached_.begin : 0; slot <= slots_[unit]; ++slot) {
    const int root = alternatives_->roots[slot];
    for (const Pick pick : choices.picks(root, choices.chosen(root))) {
      launch(pick)();
      const Step& step = alternatives_->step(pick);
      clear_dead_rows(step.region, step.inputs, step.outputs, memory_, *stream_);
    }
  }
  reached_ = window;
}

std::unique_ptr<Recording> Rig::record(const Choices& choices, int unit) {
  return stream_->record(launches_in(choices, windows_[slots_[unit]]));
}

int Rig::count_alike(const Choices& choices, int unit) const {
  const Window window = windows_[slots_[unit]];
  return static_cast<int>(std::ranges::count_if(choices.units_in_use(), [&](int other) {
    return alternatives_->units[other].group == alternatives_->units[unit].group &&
           window.begin <= slots_[other] && slots_[other] < window.end;
  }));
}

}  // namespace netrun::backend
