#include "backend/cuda/hopper/depthwise_tiling.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "backend/cuda/hopper/best_tilings.h"
#include "backend/cuda/occupancy.h"

namespace netrun::backend::cuda {
namespace {

using hopper::DepthwiseAxis;
using hopper::DepthwiseGeometry;
using hopper::kTileSide;
using hopper::pieces;
using hopper::WarpGrid;

constexpr std::size_t most_tactics = 8;
constexpr int longest_strip = 8;
constexpr int largest_tile = 32;
/// Of a box of the copy engine.
constexpr int largest_patch = 256;
constexpr int most_warps = 16;
constexpr int most_blocks = 8;
/// A strip's code is unrolled, and must stay in the instruction cache.
constexpr int most_strip_products = 720;
/// Each has a barrier.
constexpr int most_stages = 12;
constexpr int largest_cluster = 8;
constexpr int most_tiles = 16;
constexpr int most_share_rounds = 4;
constexpr int working_registers = 30;

/// From one step's last store to the next one's first, were there no work.
constexpr double latency_us = 1.0;
/// Paid when a step cannot start, and load its weights, beside the one before it.
constexpr double late_start_us = 0.9;
constexpr double load_latency_clocks = 900;
constexpr double barrier_clocks = 60;
/// Bytes a clock from L2, for one multiprocessor.
constexpr double load_rate = 36;
constexpr double cluster_rate = 20;

/// The copy engine takes a pixel at a time, and short ones at a lower rate.
double pixel_clocks(int channels) {
  return std::max(2 * channels / load_rate, std::min(8.0, 1 + channels / 6.0));
}

/// What a thread block spends on something, in clocks.
struct Cost {
  /// Of a multiprocessor's four schedulers together, and of its shared memory.
  double issue = 0;
  double shared = 0;
  /// From start to end, with the multiprocessor to itself.
  double latency = 0;

