#include "backend/cuda/hopper/gemm_tiling.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "backend/cuda/occupancy.h"
#include "kernels/hopper/arguments.cuh"

namespace netrun::backend::cuda {
namespace {

using hopper::kBlockBytes;

constexpr std::size_t most_tilings = 32;
/// Without the tensor cores the estimates are close, and each kernel is slower to compile.
constexpr std::size_t most_exact_tilings = 8;

/// The swizzle repeats after this many rows, and one im2col load moves at most so many.
constexpr int swizzle_rows = 8;
constexpr int most_box_rows = 1024;
/// Addresses, counters and the values that a tail works on.
constexpr int working_registers = 28;

std::vector<TileShape> wgmma_shapes() {
  struct Team {
    int slabs, groups, teams;
  };
  constexpr std::array<Team, 8> arrangements{
      {{1, 1, 1}, {1, 2, 1}, {1, 3, 1}, {2, 2, 1}, {1, 1, 2}, {2, 1, 2}, {1, 1, 3}, {1, 2, 2}}};
  std::vector<TileShape> shapes;
  for (const auto [slabs, groups, teams] : arrangements) {
    for (int columns = hopper::kChunkColumns; columns <= 256; columns += hopper::kChunkColumns) {
      const bool can_split =
          slabs * teams == 1 && groups * columns <= 128 && std::has_single_bit<unsigned>(columns);
      for (int split = 1; split <= (can_split ? 8 : 1); split *= 2)
        shapes.push_back({slabs, columns, groups, teams, split});
      if (columns >= 128 && slabs * groups * teams > 1)
        shapes.push_back({slabs, columns, groups, teams, 1, Sharing::weights});
      if (slabs * groups > 1) shapes.push_back({slabs, columns, groups, teams, 1, Sharing::input});
    }
  }
  return shapes;
}

/// Plain multiply-adds need many rows for each thread, or shared memory cannot feed them. They are slow
/// enough that overlapping the epilogue or sharing loads gains little.
std::vector<TileShape> exact_shapes() {
  std::vector<TileShape> shapes;
  for (const auto& [slabs, groups] : {std::pair{1, 1}, {2, 1}, {2, 2}, {4, 1}}) {
    for (int columns = hopper::kChunkColumns; slabs * columns <= 256 && columns <= 128; columns *= 2) {
      for (int split = 1; split <= (slabs * groups * columns <= 256 ? 8 : 1); split *= 2)
        shapes.push_back({slabs, columns, groups, 1, split});
    }
  }
  return shapes;
}

int registers_needed(const GemmProblem& problem, const GemmTiling& tiling) {
  const TileShape& shape = tiling.shape;
  const int sums = shape.slabs * shape.columns / 2;
  const int runs = static_cast<int>(ceil_div(sums / hopper::kRunColumns, shape.split));
  const int operands = problem.is_exact ? 8 * shape.slabs + 24 : 0;
  // With all registers handed over, the loop's own state lies in the uniform ones.
  const int working = operands + (shape.slabs * shape.teams == 4 ? working_registers - 4 : working_registers);
  const int tail = runs * problem.element_registers + 2 * problem.column_registers;
  // A segmented product's tail loads late, into the registers of the segment's sums.
  return std::max(problem.least_registers, sums + (tiling.segmented ? std::max(sums, tail) : tail) + working);
}

/// Sets the threads and their registers. False if the tile does not fit.
bool assign_registers(const GemmProblem& problem, GemmTiling& tiling) {
  const int needed = registers_needed(problem, tiling);
  const int groups = tiling.shape.warpgroups();
  const int warps = groups * hopper::kGroupWarps + 1;
  if (needed <= registers_each(warps)) {
    tiling.threads = warps * hopper::kWarpThreads;
    tiling.blocks_per_multiprocessor = needed <= registers_each(2 * warps) ? 2 : 1;
    return true;
  }
  // Only a whole warpgroup can hand its registers over.
  tiling.threads = (groups + 1) * hopper::kGroupThreads;
  const int at_launch = registers_each((groups + 1) * hopper::kGroupWarps);
  tiling.registers = std::min(248, (at_launch * (groups + 1) - hopper::kLoaderRegisters) / groups / 8 * 8);
  // ptxas wants each single wgmma to fit the registers at launch.
  return groups > 1 && needed <= tiling.registers &&
         tiling.shape.columns / 2 + working_registers <= at_launch;
}

/// Whether a small block, of one warpgroup and its loader, fits beside this one.
bool leaves_registers(const GemmProblem& problem, const GemmTiling& tiling) {
  constexpr int small_block = 80;
  const int fullest_quarter = tiling.shape.warpgroups() + 1;
  return tiling.registers == 0 && fullest_quarter * registers_needed(problem, tiling) + small_block <= 512;
}

/// Sets the workers and the grid. False if the tiles do not suit the shape.
bool share_out_tiles(GemmTiling& tiling, const Target& target) {
  const TileShape& shape = tiling.shape;
  const std::int64_t tiles = tiling.row_tiles * tiling.column_tiles;
  const std::int64_t slots = std::int64_t{target.multiprocessors} * tiling.own_places;
  if (shape.split > 1 && tiles * shape.split > slots) return false;
  tiling.workers = std::min(tiles, slots / shape.cluster());
  // A thread block stays in one column tile if the tiles that it skips are whole rows.
  if (tiling.resident_weights) tiling.workers -= tiling.workers % tiling.column_tiles;
  // Steps start long before their turn, wherever there is room, so a narrow one would make the next ones
  // pile up on the multiprocessors that it leaves free. Equal places on all of them keep the spread even.
  tiling.grid =
      std::max<std::int64_t>(tiling.workers, target.multiprocessors / shape.cluster()) * shape.cluster();
  if (shape.split > 2)
    tiling.grid = std::max<std::int64_t>(tiling.workers * shape.split, tiling.grid / 8 * 8);
  const bool needs_all_places = tiling.workers * shape.cluster() > slots - target.multiprocessors;
  return tiling.workers > 0 && needs_all_places && ceil_div(tiles, tiling.workers) >= shape.teams;
}

/// Fills a thread block's shared memory with stages. False if too few fit.
bool fill_memory(const GemmProblem& problem, GemmTiling& tiling, const Target& target) {
  const TileShape& shape = tiling.shape;
  const bool resident = tiling.resident_weights;
  const std::int64_t blocks = ceil_div(problem.blocks, shape.split);
  const std::int64_t loads = blocks * ceil_div(tiling.row_tiles * tiling.column_tiles, tiling.workers);
  const std::int64_t weight_bytes = std::int64_t{shape.columns} * kBlockBytes;
  tiling.stage_rows =
      shape.rows() + static_cast<int>(ceil_div(problem.halo_rows, swizzle_rows)) * swizzle_rows;
  tiling.shared_bytes = shared_bytes_each(tiling.share, target);
  std::int64_t free = static_cast<std::int64_t>(tiling.shared_bytes) - hopper::kBarrierBytes -
                      problem.scratch_bytes - (resident ? blocks * problem.halo_taps * weight_bytes : 0) -
                      (shape.split > 1 ? std::int64_t{4} * shape.rows() * shape.columns : 0);
  const auto take = [&](std::int64_t bytes, std::int64_t wanted) {
    const std::int64_t count = std::min({free / bytes, wanted, std::int64_t{hopper::kMaxStages}});
    free -= count * bytes;
    return static_cast<int>(count);
  };
  const std::int64_t input_bytes = std::int64_t{tiling.stage_rows} * kBlockBytes;
  if (!problem.has_halo()) {
    tiling.stages = take(input_bytes + (resident ? 0 : weight_bytes), loads);
    // With a stage for every block, all weights load ahead anyway.
    if (resident && tiling.stages == loads && loads == blocks) return false;
    return tiling.stages >= std::min<std::int64_t>(loads, 3);
  }
  // One stage of the input lasts for all taps, so two are enough.
  const std::int64_t least = std::min<std::int64_t>(loads, 2);
  tiling.stages = take(input_bytes, resident ? loads : least);
  tiling.weight_stages = resident ? 1 : take(weight_bytes, loads * problem.halo_taps);
  return tiling.stage_rows <= most_box_rows && tiling.stages >= least &&
         (resident || tiling.weight_stages >= 3);
}

void add_tilings(const GemmProblem& problem, const TileShape& shape, const Target& target,
                 std::vector<GemmTiling>& tilings) {
  if (problem.band_columns % shape.columns != 0) return;
  GemmTiling tiling{
      .shape = shape,
      .segmented = problem.has_short_sums &&
                   ceil_div(problem.blocks, shape.split) * problem.halo_taps > hopper::kSegmentBlocks,
      .is_exact = problem.is_exact,
      .halo_taps = problem.halo_taps,
      .row_tiles = ceil_div(problem.rows, std::int64_t{shape.rows()} * shape.sharers(Sharing::weights)),
      .column_tiles = ceil_div(problem.columns, shape.columns)};
  const bool narrower_would_do =
      tiling.column_tiles * (shape.columns - hopper::kChunkColumns) >= problem.columns;
  if (shape.sharing == Sharing::input && (!problem.is_matmul || tiling.column_tiles % 2 != 0)) return;
  tiling.column_tiles /= shape.sharers(Sharing::input);
  // Loading together only pays where loads crowd each other.
  const bool is_idle_pair =
      shape.sharing != Sharing::none && 3 * tiling.row_tiles * tiling.column_tiles < target.multiprocessors;
  if (narrower_would_do || is_idle_pair || shape.split > problem.blocks ||
      (tiling.segmented && problem.has_halo()) || !assign_registers(problem, tiling))
    return;
  for (const auto& [share, own_places] : {std::pair{1, 1}, {2, 1}, {2, 2}, {3, 1}}) {
    // Room for a neighbour is of no use without the registers for it.
    if (own_places > tiling.blocks_per_multiprocessor || (share > 1 && !leaves_registers(problem, tiling)))
      continue;
    for (const bool resident : {false, true}) {
      if (resident && shape.sharing == Sharing::weights) continue;
      tiling.share = share;
      tiling.own_places = own_places;
      tiling.resident_weights = resident;
      if (!share_out_tiles(tiling, target) || !fill_memory(problem, tiling, target)) continue;
      tiling.estimated_us = estimate_us(problem, tiling, target);
      tilings.push_back(tiling);
    }
  }
}

}  // namespace

int TileShape::rows() const { return slabs * groups * hopper::kSlabRows; }

std::string GemmTiling::name() const {
  constexpr std::array sharings{"", "_shared_weights", "_shared_input"};
  return fmt::format("{}_{}x{}_g{}t{}k{}_p{}of{}{}{}{}", is_exact ? "fma" : "wgmma", shape.rows(),
                     shape.columns, shape.groups, shape.teams, shape.split, own_places, share,
                     has_halo() ? fmt::format("_halo{}", halo_taps) : "", resident_weights ? "_resident" : "",
                     sharings.at(static_cast<std::size_t>(shape.sharing)));
}

std::vector<GemmTiling> tilings_of_shape(const GemmProblem& problem, const TileShape& shape,
                                         const Target& target) {
  std::vector<GemmTiling> tilings;
  add_tilings(problem, shape, target, tilings);
  return tilings;
}

std::optional<GemmTiling> refit_tiling(GemmTiling tiling, const GemmProblem& problem, const Target& target) {
  tiling.row_tiles =
      ceil_div(problem.rows, std::int64_t{tiling.shape.rows()} * tiling.shape.sharers(Sharing::weights));
  if (!share_out_tiles(tiling, target) || !fill_memory(problem, tiling, target)) return std::nullopt;
  tiling.estimated_us = estimate_us(problem, tiling, target);
  return tiling;
}

std::vector<GemmTiling> gemm_tilings(std::span<const GemmProblem> forms, const Target& target) {
  static const std::array shapes{wgmma_shapes(), exact_shapes()};
  std::vector<GemmTiling> tilings;
  for (const GemmProblem& problem : forms) {
    for (const TileShape& shape : shapes.at(problem.is_exact ? 1 : 0))
      add_tilings(problem, shape, target, tilings);
  }
  std::ranges::stable_sort(tilings, {}, &GemmTiling::estimated_us);
  tilings.resize(std::min(tilings.size(), forms[0].is_exact ? most_exact_tilings : most_tilings));
  return tilings;
}

}  // namespace netrun::backend::cuda
