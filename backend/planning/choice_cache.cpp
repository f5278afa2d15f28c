#include "backend/planning/choice_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "backend/cache.h"

namespace netrun::backend {
namespace {

std::filesystem::path folder_of(const Options& options) {
  return options.timing_cache.value_or(cache_folder("choices"));
}

/// The group's key covers its list of tactics, so a position in that list can be stored.
std::string key_of(const Group& group, const std::string& device_name) {
  return device_name + "\n" + group.key;
}

}  // namespace

std::vector<double> recall_choices(Choices& choices, const std::string& device_name, const Options& options) {
  std::vector<double> budgets;
  for (const Group& group : choices.alternatives().groups) {
    std::istringstream entry(read_entry(folder_of(options), key_of(group, device_name)).value_or(""));
    Option option = split;
    double budget = 0;
    const bool found =
        entry >> option >> budget && std::ranges::count(choices.options(group.unit), option) > 0;
    if (found) choices.choose(group.unit, option);
    budgets.push_back(found ? budget : 0);
  }
  return budgets;
}

void remember_choice(const Choices& choices, int unit, const std::string& device_name,
                     const Options& options) {
  const Alternatives& alternatives = choices.alternatives();
  write_entry(folder_of(options), key_of(alternatives.groups[alternatives.units[unit].group], device_name),
              fmt::format("{} {}\n", choices.chosen(unit), options.tune_seconds));
}

}  // namespace netrun::backend
