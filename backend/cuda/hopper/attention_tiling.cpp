#include "backend/cuda/hopper/attention_tiling.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backend/cuda/occupancy.h"
#include "kernels/hopper/attention_arguments.cuh"

namespace netrun::backend::cuda {
namespace {

using hopper::kBlockBytes;
using hopper::kChunkColumns;

constexpr std::size_t most_tilings = 8;
constexpr std::int64_t most_stages = 6;
constexpr int element_bytes = 2;

std::int64_t registers_needed(const AttentionProblem& problem, int tile_keys) {
  const std::int64_t sums = ceil_div(problem.value_size, kChunkColumns) * kChunkColumns / 2;
  const int scores = tile_keys / 2;
  // With one tile, the sums begin only once the scores have been packed into half the registers.
  const std::int64_t held =
      problem.keys <= tile_keys ? std::max<std::int64_t>(scores, scores / 2 + sums) : scores + sums;
  const bool masks_in_loop = problem.causal || (problem.has_ranged_keys && problem.keys > tile_keys) ||
                             (problem.masked && problem.keys > std::int64_t{2} * tile_keys);
  return held + 32 + scores / 5 + (problem.dense_mask ? scores + 8 : 0) + (masks_in_loop ? 8 : 0) +
         (problem.packed ? 8 : 0) + (problem.has_tail ? 4 : 0);
}

double estimate_us(const AttentionProblem& problem, const AttentionTiling& tiling, const Target& target) {
  constexpr double latency_us = 1.9;
  // A slab's weights take 4 clocks of the special function units for each key, and more to issue.
  const double weigh = problem.dense_mask ? 12 : 5;
  const double multiply = static_cast<double>(problem.size + problem.value_size) / 32;
  const double share = problem.packed || (problem.causal && problem.keys < 2 * problem.queries) ? 0.6 : 1;
  const int piece = problem.has_ranged_keys ? tiling.tile_keys : kChunkColumns;
  const double keys = share * static_cast<double>(ceil_div(problem.keys, piece) * piece);
  const double tiles = std::ceil(keys / tiling.tile_keys);
  const double alone = keys * (weigh + multiply) + 300 * tiles + 300;
  const double crowded = keys * std::max(weigh, multiply) + 100 * tiles + 100;
  const auto own_items = static_cast<double>(ceil_div(tiling.items, tiling.workers));
  const auto slabs = static_cast<double>(ceil_div(tiling.items, target.multiprocessors) * tiling.groups);
  const double busy_us = std::hypot(own_items * alone, slabs * crowded) / clocks_per_us;
  const auto bytes = static_cast<double>(element_bytes * problem.heads * (problem.queries + problem.keys) *
                                         (problem.size + problem.value_size));
  return latency_us + std::hypot(busy_us, bytes / target.limits.bytes_per_us / 2);
}

/// False if the tile does not fit, even with the loader's registers, which only a whole warpgroup can hand
/// over.
bool assign_registers(const AttentionProblem& problem, AttentionTiling& tiling) {
  const std::int64_t needed = registers_needed(problem, tiling.tile_keys);
  tiling.warps = tiling.groups * hopper::kGroupWarps + 1;
  if (needed <= registers_each(tiling.share * tiling.warps)) return true;
  tiling.warps = (tiling.groups + 1) * hopper::kGroupWarps;
  const int at_launch = registers_each(tiling.share * tiling.warps);
  tiling.registers =
      std::min(248, (at_launch * (tiling.groups + 1) - hopper::kLoaderRegisters) / tiling.groups / 8 * 8);
  return tiling.groups > 1 && needed <= tiling.registers;
}

/// Sets the items and the workers. Returns how many items, and tiles of keys, the busiest one has.
std::pair<std::int64_t, std::int64_t> share_out(const AttentionProblem& problem, AttentionTiling& tiling,
                                                const Target& target) {
  tiling.items = problem.heads * ceil_div(problem.queries, tiling.rows());
  tiling.workers = std::min(tiling.items, std::int64_t{target.multiprocessors} * tiling.share);
  const std::int64_t own_items = ceil_div(tiling.items, tiling.workers);
  return {own_items, own_items * ceil_div(problem.keys, tiling.tile_keys)};
}

/// Shares out the items and fills a thread block's shared memory with stages. False if they do not fit.
bool arrange(const AttentionProblem& problem, AttentionTiling& tiling, const Target& target) {
  const auto [own_items, loads] = share_out(problem, tiling, target);
  const int share = tiling.share;
  if (tiling.items <= std::int64_t{target.multiprocessors} * (share - 1)) return false;
  const std::int64_t key_blocks = ceil_div(problem.size, hopper::kBlockChannels);
  const std::int64_t value_blocks = ceil_div(problem.value_size, hopper::kBlockChannels);
  const std::int64_t stage_bytes = (key_blocks + value_blocks) * tiling.tile_keys * kBlockBytes;
  tiling.query_stages = std::min<std::int64_t>(own_items, 2);
  const std::int64_t fixed_bytes =
      hopper::kBarrierBytes + tiling.query_stages * key_blocks * tiling.rows() * kBlockBytes;
  tiling.stages =
      std::min({(shared_bytes_each(share, target) - fixed_bytes) / stage_bytes, loads, most_stages});
  tiling.shared_bytes = fixed_bytes + tiling.stages * stage_bytes;
  // A step of one round leaves registers for the next one if it can.
  if (own_items == 1 && share == 1 &&
      registers_needed(problem, tiling.tile_keys) <= registers_each(2 * tiling.warps))
    tiling.blocks_per_multiprocessor = 2;
  tiling.estimated_us = estimate_us(problem, tiling, target);
  return tiling.stages >= std::min<std::int64_t>(loads, 2);
}

std::vector<AttentionTiling> tilings_for(const AttentionProblem& problem, const Target& target) {
  std::vector<AttentionTiling> tilings;
  for (int groups = 1; groups <= std::min<std::int64_t>(4, ceil_div(problem.queries, hopper::kSlabRows));
       ++groups) {
    for (int tile_keys = kChunkColumns; tile_keys <= 256; tile_keys += kChunkColumns) {
      // Of the widths that need equally many tiles, the narrowest.
      if (ceil_div(problem.keys, tile_keys) * (tile_keys - kChunkColumns) >= problem.keys) continue;
      for (int share = 1; share <= 4; ++share) {
        AttentionTiling tiling{.blocks_per_multiprocessor = share,
                               .groups = groups,
                               .tile_keys = tile_keys,
                               .has_one_tile = problem.keys <= tile_keys,
                               .share = share};
        if (assign_registers(problem, tiling) && arrange(problem, tiling, target)) tilings.push_back(tiling);
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &AttentionTiling::estimated_us);
  tilings.resize(std::min(tilings.size(), most_tilings));
  return tilings;
}

/// Nothing if one thread block cannot hold all keys, or there is enough work for wgmma to win.
std::optional<AttentionTiling> short_tiling(const AttentionProblem& problem, int row_tiles,
                                            std::int64_t warps, const Target& target) {
  constexpr std::int64_t most_warps = 16;
  constexpr std::int64_t most_waves = 4;
  const std::int64_t rows = std::int64_t{row_tiles} * hopper::kShortRows;
  const std::int64_t blocks = problem.heads * ceil_div(problem.queries, rows);
  const std::int64_t waves = ceil_div(blocks, target.multiprocessors);
  if (problem.packed || warps > most_warps || waves > most_waves ||
      rows - hopper::kShortRows >= problem.queries)
    return std::nullopt;
  const std::int64_t size = ceil_div(problem.size, kChunkColumns) * kChunkColumns;
  const std::int64_t value_size = ceil_div(problem.value_size, kChunkColumns) * kChunkColumns;
  const std::int64_t elements = rows * size + hopper::kShortKeys * (size + value_size);
  const std::int64_t registers =
      elements / 2 / hopper::kWarpThreads + (row_tiles > 1 ? 72 : 40) + (problem.dense_mask ? 24 : 0);
  // For each row: its sums, and a peak and a total in each of four lanes.
  const std::int64_t shared_bytes = warps * rows * (value_size + 8) * 4;
  if (registers > registers_each(static_cast<int>(warps)) || shared_bytes > shared_bytes_each(1, target))
    return std::nullopt;
  const auto load_clocks = static_cast<double>(waves * warps * elements * element_bytes) / 64;
  const auto compute_clocks =
      static_cast<double>(ceil_div(waves * warps, 4) * row_tiles * (150 + 2 * (size + value_size)));
  return AttentionTiling{.row_tiles = row_tiles,
                         .warps = static_cast<int>(warps),
                         .workers = blocks,
                         .shared_bytes = shared_bytes,
                         .estimated_us = 1 + (load_clocks + compute_clocks) / clocks_per_us};
}

}  // namespace

int AttentionTiling::rows() const {
  return is_short() ? row_tiles * hopper::kShortRows : groups * hopper::kSlabRows;
}

std::string AttentionTiling::name() const {
  if (is_short()) return fmt::format("attention_short{}", rows());
  return fmt::format("attention_{}x{}_s{}_w{}", rows(), tile_keys, stages, workers);
}

std::vector<AttentionTiling> attention_tilings(const AttentionProblem& problem, const Target& target) {
  std::vector<AttentionTiling> tilings = tilings_for(problem, target);
  for (const int row_tiles : {1, 2}) {
    if (const auto tiling =
            short_tiling(problem, row_tiles, ceil_div(problem.keys, hopper::kShortKeys), target))
      tilings.push_back(*tiling);
  }
  std::ranges::stable_sort(tilings, {}, &AttentionTiling::estimated_us);
  return tilings;
}

std::optional<AttentionTiling> refit_tiling(AttentionTiling tiling, const AttentionProblem& problem,
                                            const Target& target) {
  if (tiling.is_short()) {
    if (problem.keys > std::int64_t{tiling.warps} * hopper::kShortKeys) return std::nullopt;
    return short_tiling(problem, tiling.row_tiles, tiling.warps, target);
  }
  const auto [own_items, loads] = share_out(problem, tiling, target);
  if ((tiling.has_one_tile && problem.keys > tiling.tile_keys) ||
      tiling.stages < std::min<std::int64_t>(loads, 2) ||
      tiling.query_stages < std::min<std::int64_t>(own_items, 2))
    return std::nullopt;
  tiling.estimated_us = estimate_us(problem, tiling, target);
  return tiling;
}

}  // namespace netrun::backend::cuda
