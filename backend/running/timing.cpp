#include "backend/running/timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace netrun::backend {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int most_groups = 15;
constexpr int most_replays = 20;
constexpr double group_ms = 200;
constexpr double total_ms = 1500;
constexpr int profile_rounds = 5;
/// A prefix of the chain is replayed for about this long.
constexpr double prefix_ms = 1;
/// Beside a step this long, what its launch costs and what it overlaps with are too small to matter.
constexpr double long_step_ms = 0.25;
/// Beside one this short they matter so much that prefixes are timed however long that takes.
constexpr double short_step_ms = 0.025;
/// Noise can make a difference negative, and a time of 0 would mean that a line has no step.
constexpr double least_step_us = 0.01;

/// Microseconds for each replay. The host's delay in launching the first would blur a short timing, so that
/// one runs before the clock starts.
double time_under_way(Recording& recording, int replays) {
  if (replays > 1) recording.enqueue();
  return 1000 * recording.time(replays);
}

/// Steps overlap on a GPU, so each one's time is what a prefix of the chain gains by it.
std::vector<double> time_prefixes(Stream& stream, std::span<const Launch> launches, int rounds) {
  std::vector<double> times;
  std::unique_ptr<Recording> shorter;
  for (auto end = launches.begin(); end != launches.end();) {
    std::unique_ptr<Recording> longer = stream.record({launches.begin(), ++end});
    longer->time(1);
    const int replays = repeats_within(prefix_ms, longer->time(1), 100);
    std::vector<double> gains;
    for (int round = 0; round < rounds; ++round) {
      gains.push_back(shorter ? time_difference(*longer, *shorter, replays)
                              : time_under_way(*longer, replays));
    }
    times.push_back(std::max(least_step_us, median(gains)));
    shorter = std::move(longer);
  }
  return times;
}

/// Runs the chain in order, so that each step meets the data and the cache that it would.
std::vector<double> time_singly(Stream& stream, std::span<const Launch> launches, int rounds) {
  std::vector<std::unique_ptr<Recording>> recordings;
  for (const Launch& launch : launches) recordings.push_back(stream.record({launch}));
  std::vector<std::vector<double>> samples(launches.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < launches.size(); ++i) samples[i].push_back(1000 * recordings[i]->time(1));
  }
  std::vector<double> times;
  for (const std::vector<double>& of_step : samples) times.push_back(median(of_step));
  return times;
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

int repeats_within(double total_ms, double each_ms, int most) {
  return each_ms * most <= total_ms ? most : std::max(1, static_cast<int>(total_ms / each_ms));
}

Timing time_recording(Recording& recording, const Effort& least) {
  Clock::time_point start = Clock::now();
  const auto elapsed_ms = [&] {
    return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  };
  const double warm_ms = recording.time(repeats_within(group_ms, recording.time(1), most_replays));
  const int replays = repeats_within(group_ms, warm_ms, most_replays);
  while (elapsed_ms() < least.warm_up_ms) recording.time(replays);

  const int usual_groups = std::max(3, repeats_within(total_ms, warm_ms * replays, most_groups));
  std::vector<double> groups;
  start = Clock::now();
  while (std::ssize(groups) < usual_groups || std::ssize(groups) * replays < least.runs ||
         elapsed_ms() < 1000 * least.seconds)
    groups.push_back(recording.time(replays));
  std::ranges::sort(groups);
  return {median(groups), groups[groups.size() - 1 - (groups.size() / 100)], std::ssize(groups) * replays};
}

double time_difference(Recording& recording, Recording& base, int replays) {
  const double before_us = time_under_way(base, replays);
  const double us = time_under_way(recording, replays);
  return us - (before_us + time_under_way(base, replays)) / 2;
}

std::vector<double> time_launches(Stream& stream, std::span<const Launch> launches) {
  if (launches.empty()) return {};
  const std::unique_ptr<Recording> chain = stream.record({launches.begin(), launches.end()});
  chain->time(1);
  const double chain_ms = chain->time(1);
  const auto steps = static_cast<double>(launches.size());
  // A round times three prefixes for each step.
  const double round_ms = 3 * steps * std::max(prefix_ms, chain_ms / 2);
  if (chain_ms < long_step_ms * steps && (round_ms < total_ms || chain_ms < short_step_ms * steps))
    return time_prefixes(stream, launches, repeats_within(total_ms, round_ms, profile_rounds));
  return time_singly(stream, launches, repeats_within(total_ms, chain_ms, profile_rounds));
}

}  // namespace netrun::backend
