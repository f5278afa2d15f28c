#include "backend/planning/choices.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/plan.h"

namespace netrun::backend {
namespace {

constexpr double impossible = std::numeric_limits<double>::infinity();
const std::string split_name = "split";

std::map<std::string, double> startups_of(const Alternatives& alternatives) {
  std::map<std::string, double> startups;
  for (const Unit& unit : alternatives.units) {
    for (const Tactic& tactic : unit.tactics) {
      if (tactic.startup_us > 0) startups[tactic.provider] = tactic.startup_us;
    }
  }
  return startups;
}

}  // namespace

Choices::Choices(const Alternatives& alternatives, bool count_startup)
    : alternatives_(&alternatives), options_(alternatives.groups.size(), split) {
  const auto startups = count_startup ? startups_of(alternatives) : std::map<std::string, double>{};
  // There are few providers, so every set of them is tried.
  double least = impossible;
  std::set<std::string> best_unstarted;
  for (unsigned started = 0; started < 1U << startups.size(); ++started) {
    double total = 0;
    unstarted_.clear();
    for (unsigned bit = 0; const auto& [provider, startup_us] : startups) {
      if ((started >> bit++ & 1U) != 0) {
        total += startup_us;
      } else {
        unstarted_.insert(provider);
      }
    }
    total += choose_all_cheapest();
    if (total < least) {
      least = total;
      best_unstarted = unstarted_;
    }
  }
  unstarted_ = best_unstarted;
  choose_all_cheapest();
}

double Choices::choose_all_cheapest() {
  for (const Group& group : alternatives_->groups) choose_cheapest(group.unit);
  double total = 0;
  for (const int root : alternatives_->roots) total += cost(root, chosen(root));
  return total;
}

void Choices::choose_cheapest(int unit) {
  const std::vector<Option> left = options(unit);
  choose(unit, left.empty() ? split : left.front());
}

void Choices::drop(Pick pick, const std::string& reason) {
  dropped_.emplace(std::pair(group_of(pick.unit), pick.tactic), reason);
  for (const Group& group : alternatives_->groups) {
    if (std::isinf(estimate(group.unit, chosen(group.unit)))) choose_cheapest(group.unit);
  }
}

std::vector<Option> Choices::options(int unit) const {
  std::vector<std::pair<double, Option>> costs;
  for (Option option = split; option < std::ssize(alternatives_->units[unit].tactics); ++option) {
    if (const double us = cost(unit, option); !std::isinf(us)) costs.emplace_back(us, option);
  }
  std::ranges::sort(costs);
  std::vector<Option> options;
  for (const auto& [us, option] : costs) options.push_back(option);
  return options;
}

double Choices::estimate(int unit, Option option) const {
  const Unit& whole = alternatives_->units[unit];
  if (option != split) {
    return dropped_.contains({whole.group, option}) ? impossible : whole.tactics[option].estimated_us;
  }
  double total = whole.parts.empty() ? impossible : 0;
  for (const int part : whole.parts) total += estimate(part, chosen(part));
  return total;
}

double Choices::cost(int unit, Option option) const {
  double total = estimate(unit, option);
  for (const Pick pick : picks(unit, option)) {
    const Tactic& tactic = alternatives_->tactic(pick);
    if (unstarted_.contains(tactic.provider)) total += tactic.startup_us;
  }
  return total;
}

const std::string& Choices::provider(int unit, Option option) const {
  return option == split ? split_name : alternatives_->tactic({unit, option}).provider;
}

const std::string& Choices::name(int unit, Option option) const {
  return option == split ? split_name : alternatives_->tactic({unit, option}).name;
}

std::vector<Pick> Choices::picks(int unit, Option option) const {
  if (option != split) return {{unit, option}};
  std::vector<Pick> all;
  for (const int part : alternatives_->units[unit].parts) {
    const std::vector<Pick> some = picks(part, chosen(part));
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

std::vector<Pick> Choices::picks() const {
  std::vector<Pick> all;
  for (const int unit : units_in_use()) {
    const Unit& whole = alternatives_->units[unit];
    if (chosen(unit) != split) {
      all.push_back({unit, chosen(unit)});
    } else if (whole.parts.empty()) {
      Diagnostic error =
          diagnose(whole.step, fmt::format("no allowed provider can run step '{}'", whole.step.name));
      for (Option option = 0; option < std::ssize(whole.tactics); ++option) {
        error.notes.push_back(fmt::format("{} {}: {}", provider(unit, option), name(unit, option),
                                          dropped_.at({whole.group, option})));
      }
      if (whole.tactics.empty())
        error.notes.emplace_back(
            "the providers, the limit on workspace or the selector rule out all its tactics");
      throw Error(error);
    }
  }
  return all;
}

std::vector<int> Choices::units_in_use() const {
  std::vector<int> units;
  for (const int root : alternatives_->roots) add_units_in_use(root, units);
  return units;
}

void Choices::add_units_in_use(int unit, std::vector<int>& units) const {
  if (chosen(unit) == split) {
    for (const int part : alternatives_->units[unit].parts) add_units_in_use(part, units);
  }
  units.push_back(unit);
}

}  // namespace netrun::backend
