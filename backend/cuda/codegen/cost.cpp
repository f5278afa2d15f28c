#include "backend/cuda/codegen/cost.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace netrun::backend::cuda {
namespace {

// Fitted to some 250 pools, reductions and reformats on an H100.
constexpr double cycles_per_us = 1700;
constexpr double round_trip_us = 0.3;
/// A warp alone waits for each result that it needs.
constexpr double cycles_per_lone_instruction = 3;
constexpr double issue_efficiency = 0.85;
/// What fits in half of L2 moves this much faster than from memory.
constexpr double l2_speedup = 1.5;
/// What one multiprocessor can draw from L2 in a cycle.
constexpr double bytes_per_cycle = 48;
/// A load takes one cycle for each line.
constexpr double cycles_per_stored_line = 4;
constexpr double cycles_per_partial_sector = 4;
/// A multiprocessor is given blocks no faster than this.
constexpr double block_us = 0.15;
constexpr int line_bytes = 128;

/// The addresses of one warp's accesses, which stand for those of all warps. It is far from the start, where
/// rows are aligned by accident.
class TypicalWarp {
 public:
  TypicalWarp(const ThreadMap& map, const Schedule& schedule) {
    const std::int64_t warps = map.blocks.typical() * map.block_threads / warp_size;
    const auto first = static_cast<std::int64_t>(0.382 * static_cast<double>(warps)) * warp_size;
    for (int thread = 0; thread < warp_size; ++thread)
      places_.push_back(typical_place_of(map, schedule, first + thread));
  }

  /// Each once and ascending, in the first iteration of any loop.
  std::vector<std::int64_t> addresses(const Access& access) {
    std::vector<std::int64_t> found = bases(access.offset - access.offset.offset());
    for (std::int64_t& base : found) base += access.offset.offset();
    return found;
  }

 private:
  const std::vector<std::int64_t>& bases(const ir::Extent& base) {
    std::vector<std::int64_t>& values = known_[base];
    if (!values.empty()) return values;
    const std::set<ir::Symbol> symbols = base.symbols();
    std::set<std::int64_t> distinct;
    for (ir::Substitution& place : places_) {
      for (const ir::Symbol& symbol : symbols) place.try_emplace(symbol, symbol.typical());
      distinct.insert(base.substitute(place).value());
    }
    values.assign(distinct.begin(), distinct.end());
    return values;
  }

  std::vector<ir::Substitution> places_;
  std::map<ir::Extent, std::vector<std::int64_t>> known_;
};

/// What one warp asks of the caches.
struct Traffic {
  /// The lines that each instruction touches, summed.
  double loaded_lines = 0;
  double stored_lines = 0;
  /// Those that it writes only a part of, which L2 must hold until another warp completes them.
  double partial_sectors = 0;
};

Traffic traffic_of(const GeneratedKernel& kernel, const Schedule& schedule) {
  TypicalWarp warp(kernel.threads, schedule);
  Traffic traffic;
  std::map<std::int64_t, int> stored_bytes;
  for (const Access& access : kernel.work.accesses) {
    std::optional<std::int64_t> line;
    for (const std::int64_t address : warp.addresses(access)) {
      if (std::exchange(line, address & -line_bytes) != (address & -line_bytes))
        (access.operand < 0 ? traffic.stored_lines : traffic.loaded_lines) += access.count;
      if (access.operand < 0) stored_bytes[address & -sector_bytes] += access.bytes;
    }
  }
  for (const auto& [sector, bytes] : stored_bytes) traffic.partial_sectors += bytes < sector_bytes ? 1 : 0;
  return traffic;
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

/// On one multiprocessor, given the registers that a thread's loads and results take.
double resident_threads(const Schedule& schedule, const ThreadWork& work) {
  double loaded_bytes = 0;
  for (const Access& access : work.accesses) loaded_bytes += access.operand >= 0 ? access.bytes : 0;
  const double registers = 24 + std::min(loaded_bytes / 4, 128.0) + schedule.lanes();
  return std::clamp(65536 / registers, 256.0, 2048.0);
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
  const auto blocks = static_cast<double>(std::max<std::int64_t>(kernel.threads.blocks.typical(), 1));
  const double threads = blocks * kernel.threads.block_threads;
  // The busiest multiprocessor decides.
  const double own_threads = std::ceil(blocks / target.multiprocessors) * kernel.threads.block_threads;
  const double instructions = kernel.work.instructions + team_instructions(schedule);

  const double bytes = memory_bytes(problem, kernel, threads);
  const bool in_l2 = 2 * bytes < static_cast<double>(target.l2_bytes);
  const double memory_us = std::max(bytes / (limits.bytes_per_us * (in_l2 ? l2_speedup : 1)),
                                    bytes * own_threads / threads / bytes_per_cycle / cycles_per_us);
  const Traffic traffic = traffic_of(kernel, schedule);
  const double cycle_us = own_threads / warp_size / cycles_per_us;
  const double load_us = cycle_us * traffic.loaded_lines;
  const double store_us = cycle_us * (cycles_per_stored_line * traffic.stored_lines +
                                      cycles_per_partial_sector * traffic.partial_sectors);
  const double start_us = block_us * (own_threads / kernel.threads.block_threads - 1);
  // An instruction is two operations at the peak rate, which counts multiply-adds.
  const double issue_us = 2 * instructions * own_threads * target.multiprocessors /
                          limits.scalar_operations_per_us / issue_efficiency;
  const double waves = std::ceil(own_threads / resident_threads(schedule, kernel.work));
  // The launch's time covers one round trip.
  const double latency_us = waves * (instructions * cycles_per_lone_instruction / cycles_per_us +
                                     (kernel.work.round_trips + 1) * round_trip_us) -
                            round_trip_us;
  // They never overlap perfectly, which also breaks ties in favour of the leaner schedule.
  double powers = 0;
  for (const double us : {memory_us, load_us, store_us, start_us, issue_us, latency_us})
    powers += std::pow(us, 4);
  return limits.launch_us + std::pow(powers, 0.25);
}

}  // namespace netrun::backend::cuda
