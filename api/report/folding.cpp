#include "api/report/folding.h"

#include <algorithm>

namespace netrun::report {
namespace {

/// A number for each step, which those of one likeness share.
std::vector<std::size_t> classify(const std::vector<OutlinedStep>& steps) {
  std::map<std::string, std::size_t> numbers;
  std::vector<std::size_t> kinds;
  for (const OutlinedStep& step : steps)
    kinds.push_back(numbers.try_emplace(step.likeness, numbers.size()).first->second);
  return kinds;
}

/// Whether the `length` steps from `start` on read from the `length` before them.
bool follows_on(const std::vector<OutlinedStep>& steps, int start, int length) {
  const auto is_link = [&](const Feed& feed) {
    return !feed.is_input && feed.from >= start - length && feed.from < start;
  };
  return std::any_of(steps.begin() + start, steps.begin() + start + length,
                     [&](const OutlinedStep& step) { return std::ranges::any_of(step.feeds, is_link); });
}

}  // namespace

std::vector<Stretch> fold(const std::vector<OutlinedStep>& steps) {
  const std::vector<std::size_t> kinds = classify(steps);
  const int count = static_cast<int>(steps.size());
  const auto repeats_again = [&](const Stretch& stretch) {
    const auto first = kinds.begin() + stretch.first;
    return stretch.end() + stretch.length <= count &&
           std::equal(first, first + stretch.length, kinds.begin() + stretch.end()) &&
           follows_on(steps, stretch.end(), stretch.length);
  };
  const auto hidden_by = [](const Stretch& stretch) { return stretch.length * (stretch.rounds - 1); };

  std::vector<Stretch> stretches;
  for (int first = 0; first < count; first = stretches.back().end()) {
    Stretch best{first};
    for (int length = 1; first + 2 * length <= count; ++length) {
      Stretch stretch{first, length};
      while (repeats_again(stretch)) ++stretch.rounds;
      if (hidden_by(stretch) > hidden_by(best)) best = stretch;
    }
    stretches.push_back(best);
  }
  return stretches;
}

}  // namespace netrun::report
