#include "backend/race.h"

#include <algorithm>

#include "backend/timing.h"

namespace netrun::backend {
namespace {

constexpr double timing_ms = 1;
constexpr int most_replays = 50;
/// The best few are timed again, unless they lost by more than this share of the window's time.
constexpr std::size_t finalists = 3;
constexpr double close_share = 0.02;
constexpr int most_rounds = 5;
constexpr double final_ms = 200;

struct Runner {
  Option option = split;
  std::unique_ptr<Recording> recording;
  /// Against the incumbent, in each round.
  std::vector<double> differences_us;

  double difference_us() const { return median(differences_us); }
  bool won_clearly() const {
    const auto wins = std::ranges::count_if(differences_us, [](double us) { return us < 0; });
    return differences_us.size() > 1 && 4 * wins >= 3 * std::ssize(differences_us);
  }
};

std::unique_ptr<Recording> record_warm(Rig& rig, Choices choices, int unit, Option option) {
  choices.choose(unit, option);
  std::unique_ptr<Recording> recording = rig.record(choices, unit);
  recording->time(1);
  return recording;
}

}  // namespace

std::vector<Standing> race(Rig& rig, const Choices& choices, int unit, std::span<const Option> challengers,
                           const std::function<bool()>& is_late) {
  if (challengers.empty()) return {};
  rig.reach(choices, unit);
  const std::unique_ptr<Recording> incumbent = record_warm(rig, choices, unit, choices.chosen(unit));
  const double window_ms = incumbent->time(1);
  const int replays = repeats_within(timing_ms, window_ms, most_replays);
  const auto time_again = [&](Runner& runner) {
    const int round = static_cast<int>(runner.differences_us.size());
    runner.differences_us.push_back(time_difference(*runner.recording, *incumbent, replays, round));
  };

  std::vector<Runner> runners;
  for (const Option option : challengers) {
    if (is_late()) break;
    time_again(runners.emplace_back(option, record_warm(rig, choices, unit, option)));
  }
  std::ranges::stable_sort(runners, {}, &Runner::difference_us);
  const int rounds = std::max(2, repeats_within(final_ms, 2 * window_ms * replays, most_rounds));
  for (Runner& runner : std::span(runners).first(std::min(finalists, runners.size()))) {
    if (runner.difference_us() > close_share * 1000 * window_ms) break;
    for (int round = 1; round < rounds; ++round) time_again(runner);
  }
  std::ranges::stable_sort(runners, {}, &Runner::difference_us);

  const int alike = rig.count_alike(choices, unit);
  std::vector<Standing> standings;
  for (const Runner& runner : runners)
    standings.push_back({runner.option, runner.difference_us() / alike, runner.won_clearly()});
  return standings;
}

}  // namespace netrun::backend
