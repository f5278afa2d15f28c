#include <algorithm>
#include <cmath>

#include "backend/cuda/hopper/gemm_tiling.h"
#include "kernels/hopper/arguments.cuh"

namespace netrun::backend::cuda {
namespace {

constexpr double clocks_per_us = 1750;
/// From one step's last store to the next one's first product, and on to its own first store.
constexpr double latency_us = 1.7;
/// Paid when a step cannot start, and load its weights, beside the one before it.
constexpr double late_start_us = 0.9;
constexpr double cluster_us = 0.35;
// Bytes a clock, for one multiprocessor.
constexpr double load_rate = 48;
constexpr double store_rate = 32;
constexpr double shared_rate = 128;
constexpr double cluster_rate = 24;
constexpr double load_latency_clocks = 1000;

/// Limits that are close add up in part, since they overlap imperfectly.
double soft_max(double a, double b) { return std::pow(std::pow(a, 4) + std::pow(b, 4), 0.25); }

}  // namespace

double estimate_us(const GemmProblem& problem, const GemmTiling& tiling, const Target& target) {
  const TileShape& shape = tiling.shape;
  const double rows = shape.rows();
  const double columns = shape.columns;
  const double blocks = std::ceil(static_cast<double>(problem.blocks) / shape.split);
  const auto workers = static_cast<double>(tiling.workers);
  const double own_tiles = std::ceil(static_cast<double>(tiling.row_tiles * tiling.column_tiles) / workers);
  // Clusters cannot use the odd multiprocessors of each group of them.
  const double usable = shape.split >= 4 ? target.multiprocessors - 4 : target.multiprocessors;
  const double neighbours = std::ceil(workers * shape.split / usable);
  const double tiles =
      std::ceil(static_cast<double>(tiling.row_tiles * tiling.column_tiles * shape.split) / usable);
  const bool starts_early = 2 * (tiling.shared_bytes + 1024) * neighbours <= target.shared_bytes + 1024 &&
                            tiling.blocks_per_multiprocessor > 1;

  const double slabs = rows / hopper::kSlabRows;
  const double streamed = tiling.resident_weights
                              ? 0
                              : 1 - (starts_early ? std::min(1.0, tiling.stages / (blocks * own_tiles)) : 0);
  const double loaded = (rows + streamed * columns) * hopper::kBlockBytes;
  const double shared = loaded + slabs * (hopper::kSlabRows + columns) * hopper::kBlockBytes;
  const double in_flight = std::max(1, tiling.stages - 1) * neighbours;
  const double refill = tiling.stages < blocks * own_tiles ? load_latency_clocks / in_flight : 0;
  const double block =
      soft_max(std::max(slabs * columns * 2, shared / shared_rate), std::max(loaded / load_rate, refill));

  const double elements = rows * columns / shape.split;
  const double multiply = blocks * block + 150;
  const double finish =
      elements * std::max(problem.element_bytes / store_rate, (problem.element_operations + 3) / 100);
  const bool overlaps = shape.teams * neighbours > 1;
  const double steady = overlaps ? soft_max(multiply, finish) : multiply + finish + 200;
  const double exchange =
      shape.split > 1 ? cluster_us * clocks_per_us + 4 * rows * columns / cluster_rate : 0;
  const double busy_us =
      ((std::max(tiles, own_tiles) - 1) * steady + multiply + finish + neighbours * exchange) / clocks_per_us;

  const double bytes =
      problem.input_bytes + static_cast<double>(problem.rows * problem.columns) * problem.element_bytes;
  const double memory_us =
      std::max(0.0, bytes - static_cast<double>(target.l2_bytes) / 2) / target.limits.bytes_per_us;
  return latency_us + (starts_early ? 0 : late_start_us) + soft_max(busy_us, memory_us);
}

}  // namespace netrun::backend::cuda
