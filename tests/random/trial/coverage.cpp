#include "tests/random/trial/coverage.h"

#include <fmt/format.h>

namespace netrun::testing::random {

void Coverage::add(std::span<const Use> steps) {
  for (const Use& step : steps) {
    Row& row = rows_[step.kind];
    ++row.steps;
    row.general += step.is_general ? 1 : 0;
    row.tactics.insert(step.tactic);
    ++row.by_precision[step.precision];
  }
}

int Coverage::steps_of(std::string_view part) const {
  int steps = 0;
  for (const auto& [kind, row] : rows_) steps += kind.find(part) != std::string::npos ? row.steps : 0;
  return steps;
}

std::string Coverage::table() const {
  constexpr auto columns = "{:<52}{:>7}{:>9}{:>9} ";
  std::string text =
      fmt::format(columns, "kind of tactic", "steps", "general", "tactics") + " steps by type\n";
  for (const auto& [kind, row] : rows_) {
    text += fmt::format(columns, kind, row.steps, row.general, row.tactics.size());
    for (const auto& [type, steps] : row.by_precision) text += fmt::format(" {}:{}", to_string(type), steps);
    text += '\n';
  }
  return text;
}

}  // namespace netrun::testing::random
