#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/family.h"
#include "backend/cuda/hopper/best_tilings.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/source.h"
#include "backend/cuda/hopper/tactics.h"
#include "backend/cuda/hopper/weights.h"
#include "backend/cuda/launch.h"
#include "backend/cuda/occupancy.h"
#include "kernels/hopper/patch_geometry.cuh"

namespace netrun::backend::cuda {
namespace {

using hopper::PatchGeometry;

constexpr int most_columns = 128;
/// A thread holds a whole window's operands, and its share of the next patch, in registers.
constexpr int most_steps = 16;
constexpr int most_pixels_for_thread = 8;
/// For what a general kernel works out from its extents.
constexpr int extent_registers = 12;
constexpr int largest_pool_window = 5;
constexpr int largest_tile = 32;
constexpr std::size_t most_tactics = 6;

struct PatchTiling {
  PatchGeometry geometry;
  int blocks_per_multiprocessor = 1;
  double estimated_us = 0;

  std::string name() const {
    return fmt::format("patch_{}x{}_g{}", geometry.y.tile, geometry.x.tile, geometry.groups);
  }
};

hopper::PatchAxis patch_axis(const Factor& factor, std::span<const ir::WindowAxis> pools, std::size_t axis) {
  const ir::WindowAxis& conv = factor.axes[axis];
  const ir::WindowAxis pool = pools.empty() ? ir::WindowAxis{.output = conv.output} : pools[axis];
  return {static_cast<int>(conv.input), to_device(conv), to_device(pool)};
}

/// `geometry` with its tiles, for other extents.
PatchGeometry resized(PatchGeometry geometry, const Factor& conv, std::span<const ir::WindowAxis> pools) {
  geometry.images = static_cast<int>(conv.images);
  for (std::size_t nth = 0; hopper::PatchAxis* axis : {&geometry.y, &geometry.x}) {
    const int tile = axis->tile;
    *axis = patch_axis(conv, pools, nth++);
    axis->tile = tile;
  }
  return geometry;
}

/// So that the code of a general kernel holds no size.
PatchGeometry without_extents(PatchGeometry geometry) {
  geometry.images = 0;
  for (hopper::PatchAxis* axis : {&geometry.y, &geometry.x})
    axis->input = axis->conv.output = axis->conv.pre_pad = axis->pool.output = axis->pool.pre_pad = 0;
  return geometry;
}

bool can_pool(const ir::Graph& region, const Product& product) {
  const auto is_small = [](const ir::WindowAxis& axis) {
    return std::max({axis.window, axis.stride, axis.dilation}) <= largest_pool_window;
  };
  return pools_whole_runs(region, product) && std::ranges::all_of(product.pool->axes, is_small);
}

/// All but the tile, if the kernel suits the product.
std::optional<PatchGeometry> match_geometry(const ir::Graph& region, const Product& product) {
  const Factor& conv = product.factors[0];
  if (product.factors.size() != 1 || conv.axes.size() != 2 || product.columns > most_columns) return {};
  if (size_of(product.type) != 2 || conv.weights.channels > 8 || conv.axes[1].dilation != 1 ||
      (product.pool && !can_pool(region, product)))
    return {};
  for (const ir::WindowAxis& axis : conv.axes) {
    if (axis.input == 0 || std::max({axis.window, axis.stride, axis.dilation}) > most_steps) return {};
  }
  const PatchGeometry geometry =
      resized({.channels = conv.weights.channels <= 4 && conv.axes[1].stride % 2 == 0 ? 4 : 8,
               .columns = static_cast<int>(padded_columns(product.columns)),
               .pooled = product.pool.has_value()},
              conv, product.pool ? product.pool->axes : std::vector<ir::WindowAxis>());
  if (geometry.depth() > most_steps * hopper::kStepChannels) return {};
  return geometry;
}

std::optional<PatchTiling> assess(const PatchGeometry& geometry, const FusedCode& fused,
                                  const Target& target) {
  constexpr double latency_us = 2.2;
  const int threads = geometry.groups * hopper::kGroupThreads;
  const int own_pixels = (geometry.patch_pixels() + threads - 1) / threads;
  const int steps = geometry.depth() / hopper::kStepChannels;
  const int registers =
      4 * steps + geometry.columns / 2 + fused.column_registers + 26 + own_pixels * geometry.channels / 4;
  const int by_memory = static_cast<int>(target.shared_bytes + 1024) / (geometry.shared_bytes() + 1024);
  const int blocks = std::min({4, by_memory, 512 / geometry.groups / registers});
  if (blocks == 0 || own_pixels > most_pixels_for_thread || geometry.groups > geometry.slabs()) return {};

  // Shared memory's bandwidth bounds the throughput, and the chain of phases bounds one tile's time.
  const double slab_clocks =
      steps * (16 + geometry.columns / 4.0) + geometry.columns * (fused.element_operations + 5) / 2;
  const double tile_clocks = geometry.slabs() * slab_clocks + geometry.patch_pixels() / 3.0;
  const double rounds = std::ceil(static_cast<double>(geometry.slabs()) / geometry.groups);
  const double chain_clocks = 900 + 60 * own_pixels + rounds * (slab_clocks + 250);
  const double tiles = std::ceil(static_cast<double>(geometry.tiles()) / target.multiprocessors);
  const double clocks = std::hypot(tiles * tile_clocks, std::ceil(tiles / blocks) * chain_clocks);
  const double bytes = static_cast<double>(geometry.images) * geometry.y.pool.output *
                       geometry.x.pool.output * geometry.columns * fused.element_bytes;
  return PatchTiling{geometry, blocks,
                     latency_us + std::hypot(clocks / clocks_per_us, bytes / target.limits.bytes_per_us)};
}

/// The best tile for each number of warpgroups and of slabs.
std::vector<PatchTiling> patch_tilings(PatchGeometry geometry, const FusedCode& fused, const Target& target) {
  BestTilings<std::pair<int, int>, PatchTiling> best;
  for (geometry.groups = 1; geometry.groups <= 4; ++geometry.groups) {
    for (geometry.y.tile = 1; geometry.y.tile <= std::min(largest_tile, geometry.y.pool.output);
         ++geometry.y.tile) {
      for (geometry.x.tile = 1; geometry.x.tile <= std::min(largest_tile, geometry.x.pool.output);
           ++geometry.x.tile) {
        if (const auto tiling = assess(geometry, fused, target))
          best.offer({geometry.groups, geometry.slabs()}, *tiling);
      }
    }
  }
  return best.fastest(most_tactics);
}

/// K runs over the window's rows, each padded to whole steps, then its pixels, then their channels.
Packing patch_weights(const Product& product, const PatchGeometry& geometry) {
  const auto place = [geometry](std::int64_t channel, std::int64_t tap) {
    const int width = geometry.x.conv.window;
    return tap / width * geometry.row_steps() * hopper::kStepChannels + tap % width * geometry.channels +
           channel;
  };
  return rearranged_packing(
      product, fmt::format("patches {} wide in {} channels", geometry.x.conv.window, geometry.channels),
      geometry.depth(), place);
}

std::string initializer(const hopper::PatchAxis& axis) {
  return fmt::format("{{{}, {}, {}, {}}}", axis.input, cuda::initializer(axis.conv),
                     cuda::initializer(axis.pool), axis.tile);
}

/// A family, as in family.h.
struct Patches {
  Product product;
  FusedCode fused;
  PatchGeometry typical;
  Target target;
  bool is_general = false;
  std::vector<Packing> constants;

