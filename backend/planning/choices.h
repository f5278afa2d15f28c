#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "backend/planning/alternatives.h"

namespace netrun::backend {

/// How a unit runs: a position in its tactics, or `split`.
using Option = int;
inline constexpr Option split = -1;

/// An option for each group of some alternatives, which must outlive it. Functions take any unit of a group.
class Choices {
 public:
  /// Takes the least total estimate. With `count_startup`, a provider's `startup_us` counts against it once.
  Choices(const Alternatives& alternatives, bool count_startup);

  const Alternatives& alternatives() const { return *alternatives_; }

  Option chosen(int unit) const { return options_[group_of(unit)]; }
  void choose(int unit, Option option) { options_[group_of(unit)] = option; }
  /// Rules a tactic out, and moves whatever relied on it to the best that is left.
  void drop(Pick pick, const std::string& reason);

  /// Those that can still run, cheapest first.
  std::vector<Option> options(int unit) const;
  /// For `split`, that of the parts as they are chosen. Infinite for an option that cannot run.
  double estimate(int unit, Option option) const;
  /// Both are `split` for that option.
  const std::string& provider(int unit, Option option) const;
  const std::string& name(int unit, Option option) const;

  /// The steps of one unit, in order.
  std::vector<Pick> picks(int unit, Option option) const;
  /// The steps of the whole plan. Throws an `Error` if one has no tactic left.
  std::vector<Pick> picks() const;
  /// The units that run whole or split, in order, with parts before their whole.
  std::vector<int> units_in_use() const;

 private:
  int group_of(int unit) const { return alternatives_->units[unit].group; }
  double cost(int unit, Option option) const;
  void choose_cheapest(int unit);
  /// Returns the total cost.
  double choose_all_cheapest();
  void add_units_in_use(int unit, std::vector<int>& units) const;

  const Alternatives* alternatives_;
  /// By group. A unit with no parts and no tactic left is `split`.
  std::vector<Option> options_;
  /// Why, by group and tactic.
  std::map<std::pair<int, Option>, std::string> dropped_;
  /// Providers that are not worth starting, so that each use of one costs its start.
  std::set<std::string> unstarted_;
};

}  // namespace netrun::backend
