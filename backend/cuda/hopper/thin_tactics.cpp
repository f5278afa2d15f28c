#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/family.h"
#include "backend/cuda/hopper/best_tilings.h"
#include "backend/cuda/hopper/chain.h"
#include "backend/cuda/occupancy.h"
#include "ir/slices.h"

namespace netrun::backend::cuda {
namespace {

using hopper::kTileSide;
using hopper::pieces;
using hopper::ThinGeometry;

constexpr std::size_t most_tactics = 6;
constexpr int most_warps = 16;
constexpr int most_blocks = 8;
constexpr int most_tiles = 14;
/// Beyond this, not even one tile of columns fits shared memory.
constexpr int most_depth = 8192;
/// The runs that a thread finishes after an exchange; it holds their constants throughout.
constexpr int most_rounds = 2;
/// The registers for loads in flight.
constexpr int most_load_registers = 64;
constexpr int working_registers = 40;

/// What all tilings of one step share.
struct Thin {
  Type type = Type::f16;
  ThinGeometry geometry;
  ChainCode code;
  /// Without a second product, both are the first's.
  Address weights, second_weights;
};

struct ThinTiling {
  ThinGeometry geometry;
  int blocks_per_multiprocessor = 1;
  /// The thread blocks that share the rows of the same columns.
  int workers = 1;
  double estimated_us = 0;

