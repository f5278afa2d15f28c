#include "backend/cuda/hopper/gemm_tiling.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <set>

#include "kernels/hopper/arguments.cuh"

namespace netrun::backend::cuda {
namespace {

using hopper::kBlockBytes;

constexpr std::size_t most_tilings = 32;
constexpr std::size_t reserved_shared_bytes = 1024;
/// Addresses, counters and the values that a tail works on.
constexpr int working_registers = 28;

std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

std::vector<TileShape> all_shapes() {
  struct Team {
    int slabs, groups, teams;
  };
  constexpr std::array<Team, 8> arrangements{
      {{1, 1, 1}, {1, 2, 1}, {1, 3, 1}, {2, 2, 1}, {1, 1, 2}, {2, 1, 2}, {1, 1, 3}, {1, 2, 2}}};
  std::vector<TileShape> shapes;
  for (const auto [slabs, groups, teams] : arrangements) {
    for (int columns = hopper::kChunkColumns; columns <= 256; columns += hopper::kChunkColumns) {
      const bool can_split =
          slabs * groups * teams == 1 && columns <= 128 && std::has_single_bit<unsigned>(columns);
      for (int split = 1; split <= (can_split ? 8 : 1); split *= 2)
        shapes.push_back({slabs, columns, groups, teams, split});
    }
  }
  return shapes;
}

int registers_needed(const GemmProblem& problem, const TileShape& shape) {
  const int sums = shape.slabs * shape.columns / 2;
  const int runs = static_cast<int>(ceil_div(sums / hopper::kRunColumns, shape.split));
  return sums + runs * problem.element_registers + 2 * problem.column_registers + working_registers;
}

/// Each quarter of a multiprocessor has 512 registers for each lane, and warps are dealt out to the quarters.
int registers_each(int warps) { return std::min(248, 512 / static_cast<int>(ceil_div(warps, 4)) / 8 * 8); }

/// Sets the threads and their registers. False if the tile does not fit.
bool assign_registers(const GemmProblem& problem, GemmTiling& tiling) {
  const int needed = registers_needed(problem, tiling.shape);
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

/// Shares out the tiles and fills a thread block's `1 / share` of shared memory with stages.
std::optional<GemmTiling> arrange(const GemmProblem& problem, GemmTiling tiling, int share, bool resident,
                                  const Target& target) {
  const TileShape& shape = tiling.shape;
  const std::int64_t tiles = tiling.row_tiles * tiling.column_tiles;
  const std::int64_t slots =
      std::int64_t{target.multiprocessors} * std::min(share, tiling.blocks_per_multiprocessor);
  if (shape.split > 1 && tiles * shape.split > slots) return std::nullopt;
  tiling.workers = std::min(tiles, slots);
  // A thread block stays in one column tile if the tiles that it skips are whole rows.
  if (resident) tiling.workers -= tiling.workers % tiling.column_tiles;
  if (tiling.workers == 0 || ceil_div(tiles, tiling.workers) < shape.teams) return std::nullopt;

  const std::int64_t blocks = ceil_div(problem.blocks, shape.split);
  const std::int64_t loads = blocks * ceil_div(tiles, tiling.workers);
  const std::int64_t weight_bytes = std::int64_t{shape.columns} * kBlockBytes;
  const std::int64_t stage_bytes = std::int64_t{shape.rows()} * kBlockBytes + (resident ? 0 : weight_bytes);
  const std::int64_t fixed_bytes = hopper::kBarrierBytes + (resident ? blocks * weight_bytes : 0) +
                                   (shape.split > 1 ? std::int64_t{4} * shape.rows() * shape.columns : 0);
  const auto budget = static_cast<std::int64_t>((target.shared_bytes + reserved_shared_bytes) / share -
                                                reserved_shared_bytes);
  const std::int64_t stages =
      std::min({(budget - fixed_bytes) / stage_bytes, loads, std::int64_t{hopper::kMaxStages}});
  if (stages < std::min<std::int64_t>(loads, 3)) return std::nullopt;
  // With a stage for every block, all weights load ahead anyway.
  if (resident && stages == loads && loads == blocks) return std::nullopt;
  tiling.stages = static_cast<int>(stages);
  tiling.resident_weights = resident;
  tiling.shared_bytes = fixed_bytes + stages * stage_bytes;
  tiling.estimated_us = estimate_us(problem, tiling, target);
  return tiling;
}

}  // namespace

int TileShape::rows() const { return slabs * groups * hopper::kSlabRows; }

std::string GemmTiling::name() const {
  return fmt::format("wgmma_{}x{}_g{}t{}k{}_s{}{}_w{}", shape.rows(), shape.columns, shape.groups,
                     shape.teams, shape.split, stages, resident_weights ? "r" : "", workers);
}

std::vector<GemmTiling> gemm_tilings(const GemmProblem& problem, const Target& target) {
  static const std::vector<TileShape> shapes = all_shapes();
  std::vector<GemmTiling> tilings;
  for (const TileShape& shape : shapes) {
    GemmTiling tiling{.shape = shape,
                      .row_tiles = ceil_div(problem.rows, shape.rows()),
                      .column_tiles = ceil_div(problem.columns, shape.columns)};
    const bool narrower_would_do =
        tiling.column_tiles * (shape.columns - hopper::kChunkColumns) >= problem.columns;
    if (narrower_would_do || shape.split > problem.blocks || !assign_registers(problem, tiling)) continue;
    for (const int share : {1, 2, 3}) {
      for (const bool resident : {false, true}) {
        if (const auto arranged = arrange(problem, tiling, share, resident, target))
          tilings.push_back(*arranged);
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &GemmTiling::estimated_us);

  std::vector<GemmTiling> best;
  std::set<std::string> names;
  for (const GemmTiling& tiling : tilings) {
    if (best.size() < most_tilings && names.insert(tiling.name()).second) best.push_back(tiling);
  }
  return best;
}

}  // namespace netrun::backend::cuda
