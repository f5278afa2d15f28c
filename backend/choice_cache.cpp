#include "backend/choice_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "backend/cache.h"

namespace netrun::backend {
namespace {

constexpr std::string_view kind = "choices";

/// The group's key covers its list of tactics, so a position in that list can be stored.
std::string key_of(const Group& group, const std::string& device_name) {
  return device_name + "\n" + group.key;
}

}  // namespace

std::vector<double> recall_choices(Choices& choices, const std::string& device_name) {
  std::vector<double> budgets;
  for (const Group& group : choices.alternatives().groups) {
    std::istringstream entry(cache_get(kind, key_of(group, device_name)).value_or(""));
    Option option = split;
    double budget = 0;
    const bool found =
        entry >> option >> budget && std::ranges::count(choices.options(group.unit), option) > 0;
    if (found) choices.choose(group.unit, option);
    budgets.push_back(found ? budget : 0);
  }
  return budgets;
}

void remember_choice(const Choices& choices, int unit, double budget, const std::string& device_name) {
  const Alternatives& alternatives = choices.alternatives();
  cache_put(kind, key_of(alternatives.groups[alternatives.units[unit].group], device_name),
            fmt::format("{} {}\n", choices.chosen(unit), budget));
}

}  // namespace netrun::backend