  std::string name() const {
    return fmt::format("thin_{}x{}_r{}k{}_b{}", geometry.grid.warp_rows(), geometry.block_columns(),
                       geometry.grid.row_warps, geometry.depth_warps, geometry.batch);
  }
};

/// A prologue that transposes or gathers is better off in a kernel of its own.
bool reads_whole_rows(const ir::Graph& region, const Product& source) {
  const ir::Value& rows = region.values[source.output];
  return std::ranges::any_of(source.tail.operands, [&](ir::ValueId operand) {
    const ir::Value& value = region.values[operand];
    return value.shape == rows.shape && ir::same_storage(compact(value.layout), rows.layout, rows.shape);
  });
}

std::optional<Thin> match_thin(const ir::Graph& region, const Chain& chain) {
  const Product& first = chain.products.front();
  const Product* second = chain.products.size() == 2 ? &chain.products.back() : nullptr;
  // A lone product is left to wgmma.
  if (chain.pool || chain.products.size() > 2 || (second == nullptr && !chain.prologue)) return {};
  if (first.factors[0].weights.channels > most_depth) return {};
  // Each block repeats the first product, which pays only for one row of each image.
  if (second != nullptr && first.rows != first.factors[0].images) return {};
  const Product source =
      chain.prologue.value_or(source_stage(first, identity_formula(region, first.factors[0].input)));
  Thin thin{.type = first.type,
            .geometry = {.rows = static_cast<int>(first.rows),
                         .depth = static_cast<int>(source.columns),
                         .columns = static_cast<int>(first.columns),
                         .second_columns = second != nullptr ? static_cast<int>(second->columns) : 0}};
  ChainCode& code = thin.code;
  if (!reads_whole_rows(region, source) || !code.add_tail(region, &source, hopper::kRunColumns, "Source") ||
      !code.add_tail(region, &first, hopper::kTileRun, "First") ||
      !code.add_tail(region, second, hopper::kTileRun, "Second")) {
    return {};
  }
  thin.weights = code.add_constant(tile_packing(first, TileOrder::by_columns_in_spans));
  thin.second_weights =
      second != nullptr ? code.add_constant(tile_packing(*second, TileOrder::by_columns)) : thin.weights;
  return thin;
}

/// A multiprocessor runs `each` blocks of rows, in `together` thread blocks.
double estimate_us(const Thin& thin, const ThinGeometry& geometry, int each, int together, bool starts_early,
                   const Target& target) {
  constexpr double latency_us = 0.6;
  constexpr double late_start_us = 0.9;
  constexpr double load_latency_clocks = 650;
  constexpr double load_rate = 36;
  const FusedCode& source = thin.code.tail(0);
  const FusedCode& first = thin.code.tail(1);
  const hopper::WarpGrid& grid = geometry.grid;
  const int spans = pieces(geometry.spans(), geometry.depth_warps);
  const double tiles = grid.row_tiles * grid.column_tiles;
  const double finish = tiles * (geometry.exchanges() ? 12 : 8 * tail_instructions(first) + 16);
  const double instructions =
      60 + finish + spans * (2 * grid.row_tiles * (12 + 10 * tail_instructions(source)) + 10 * tiles);
  // Shared memory and the cache have one path to the registers.
  const double path =
      spans * (8.0 * grid.column_tiles + 3.0 * grid.row_tiles * source.element_registers) + 16 * tiles;
  const double loaded = 2.0 * std::min(grid.rows(), geometry.rows) * geometry.depth / load_rate;
  const double busy = each * std::hypot(geometry.warps() * std::max(instructions / 3.5, path), loaded);

  const double exchange =
      geometry.exchanges() ? 150 + 10 * geometry.depth_warps + (geometry.second_columns > 0 ? 300 : 0) : 300;
  const double chain = pieces(spans, geometry.batch) * load_latency_clocks + 1.7 * instructions + exchange;
  const double weights = starts_early ? 0 : together * geometry.weight_bytes() / load_rate;
  const double clocks = weights + std::hypot(busy, pieces(each, together) * chain);
  const double last_bytes = geometry.second_columns * thin.code.tail(2).element_bytes;
  const double bytes =
      geometry.rows * (2.0 * geometry.depth + geometry.columns * first.element_bytes + last_bytes);
  const double memory_us =
      std::max(0.0, bytes - static_cast<double>(target.l2_bytes) / 2) / target.limits.bytes_per_us;
  return latency_us + (starts_early ? 0 : late_start_us) + std::hypot(clocks / clocks_per_us, memory_us);
}

std::optional<ThinTiling> assess(const Thin& thin, const ThinGeometry& geometry, const Target& target) {
  const hopper::WarpGrid& grid = geometry.grid;
  const FusedCode& source = thin.code.tail(0);
  const int loads =
      geometry.batch * (source.column_registers + 2 * grid.row_tiles * std::max(4, source.element_registers));
  const int rounds =
      geometry.exchanges() ? pieces(2 * grid.row_tiles * grid.column_tiles, geometry.depth_warps) : 0;
  const int held = rounds * (thin.code.tail(1).column_registers + thin.code.tail(1).element_registers);
  const int registers = working_registers + std::max(loads + 8 * grid.row_tiles, 32) + held +
                        8 * grid.row_tiles * grid.column_tiles;
  if (rounds > most_rounds || loads > most_load_registers) return {};
  int blocks = 0;
  while (blocks < most_blocks && registers <= registers_each((blocks + 1) * geometry.warps()) &&
         geometry.shared_bytes() <= shared_bytes_each(blocks + 1, target)) {
    ++blocks;
  }
  if (blocks == 0) return {};
  const int slots = std::max(1, blocks * target.multiprocessors / geometry.column_blocks());
  const int turns = pieces(geometry.row_blocks(), slots);
  const int workers = pieces(geometry.row_blocks(), turns);
  const int together = pieces(workers * geometry.column_blocks(), target.multiprocessors);
  const bool starts_early =
      together < blocks || 2 * workers * geometry.column_blocks() < target.multiprocessors;
  return ThinTiling{
      geometry, std::min(blocks, together + 1), workers,
      estimate_us(thin, geometry, turns * together, std::min(together, blocks), starts_early, target)};
}

std::vector<ThinGeometry> geometries(ThinGeometry geometry) {
  std::vector<ThinGeometry> all;
  hopper::WarpGrid& grid = geometry.grid;
  const int column_tiles = pieces(geometry.columns, kTileSide);
  const bool has_second = geometry.second_columns > 0;
  for (grid.column_tiles = has_second ? column_tiles : 1;
       grid.column_tiles <= std::min(column_tiles, most_tiles); ++grid.column_tiles) {
    if (grid.column_tiles != pieces(column_tiles, pieces(column_tiles, grid.column_tiles))) continue;
    for (grid.row_tiles = 1; grid.row_tiles <= 2 && grid.row_tiles * grid.column_tiles <= most_tiles;
         ++grid.row_tiles) {
      for (geometry.depth_warps = 1; geometry.depth_warps <= most_warps; ++geometry.depth_warps) {
        const int spans = pieces(geometry.spans(), geometry.depth_warps);
        // More warps for the same spans each are of use only to a second product.
        if (geometry.depth_warps != pieces(geometry.spans(), spans) &&
            (!has_second || geometry.depth_warps % 4 != 0))
          continue;
        for (grid.row_warps = 1; geometry.warps() <= most_warps && (!has_second || grid.rows() == kTileSide);
             grid.row_warps *= 2) {
          for (geometry.batch = 1; geometry.batch <= std::min(spans, 8); ++geometry.batch)
            all.push_back(geometry);
        }
      }
    }
  }
  return all;
}

/// The best for each tile of a warp and size of block.
std::vector<ThinTiling> thin_tilings(const Thin& thin, const ThinGeometry& untiled, const Target& target) {
  BestTilings<std::array<int, 3>, ThinTiling> best;
  for (const ThinGeometry& geometry : geometries(untiled)) {
    if (const auto tiling = assess(thin, geometry, target))
      best.offer({geometry.grid.row_tiles, geometry.grid.column_tiles, std::ilogb(geometry.warps())},
                 *tiling);
  }
  return best.fastest(most_tactics);
}

ThinGeometry with_rows(ThinGeometry geometry, int rows) {
  geometry.rows = rows;
  return geometry;
}

/// A family, as in family.h, whose only size is its rows.
struct ThinFamily {
  Thin thin;
  Chain chain;
  Target target;
  bool is_general = false;
  std::vector<Packing> constants;

