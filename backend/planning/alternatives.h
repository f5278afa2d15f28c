#pragma once

#include <string>
#include <vector>

#include "backend/device.h"
#include "backend/options.h"

namespace netrun::backend {

/// A way to do something is not worth a try if its estimate is this many times the best one.
inline constexpr double hopeless_factor = 3;

/// A region that can run as one step. A merged one can also run as its two parts.
struct Unit {
  Step step;
  /// Ordered by provider and name. Empty only if the options rule them all out.
  std::vector<Tactic> tactics;
  /// Positions in `Alternatives::units`: none, or the producer and then its consumer.
  std::vector<int> parts;
  /// A position in `Alternatives::groups`.
  int group = -1;
};

/// Units that differ only in names and in the values of their constants, and so share one choice.
struct Group {
  /// A digest of their fingerprint, their tactics' names and their parts' keys.
  std::string key;
  /// The first of them.
  int unit = -1;
};

/// One step of a plan: a unit, and a position in its tactics.
struct Pick {
  int unit = -1;
  int tactic = -1;

  auto operator<=>(const Pick&) const = default;
};

/// All the ways to run a lowered graph. Parts come before their wholes, among units and groups alike.
struct Alternatives {
  std::vector<Unit> units;
  std::vector<Group> groups;
  /// The units that are no part of another, in the order of a run.
  std::vector<int> roots;

  const Step& step(Pick pick) const { return units[pick.unit].step; }
  const Tactic& tactic(Pick pick) const { return units[pick.unit].tactics[pick.tactic]; }
};

/// Starts from a unit for each node that has to run, and merges a producer into its only consumer wherever
/// the device offers a tactic for both together. `narrow` may then take tactics from each unit, on the
/// calling thread. Limiting the workspace is left to it, except in the stages that a run plans.
Alternatives find_alternatives(const ir::Graph& graph, const Device& device, const Restrictions& restrictions,
                               const std::function<void(Unit&)>& narrow = {});

}  // namespace netrun::backend