  Cost operator+(const Cost& other) const {
    return {issue + other.issue, shared + other.shared, latency + other.latency};
  }
  Cost operator*(double times) const { return {issue * times, shared * times, latency * times}; }
};

/// `turns` pieces of work of so many instructions and shared-memory clocks each, dealt out to `warps`.
Cost phase_cost(int turns, int warps, double instructions, double shared, double stalls) {
  const double rounds = pieces(turns, warps);
  const double crowding = std::max(1.7, 1.1 * pieces(std::min(turns, warps), 4));
  return {turns * instructions / 4, turns * shared,
          std::max(rounds * (crowding * instructions + stalls), turns * shared)};
}

Cost product_cost(const WarpGrid& grid, int rows, int steps, double other_instructions) {
  const int tiles = grid.row_tiles * grid.column_tiles;
  const int loads = grid.row_tiles + grid.column_tiles;
  return phase_cost(pieces(rows, grid.warp_rows()) * grid.column_warps, grid.warps(),
                    steps * (loads + 5.0 * tiles) + other_instructions, 4.0 * steps * loads,
                    60 + 25.0 * steps);
}

Cost expand_cost(const DepthwiseProblem& problem, const DepthwiseGeometry& geometry, const WarpGrid& grid) {
  const double finish =
      10 + 2 * grid.row_tiles * (3 + grid.column_tiles * (4 * problem.expand_instructions + 4));
  return product_cost(grid, geometry.expanded_pixels(), pieces(geometry.inputs, kTileSide), finish);
}

Cost project_cost(const DepthwiseGeometry& geometry, const WarpGrid& grid) {
  return product_cost(grid, grid.rows(), geometry.chunk / kTileSide, 10);
}

Cost filter_cost(const DepthwiseProblem& problem, const DepthwiseGeometry& geometry) {
  const double loads = geometry.y.reach(geometry.y.strip) * geometry.x.reach(geometry.x.strip);
  const double outputs = geometry.y.strip * geometry.x.strip;
  const double each = 2 * (geometry.taps() + problem.filter_instructions) + (geometry.outputs > 0 ? 2 : 5) +
                      (geometry.pools ? 2 : 0);
  // The strips of one warp seldom fall in different banks.
  const double conflicts = geometry.chunk >= 64 ? 1.2 : 1.8;
  return phase_cost(geometry.warps(), geometry.warps(), 50 + geometry.taps() + 3 * loads + outputs * each,
                    conflicts * (loads + outputs) + 2 * geometry.taps(), 80);
}

/// The grid that is quickest over `rows` and `columns`, with at most `most_held` tiles for a warp at once.
template <class CostOf>
std::optional<WarpGrid> best_grid(int warps, int rows, int columns, int most_held, bool in_rounds,
                                  CostOf cost_of) {
  const int row_tiles = pieces(rows, kTileSide);
  const int column_tiles = pieces(columns, kTileSide);
  std::optional<WarpGrid> best;
  double least = 0;
  for (int across = 1; across <= std::min(warps, column_tiles); ++across) {
    if (column_tiles % across != 0) continue;
    const int most_rows = pieces(row_tiles, warps / across);
    for (int own = in_rounds ? 1 : most_rows; own <= most_rows && own * column_tiles / across <= most_held;
         ++own) {
      const WarpGrid grid{std::min(warps / across, pieces(row_tiles, own)), across, own,
                          column_tiles / across};
      const Cost cost = cost_of(grid);
      const double clocks = cost.latency + 2 * std::max(cost.issue, cost.shared);
      if (best && clocks >= least) continue;
      best = grid;
      least = clocks;
    }
  }
  return best;
}

bool choose_grids(const DepthwiseProblem& problem, DepthwiseGeometry& geometry) {
  std::optional<WarpGrid> expand = WarpGrid{};
  std::optional<WarpGrid> project = WarpGrid{};
  if (geometry.inputs > 0) {
    expand = best_grid(geometry.warps(), geometry.expanded_pixels(), geometry.chunk, 4, true,
                       [&](const WarpGrid& grid) { return expand_cost(problem, geometry, grid); });
  }
  if (geometry.outputs > 0) {
    project = best_grid(geometry.warps(), geometry.y.tile() * geometry.x.tile(), geometry.outputs, 12, false,
                        [&](const WarpGrid& grid) { return project_cost(geometry, grid); });
  }
  if (!expand || !project) return false;
  geometry.expand = *expand;
  geometry.project = *project;
  return true;
}

int registers_needed(const DepthwiseGeometry& geometry) {
  const auto sums = [](const WarpGrid& grid) { return 8 * grid.row_tiles * grid.column_tiles; };
  const int open_rows = std::min(geometry.y.strip, pieces(geometry.y.reach(1), geometry.y.conv.stride));
  const int filter =
      2 * geometry.taps() + 2 * open_rows * geometry.x.strip + 2 * geometry.x.reach(geometry.x.strip);
  const int expand = sums(geometry.expand) + 4 * geometry.expand.row_tiles + 8 * geometry.expand.column_tiles;
  return working_registers + std::max({filter, geometry.inputs > 0 ? expand : 0, 32}) +
         (geometry.outputs > 0 ? sums(geometry.project) : 0);
}

/// Tiles that waste little past the end of the axis.
std::vector<DepthwiseAxis> axis_tilings(DepthwiseAxis axis) {
  std::vector<DepthwiseAxis> tilings;
  for (axis.strip = 1; axis.strip <= longest_strip; ++axis.strip) {
    for (axis.strips = 1; axis.tile() <= largest_tile && axis.patch() <= largest_patch; ++axis.strips) {
      const int spare = axis.tiles() * axis.tile() - axis.conv.output;
      if (7 * spare <= axis.conv.output && spare < axis.tiles() * axis.strip &&
          spare < axis.tiles() * axis.strips)
        tilings.push_back(axis);
    }
  }
  return tilings;
}

/// The sizes of share, up to `largest`, that cut `count` into nearly equal pieces; each is a good deal larger
/// than the last.
std::vector<int> shares_of(int count, int largest) {
  std::vector<int> shares;
  for (int share = 1; share <= std::min(count, largest); ++share) {
    const bool is_even = share == pieces(count, pieces(count, share));
    if (is_even && (shares.empty() || share == count || 3 * share >= 4 * shares.back()))
      shares.push_back(share);
  }
  return shares;
}

/// The numbers of tiles that a block might take. The blocks of a pooled image must fit one cluster.
std::vector<int> tiles_for_block(const DepthwiseGeometry& geometry) {
  if (!geometry.pools) return shares_of(geometry.tiles(), most_tiles);
  std::vector<int> shares;
  for (int parts = 1; parts <= largest_cluster; ++parts) {
    const int share = pieces(geometry.tiles(), parts);
    if (shares.empty() || share < shares.back()) shares.push_back(share);
  }
  return shares;
}

bool splits(const DepthwiseGeometry& geometry) { return geometry.outputs > 0 && geometry.cluster() > 1; }
int share_rounds(const DepthwiseGeometry& geometry) {
  return pieces(geometry.own_shares(), geometry.warps());
}

/// What ends a tile's projection.
Cost finish_cost(const DepthwiseProblem& problem, const DepthwiseGeometry& geometry) {
  const WarpGrid& grid = geometry.project;
  const double run = 4 * problem.project_instructions + 8;
  if (!splits(geometry))
    return phase_cost(grid.warps(), grid.warps(), 2 * grid.row_tiles * (15 + grid.column_tiles * run), 0,
                      400);
  const double exchange = geometry.shares() * hopper::kTileBytes / cluster_rate;
  return Cost{4.0 * geometry.shares(), exchange, 400 + exchange} +
         phase_cost(geometry.own_shares(), geometry.warps(), 30 + run + 5 * geometry.ranges(),
                    4 * geometry.ranges(), 300);
}

class Search {
 public:
  Search(const DepthwiseProblem& problem, const Target& target) : problem_(problem), target_(target) {}

