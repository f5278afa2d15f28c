#include <algorithm>
#include <cmath>

#include "backend/cuda/hopper/gemm_tiling.h"
#include "backend/cuda/occupancy.h"
#include "kernels/hopper/arguments.cuh"

// The constants are a least-squares fit to the tuner's trials (`netrun bench --verbose`) on an H100. They
// are for ranking tilings; only their combination is a true rate.

namespace netrun::backend::cuda {
namespace {

constexpr double latency_us = 1.5;
/// For a cluster, and for each of its blocks.
constexpr double cluster_us = 0.26;
constexpr double member_us = 0.07;
// A step that takes all shared memory cannot start, and load its weights, beside its neighbours.
constexpr double late_start_us = 1.0;
constexpr double late_weight_bytes_per_us = 5.8e6;
/// Most steps take half, and another share leaves gaps beside them.
constexpr double odd_share_us = 0.36;

/// A long K that is split over two blocks runs as if they shared a multiprocessor, where there is room for
/// that.
constexpr double close_pair_slowdown = 1.7;

/// A scheduler with one warp has nothing to run while that waits for shared memory.
constexpr double lone_warp_slowdown = 1.2;

// Bytes a clock, for one multiprocessor.
constexpr double load_rate = 85;
constexpr double store_rate = 50;
constexpr double shared_rate = 138;
constexpr double cluster_rate = 18;
constexpr double operation_rate = 120;

constexpr double clocks_per_column = 2;
constexpr double block_clocks = 50;
constexpr double load_clocks = 640;
constexpr double tile_clocks = 440;
constexpr double restart_clocks = 245;

/// How much of L2 still holds the step before's result, and what memory does for the rest.
constexpr double cached_share = 0.2;
constexpr double memory_speedup = 1.1;

/// Limits that are close add up in part, since they overlap imperfectly.
double soft_max(double a, double b) {
  constexpr double sharpness = 2.6;
  return std::pow(std::pow(a, sharpness) + std::pow(b, sharpness), 1 / sharpness);
}

/// What the busiest multiprocessor gets.
struct Load {
  double thread_blocks;
  double tiles;
  /// Of K: for one tile, and for all tiles of one thread block.
  double tile_blocks;
  double own_blocks;
};

Load load_of(const GemmProblem& problem, const GemmTiling& tiling, const Target& target) {
  const double split = tiling.shape.split;
  const double cluster = tiling.shape.cluster();
  const double workers = tiling.workers;
  const double tiles = tiling.row_tiles * tiling.column_tiles;
  const double own_tiles = std::ceil(tiles / workers);
  const double tile_blocks = std::ceil(problem.blocks / split) * problem.halo_taps;
  return {.thread_blocks = std::ceil(workers * cluster / target.multiprocessors),
          .tiles = std::max(own_tiles, std::ceil(tiles * cluster / target.multiprocessors)),
          .tile_blocks = tile_blocks,
          .own_blocks = tile_blocks * own_tiles};
}

/// Without the tensor cores, the limits are issuing multiply-adds and loading their operands.
double clocks_for_exact_block(const GemmProblem& problem, const TileShape& shape, const Load& load) {
  const double issued = 4.0 * shape.slabs * shape.columns;
  const double loaded = 8.0 * (4 * shape.slabs + shape.columns);
  const double slowdown = shape.groups * load.thread_blocks > 1 ? 1 : lone_warp_slowdown;
  return block_clocks + slowdown * shape.groups * problem.steps * soft_max(issued, loaded);
}

double clocks_for_block(const GemmProblem& problem, const GemmTiling& tiling, const Load& load) {
  if (problem.is_exact) return clocks_for_exact_block(problem, tiling.shape, load);
  const double columns = tiling.shape.columns;
  const double slabs = tiling.shape.slabs * tiling.shape.groups;
  const bool has_weight_ring = problem.has_halo() && !tiling.resident_weights;
  const double staged = has_weight_ring ? tiling.weight_stages : tiling.stages * problem.halo_taps;
  const double ahead = tiling.own_places < tiling.share ? std::min(1.0, staged / load.own_blocks) : 0;
  const double rows = 1.0 * tiling.stage_rows / problem.halo_taps;
  const double streamed = (tiling.resident_weights ? 0 : 1 - ahead) * columns;
  const double loaded =
      (rows / tiling.shape.sharers(Sharing::input) + streamed / tiling.shape.sharers(Sharing::weights)) *
      hopper::kBlockBytes;
  const double products = slabs * problem.steps / hopper::kBlockSteps;
  const double shared = (rows + streamed + products * (hopper::kSlabRows + columns)) * hopper::kBlockBytes;
  const double in_flight = std::max(1.0, staged - 1) * load.thread_blocks;
  const double refill = staged < load.own_blocks ? load_clocks / in_flight : 0;
  return soft_max(block_clocks + std::max(products * columns * clocks_per_column, shared / shared_rate),
                  soft_max(loaded / load_rate, refill));
}

double busy_us(const GemmProblem& problem, const GemmTiling& tiling, const Load& load) {
  const TileShape& shape = tiling.shape;
  const double elements = shape.rows() * shape.columns;
  const bool is_close_pair =
      shape.split == 2 && tiling.share > tiling.own_places && load.tile_blocks > 2 * tiling.stages;
  const double multiply =
      (is_close_pair ? close_pair_slowdown : 1) * load.tile_blocks * clocks_for_block(problem, tiling, load) +
      tile_clocks;
  const double finish =
      elements / shape.split *
      std::max(problem.element_bytes / store_rate, problem.element_operations / operation_rate);
  const bool overlaps = shape.teams * load.thread_blocks > 1;
  const double steady = overlaps ? soft_max(multiply, finish) : multiply + finish + restart_clocks;
  const double exchange = shape.split > 1 ? load.thread_blocks * sizeof(float) * elements / cluster_rate : 0;
  return ((load.tiles - 1) * steady + multiply + finish + exchange) / clocks_per_us;
}

double crowding_us(const GemmProblem& problem, const GemmTiling& tiling) {
  const double weight_bytes = problem.columns * problem.blocks * problem.halo_taps * hopper::kBlockBytes;
  if (tiling.own_places == tiling.share) return late_start_us + weight_bytes / late_weight_bytes_per_us;
  return tiling.share == 2 ? 0 : odd_share_us;
}

}  // namespace

double estimate_us(const GemmProblem& problem, const GemmTiling& tiling, const Target& target) {
  const Load load = load_of(problem, tiling, target);
  const double bytes = problem.input_bytes + problem.element_bytes * problem.rows * problem.columns;
  const double memory_us =
      std::max(0.0, bytes - cached_share * target.l2_bytes) / (memory_speedup * target.limits.bytes_per_us);
  return latency_us + (tiling.shape.cluster() > 1 ? cluster_us + member_us * tiling.shape.cluster() : 0) +
         crowding_us(problem, tiling) + soft_max(busy_us(problem, tiling, load), memory_us);
}

}  // namespace netrun::backend::cuda
