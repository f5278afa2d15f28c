#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backend/planning/choices.h"
#include "backend/running/constant_pool.h"
#include "backend/running/memory.h"

namespace netrun::backend {

/// Where the tuner runs its trials: seeded inputs, and one memory plan that suits every choice, so that a
/// trial only records launches that were bound before. What it is given must outlive it.
///
/// It counts time in slots, one for each root unit, whether that runs whole or split.
class Rig {
 public:
  Rig(const ir::Graph& graph, const Choices& choices, Device& device, std::uint64_t seed);

  Stream& stream() { return *stream_; }
  Memory& memory() { return memory_; }

  /// Packs and uploads, in one go, what the picks read.
  void load_constants(std::span<const Pick> picks);
  /// Binds a pick that is compiled and loaded, unless it is bound. Passes `Unsupported` on.
  const Launch& launch(Pick pick);
  bool is_bound(Pick pick) const { return launches_.contains(pick); }

  /// Runs what it takes to give `unit`, and the window that it is timed in, their real inputs.
  void reach(const Choices& choices, int unit);
  /// The window of `unit`: the whole plan if that is short, otherwise its neighbours.
  std::unique_ptr<Recording> record(const Choices& choices, int unit);
  /// How many units of its group run in that window.
  int count_alike(const Choices& choices, int unit) const;

 private:
  /// Slots from `begin` up to, but without, `end`.
  struct Window {
    int begin = 0;
    int end = 0;
  };

  static std::vector<Window> find_windows(const Choices& choices);
  std::vector<Access> find_accesses() const;
  std::vector<Launch> launches_in(const Choices& choices, Window window);

  const Alternatives* alternatives_;
  Device* device_;
  /// By unit.
  std::vector<int> slots_;
  /// By slot. Neither end ever moves back from one to the next.
  std::vector<Window> windows_;
  std::unique_ptr<Stream> stream_;
  ConstantPool constants_;
  Memory memory_;
  std::map<Pick, Launch> launches_;
  Window reached_;
};

}  // namespace netrun::backend