  std::optional<int> at(const ir::Dims& dims) const {
    if (!chain.has_room_at(dims)) return std::nullopt;
    return static_cast<int>(chain.products[0].factors[0].at(dims).rows());
  }
  std::vector<ThinTiling> tilings(int rows) const {
    return thin_tilings(thin, with_rows(thin.geometry, rows), target);
  }
  std::optional<ThinTiling> refit(const ThinTiling& tiling, int rows) const {
    return assess(thin, with_rows(tiling.geometry, rows), target);
  }
  static bool fits_all(const ThinTiling& /*tiling*/) { return true; }

  std::string source(const ThinTiling& tiling) const {
    const ThinGeometry& geometry = tiling.geometry;
    return fmt::format(
        R"(#include "kernels/hopper/thin.cuh"
{}
extern "C" __global__ void __launch_bounds__({}, {})
kernel(const char* weights, const char* second_weights, int rows, const __grid_constant__ Source source,
       const __grid_constant__ First first, const __grid_constant__ Second second) {{
  hopper::thin<{}, hopper::ThinGeometry{{{}, {}, {}, {}, {}, {}, {}}}>(weights, second_weights, rows, source, first, second);
}}
)",
        thin.code.text(), geometry.warps() * hopper::kWarpThreads, tiling.blocks_per_multiprocessor,
        storage_name(thin.type), is_general ? 0 : geometry.rows, geometry.depth, geometry.columns,
        geometry.second_columns, initializer(geometry.grid), geometry.depth_warps, geometry.batch);
  }

  Launch bind(int rows, const ThinTiling& tiling, const std::string& code, const Bindings& bindings,
              Stream& stream) const {
    const ThinGeometry& geometry = tiling.geometry;
    const LaunchShape shape{.grid = {static_cast<unsigned>(tiling.workers * geometry.column_blocks()), 1, 1},
                            .threads = static_cast<unsigned>(geometry.warps() * hopper::kWarpThreads),
                            .shared_bytes = static_cast<std::size_t>(geometry.shared_bytes())};
    const Arguments own =
        Arguments().add(thin.weights.in(bindings)).add(thin.second_weights.in(bindings)).add(rows);
    return bind_kernel(stream, code, shape, thin.code.with_tails(own, bindings));
  }
};

}  // namespace

std::vector<Tactic> thin_tactics(const ir::Graph& region, const Chain& chain, const Target& target) {
  const std::optional<Thin> thin = match_thin(region, chain);
  if (!thin) return {};
  return offer_family(region, "thin",
                      ThinFamily{*thin, chain, target, !region.dimensions.empty(), thin->code.constants()},
                      5);
}

}  // namespace netrun::backend::cuda