  std::optional<PooledConv> at(const ir::Dims& dims) const { return pooled_conv_at(product, dims); }
  std::vector<PatchTiling> tilings(const PooledConv& sized) const {
    return patch_tilings(resized(typical, sized.conv, sized.pool), fused, target);
  }
  std::optional<PatchTiling> refit(const PatchTiling& tiling, const PooledConv& sized) const {
    return assess(resized(tiling.geometry, sized.conv, sized.pool), fused, target);
  }
  static bool fits_all(const PatchTiling& /*tiling*/) { return true; }

  std::string source(const PatchTiling& tiling) const {
    const PatchGeometry geometry = is_general ? without_extents(tiling.geometry) : tiling.geometry;
    return fmt::format(R"(#include "kernels/hopper/patch_conv.cuh"
{}
extern "C" __global__ void __launch_bounds__({}, {})
kernel(const char* weights, const __grid_constant__ hopper::PatchGeometry sized, const __grid_constant__ Fused fused) {{
  hopper::patch_conv<{}, hopper::PatchGeometry{{{}, {}, {}, {}, {}, {}, {}}}>(weights, sized, fused);
}}
)",
                       fused.text, geometry.groups * hopper::kGroupThreads, tiling.blocks_per_multiprocessor,
                       storage_name(product.type), geometry.images, geometry.channels, geometry.columns,
                       geometry.groups, geometry.pooled, initializer(geometry.y), initializer(geometry.x));
  }

  Launch bind(const PooledConv& /*sized*/, const PatchTiling& tiling, const std::string& code,
              const Bindings& bindings, Stream& stream) const {
    const PatchGeometry& geometry = tiling.geometry;
    const int blocks = std::min(geometry.tiles(), target.multiprocessors * tiling.blocks_per_multiprocessor);
    const LaunchShape shape{.grid = {static_cast<unsigned>(blocks), 1, 1},
                            .threads = static_cast<unsigned>(geometry.groups * hopper::kGroupThreads),
                            .shared_bytes = static_cast<std::size_t>(geometry.shared_bytes())};
    return bind_kernel(stream, code, shape,
                       Arguments().add(bindings.constants.back()).add(geometry).add(fused.bind(bindings)));
  }
};

}  // namespace

std::vector<Tactic> patch_tactics(const ir::Graph& region, const Product& product, const Target& target) {
  const std::optional<PatchGeometry> geometry = match_geometry(region, product);
  if (!geometry) return {};
  const std::optional<FusedCode> fused = generate_fused(region, product, geometry->channels);
  if (!fused) return {};
  Patches family{product, *fused, *geometry, target, !region.dimensions.empty(), fused->constants};
  // A thread holds them throughout, as it does the tail's constants.
  if (family.is_general) family.fused.column_registers += extent_registers;
  family.constants.push_back(patch_weights(product, *geometry));
  return offer_family(region, "patch", std::move(family), 6);
}

}  // namespace netrun::backend::cuda
