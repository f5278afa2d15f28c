#pragma once

#include <span>
#include <vector>

#include "backend/device.h"

namespace netrun::backend {

struct Timing {
  double median_ms = 0;
  /// Over the means of groups of back-to-back runs, as the median is.
  double p99_ms = 0;
  std::int64_t runs = 0;
};

/// The least that a timing does.
struct Effort {
  double warm_up_ms = 0;
  std::int64_t runs = 0;
  double seconds = 0;
};

double median(std::vector<double> values);

/// How many repeats of something that takes `each_ms` fit in `total_ms`: from 1 to `most`.
int repeats_within(double total_ms, double each_ms, int most);

/// Times 15 groups of 20 replays after a warm group, or fewer of a slow recording, or more if `least` asks.
Timing time_recording(Recording& recording, const Effort& least);

/// By how many microseconds a replay of `recording` is slower than one of `base`, which is timed before and
/// after it, so that a drifting clock favours neither.
double time_difference(Recording& recording, Recording& base, int replays);

/// The microseconds that each launch adds to the chain.
std::vector<double> time_launches(Stream& stream, std::span<const Launch> launches);

}  // namespace netrun::backend