  std::vector<DepthwiseTiling> run() {
    DepthwiseGeometry geometry = problem_.geometry;
    const std::vector<DepthwiseAxis> across = axis_tilings(geometry.x);
    for (const DepthwiseAxis& y : axis_tilings(geometry.y)) {
      geometry.y = y;
      for (const DepthwiseAxis& x : across) {
        geometry.x = x;
        // A strip streams down its rows, so a tall one takes fewer registers than a wide one.
        if (x.strip > std::max(y.strip, longest_strip / y.conv.output) ||
            2 * y.strip * x.strip * geometry.taps() > most_strip_products)
          continue;
        for (const int chunk : {16, 32, 48, 64, 96, 128}) {
          geometry.chunk = chunk;
          if (chunk < geometry.channels + kTileSide && geometry.warps() <= most_warps) try_tile(geometry);
        }
      }
    }
    return best_.fastest(most_tactics);
  }

  /// A block takes about as many tiles as before.
  DepthwiseTiling refit(DepthwiseGeometry geometry) const {
    const int tiles = pieces(geometry.tiles(), geometry.parts);
    for (const auto axis : {&DepthwiseGeometry::y, &DepthwiseGeometry::x}) {
      (geometry.*axis).input = (problem_.geometry.*axis).input;
      (geometry.*axis).conv = (problem_.geometry.*axis).conv;
    }
    if (geometry.y.is_ranged && !geometry.pools) geometry.parts = pieces(geometry.tiles(), tiles);
    return assess(geometry, pass_cost(geometry), registers_needed(geometry)).value();
  }

 private:
  Cost pass_cost(const DepthwiseGeometry& geometry) const {
    Cost pass = filter_cost(problem_, geometry) + Cost{.latency = 2 * barrier_clocks};
    if (geometry.inputs > 0) pass = pass + expand_cost(problem_, geometry, geometry.expand);
    if (geometry.outputs > 0) pass = pass + project_cost(geometry, geometry.project);
    return pass;
  }

  void try_tile(DepthwiseGeometry geometry) {
    if (!choose_grids(problem_, geometry)) return;
    const Cost pass = pass_cost(geometry);
    const int registers = registers_needed(geometry);
    const int chunks = geometry.chunks();
    const std::vector<int> tile_shares = tiles_for_block(geometry);
    for (const int range : shares_of(chunks, chunks)) {
      geometry.range = range;
      for (const int tiles : tile_shares) {
        geometry.parts = pieces(geometry.tiles(), tiles);
        if (geometry.cluster() > largest_cluster ||
            (splits(geometry) && (tiles > 1 || share_rounds(geometry) > most_share_rounds)))
          continue;
        // Weights stay only where several tiles use them, or where they are few.
        const bool stay = range <= 2 || (range <= most_stages &&
                                         range * geometry.stage_bytes() <= (tiles > 1 ? 32768 : 16384));
        geometry.stages = stay ? range : 2;
        if (const auto tiling = assess(geometry, pass, registers)) keep(*tiling);
      }
    }
  }

