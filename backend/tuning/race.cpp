#include "backend/tuning/race.h"

#include <algorithm>

#include "backend/running/timing.h"

namespace netrun::backend {
namespace {

/// A longer timing is hardly more exact.
constexpr double longest_timing_ms = 4;
constexpr int most_replays = 50;
/// The best few are timed again, unless they lost by more than this share of the window's time.
constexpr std::size_t finalists = 3;
constexpr double close_share = 0.02;
constexpr std::size_t final_rounds = 4;

struct Runner {
  Option option = split;
  std::unique_ptr<Recording> recording;
  /// Against the incumbent, in each round.
  std::vector<double> differences_us;

  double difference_us() const { return median(differences_us); }
  std::size_t losses() const {
    return std::ranges::count_if(differences_us, [](double us) { return us >= 0; });
  }
  /// One loss may be an interruption, but then it takes twice the rounds to rule luck out.
  bool has_won() const { return losses() <= 1 && differences_us.size() >= final_rounds * (1 + losses()); }
  bool has_lost() const { return losses() > 1; }
};

std::unique_ptr<Recording> record_warm(Rig& rig, Choices choices, int unit, Option option) {
  choices.choose(unit, option);
  std::unique_ptr<Recording> recording = rig.record(choices, unit);
  recording->time(1);
  return recording;
}

}  // namespace

std::vector<Standing> race(Rig& rig, const Choices& choices, int unit, std::span<const Option> challengers,
                           double allowance_ms, const std::function<bool()>& is_late) {
  if (challengers.empty()) return {};
  rig.reach(choices, unit);
  const std::unique_ptr<Recording> incumbent = record_warm(rig, choices, unit, choices.chosen(unit));
  const double window_ms = incumbent->time(1);
  const std::size_t rounds =
      challengers.size() + std::min(challengers.size(), finalists) * (final_rounds - 1);
  // Each round is three timings, and each of those one replay more than it counts.
  const double timing_ms = allowance_ms / static_cast<double>(3 * rounds) - window_ms;
  const int replays = repeats_within(std::clamp(timing_ms, 0.0, longest_timing_ms), window_ms, most_replays);
  const auto time_again = [&](Runner& runner) {
    runner.differences_us.push_back(time_difference(*runner.recording, *incumbent, replays));
  };

  std::vector<Runner> runners;
  for (const Option option : challengers) {
    if (is_late()) break;
    time_again(runners.emplace_back(option, record_warm(rig, choices, unit, option)));
  }
  std::ranges::stable_sort(runners, {}, &Runner::difference_us);
  for (Runner& runner : std::span(runners).first(std::min(finalists, runners.size()))) {
    if (runner.difference_us() > close_share * 1000 * window_ms) break;
    while (!runner.has_won() && !runner.has_lost()) time_again(runner);
    if (is_late()) break;
  }
  std::ranges::stable_sort(runners, {}, &Runner::difference_us);

  const int alike = rig.count_alike(choices, unit);
  std::vector<Standing> standings;
  for (const Runner& runner : runners)
    standings.push_back({runner.option, runner.difference_us() / alike, runner.has_won()});
  return standings;
}

}  // namespace netrun::backend
