#include "backend/cuda/codegen/cost.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

namespace netrun::backend::cuda {
namespace {

constexpr double cycles_per_us = 1700;
constexpr double round_trip_us = 0.3;
/// A warp alone waits for each result that it needs.
constexpr double cycles_per_lone_instruction = 2;
constexpr double issue_efficiency = 0.7;
constexpr double memory_efficiency = 0.92;
/// What fits in half of L2 moves this much faster than from memory.
constexpr double l2_speedup = 1.5;
/// What one multiprocessor can draw from L2 in a cycle.
constexpr double bytes_per_cycle = 48;
/// L2 takes as long over part of a sector as over all of it.
constexpr double cycles_per_stored_sector = 2;
constexpr double resident_threads = 1024;
constexpr int sector_bytes = 32;
constexpr int line_bytes = 128;

/// The addresses of the first warp's accesses, which stand for those of all warps.
class FirstWarp {
 public:
  FirstWarp(const ThreadMap& map, const Schedule& schedule) {
    for (int thread = 0; thread < warp_size; ++thread) places_.push_back(place_of(map, schedule, thread));
  }

  /// How many aligned pieces of `bytes` the warp touches, in the first iteration of any loop.
  double pieces(const Access& access, int bytes) {
    std::vector<std::int64_t> found = bases(access.offset - access.offset.offset());
    for (std::int64_t& base : found) base = (base + access.offset.offset()) & -bytes;
    std::ranges::sort(found);
    return static_cast<double>(std::unique(found.begin(), found.end()) - found.begin());
  }

 private:
  const std::vector<std::int64_t>& bases(const ir::Extent& base) {
    std::vector<std::int64_t>& values = known_[base];
    if (!values.empty()) return values;
    const std::set<ir::Symbol> symbols = base.symbols();
    for (ir::Substitution& place : places_) {
      for (const ir::Symbol& symbol : symbols) place.try_emplace(symbol, 0);
      values.push_back(base.substitute(place).value());
    }
    return values;
  }

  std::vector<ir::Substitution> places_;
  std::map<ir::Extent, std::vector<std::int64_t>> known_;
};

/// The cycles of L1 that one warp takes. It serves a line of a load a cycle, and passes stores on by sectors.
double cache_cycles(const GeneratedKernel& kernel, const Schedule& schedule) {
  FirstWarp warp(kernel.threads, schedule);
  double cycles = 0;
  for (const Access& access : kernel.work.accesses) {
    cycles +=
        access.count * (access.operand < 0 ? cycles_per_stored_sector * warp.pieces(access, sector_bytes)
                                           : warp.pieces(access, line_bytes));
  }
  return cycles;
}

/// Each tensor moves once, unless the threads ask for less of it than that.
double memory_bytes(const Problem& problem, const GeneratedKernel& kernel, double threads) {
  std::vector<double> requested(kernel.operands.size());
  for (const Access& access : kernel.work.accesses) {
    if (access.operand >= 0) requested[access.operand] += access.bytes * access.count * threads;
  }
  auto bytes = static_cast<double>(stored_bytes(problem.output));
  for (std::size_t i = 0; i < requested.size(); ++i) {
    bytes += std::min(requested[i], static_cast<double>(stored_bytes(kernel.operands[i])));
  }
  return bytes;
}

double team_instructions(const Schedule& schedule) {
  const int span = schedule.members * schedule.member_stride;
  const int shuffles = std::countr_zero<unsigned>(std::min(span, warp_size) / schedule.member_stride);
  return schedule.lanes() * (schedule.terms - 1 + 4.0 * shuffles) + (span > warp_size ? 30 : 0);
}

}  // namespace

double estimate_us(const Problem& problem, const Schedule& schedule, const GeneratedKernel& kernel,
                   const Target& target) {
  const Limits& limits = target.limits;
  const auto blocks = static_cast<double>(kernel.threads.blocks);
  const double threads = blocks * kernel.threads.block_threads;
  // The busiest multiprocessor decides.
  const double own_threads = std::ceil(blocks / target.multiprocessors) * kernel.threads.block_threads;
  const double instructions = kernel.work.instructions + team_instructions(schedule);

  const double bytes = memory_bytes(problem, kernel, threads);
  const bool in_l2 = 2 * bytes < static_cast<double>(target.l2_bytes);
  const double memory_us =
      std::max(bytes / (limits.bytes_per_us * memory_efficiency * (in_l2 ? l2_speedup : 1)),
               bytes * own_threads / threads / bytes_per_cycle / cycles_per_us);
  const double cache_us = own_threads / warp_size * cache_cycles(kernel, schedule) / cycles_per_us;
  // An instruction is two operations at the peak rate, which counts multiply-adds.
  const double issue_us = 2 * instructions * own_threads * target.multiprocessors /
                          limits.scalar_operations_per_us / issue_efficiency;
  const double waves = std::ceil(own_threads / resident_threads);
  // The launch's time covers one round trip.
  const double latency_us = waves * (instructions * cycles_per_lone_instruction / cycles_per_us +
                                     (kernel.work.round_trips + 1) * round_trip_us) -
                            round_trip_us;
  // They never overlap perfectly, which also breaks ties in favour of the leaner schedule.
  const double longest = std::max({memory_us, cache_us, issue_us, latency_us});
  return limits.launch_us + longest + 0.1 * (memory_us + cache_us + issue_us + latency_us - longest);
}

}  // namespace netrun::backend::cuda