  std::optional<DepthwiseTiling> assess(const DepthwiseGeometry& geometry, const Cost& pass,
                                        int registers) const {
    int blocks = 0;
    while (blocks < most_blocks && (blocks + 1) * geometry.warps() <= 64 &&
           registers <= registers_each((blocks + 1) * geometry.warps()) &&
           geometry.shared_bytes() <= shared_bytes_each(blocks + 1, target_)) {
      ++blocks;
    }
    if (blocks == 0) return std::nullopt;
    const std::int64_t all = std::int64_t{problem_.images} * geometry.ranges() * geometry.parts;
    const int usable = target_.multiprocessors - (geometry.cluster() > 2 ? 12 : 0);
    const int each = static_cast<int>(ceil_div(all, usable));
    return DepthwiseTiling{geometry, std::min(blocks, each + 1), estimate_us(geometry, pass, each, blocks)};
  }

  void keep(const DepthwiseTiling& tiling) {
    const DepthwiseGeometry& geometry = tiling.geometry;
    const auto kind = std::tuple(geometry.chunk, geometry.warps() / 4,
                                 std::ilogb(geometry.y.strip * geometry.x.strip), splits(geometry));
    best_.offer(kind, tiling);
  }

  /// A multiprocessor runs `each` blocks, `together` at a time.
  double estimate_us(const DepthwiseGeometry& geometry, const Cost& pass, int each, int together) const {
    const double tiles = pieces(geometry.tiles(), geometry.parts);
    Cost tile = pass * geometry.range;
    if (geometry.outputs > 0) tile = tile + finish_cost(problem_, geometry);
    const double gather = geometry.pools ? 300 + 8 * geometry.strips() + (geometry.parts > 1 ? 600 : 0) : 0;
    const Cost block = tile * tiles + Cost{20.0 * geometry.warps(), 0, load_latency_clocks + gather};

    const double input =
        geometry.inputs > 0
            ? geometry.expanded_pixels() * pixel_clocks(geometry.input_pitch())
            : geometry.range * geometry.y.patch() * geometry.x.patch() * pixel_clocks(geometry.chunk);
    const double weights = geometry.range * geometry.stage_bytes() / load_rate;
    const bool streams = geometry.stages < geometry.range;
    const bool starts_early = each < together;
    const double loads = tiles * input + (streams ? tiles : starts_early ? 0 : 1) * weights;
    const double busy = each * norm({1.15 * block.issue, 1.15 * block.shared, loads}, 4);
    const double rounds = std::max(1.0, (each + 0.5 * (together - 1)) / together);
    const double waiting = rounds * (block.latency + input / (geometry.inputs > 0 ? 1 : geometry.range));
    const double memory_us = std::max(0.0, problem_.bytes - static_cast<double>(target_.l2_bytes) / 2) /
                             target_.limits.bytes_per_us;
    // Memory takes lone sectors at a much lower rate.
    const double scatter =
        geometry.stores && geometry.chunk == kTileSide && geometry.channels > kTileSide ? 2 : 1;
    return latency_us + (starts_early ? 0 : late_start_us) +
           norm({norm({busy, waiting}, 2) / clocks_per_us, scatter * memory_us}, 4);
  }

  /// Limits that are close add up in part, since they overlap imperfectly. `power` is 2 or 4.
  static double norm(std::initializer_list<double> limits, int power) {
    double sum = 0;
    for (const double limit : limits) sum += limit * limit * (power == 4 ? limit * limit : 1);
    return std::sqrt(power == 4 ? std::sqrt(sum) : sum);
  }

  const DepthwiseProblem& problem_;
  const Target& target_;
  /// The best for each chunk, size of block and size of strip.
  BestTilings<std::tuple<int, int, int, bool>, DepthwiseTiling> best_;
};

}  // namespace

std::string DepthwiseTiling::name() const {
  return fmt::format("depthwise_{}x{}_s{}x{}_c{}x{}_p{}", geometry.y.tile(), geometry.x.tile(),
                     geometry.y.strip, geometry.x.strip, geometry.range, geometry.chunk, geometry.parts);
}

DepthwiseTiling refit_tiling(const DepthwiseTiling& tiling, const DepthwiseProblem& problem,
                             const Target& target) {
  return Search(problem, target).refit(tiling.geometry);
}

std::vector<DepthwiseTiling> depthwise_tilings(const DepthwiseProblem& problem, const Target& target) {
  return Search(problem, target).run();
}

}  // namespace netrun::backend::cuda
