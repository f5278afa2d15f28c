#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/family.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/tactics.h"
#include "backend/cuda/hopper/weights.h"
#include "backend/cuda/occupancy.h"
#include "kernels/hopper/strip_geometry.cuh"

namespace netrun::backend::cuda {
namespace {

using hopper::StripArguments;
using hopper::StripGeometry;

constexpr int longest_window = 8;
constexpr int most_blocks = 4;

bool suits(const ir::WindowAxis& conv, const ir::WindowAxis& pool) {
  return conv.input > 0 && conv.dilation == 1 && conv.stride <= conv.window &&
         conv.window <= longest_window && pool.stride == hopper::kStripPoolStride && pool.dilation == 1 &&
         (pool.window == 2 || pool.window == 3);
}

std::optional<StripGeometry> match_geometry(const ir::Graph& region, const Product& product) {
  const Factor& conv = product.factors[0];
  if (!product.pool || product.factors.size() != 1 || conv.axes.size() != 2) return std::nullopt;
  const std::vector<ir::WindowAxis>& pool = product.pool->axes;
  if (!pools_whole_runs(region, product) || conv.weights.channels > hopper::kStripChannels ||
      !suits(conv.axes[0], pool[0]) || !suits(conv.axes[1], pool[1]))
    return std::nullopt;
  const auto window = [&](int axis) {
    return hopper::StripWindow{static_cast<int>(conv.axes[axis].window),
                               static_cast<int>(conv.axes[axis].stride), static_cast<int>(pool[axis].window)};
  };
  return StripGeometry{window(0), window(1), static_cast<int>(padded_columns(product.columns))};
}

/// How many thread blocks the registers of a multiprocessor hold.
int blocks_that_fit(const StripGeometry& geometry, const FusedCode& fused) {
  constexpr int working_registers = 24;
  const int chunks = geometry.columns / hopper::kChunkColumns;
  const int windows = geometry.row_steps() * (4 * geometry.y.taps + 6 * geometry.y.stride);
  const int needed =
      windows + chunks * (20 + fused.column_registers) + fused.element_registers + working_registers;
  int blocks = most_blocks;
  while (blocks > 0 && needed > registers_each(blocks * hopper::kGroupWarps)) --blocks;
  return blocks;
}

struct Strips {
  StripArguments arguments;
  unsigned grid = 0;
  double estimated_us = 0;

  static std::string name() { return "strips"; }
};

/// More bands fill the GPU better, but each starts by loading a whole window.
Strips cut_into_strips(const PooledConv& sized, const StripGeometry& geometry, double row_clocks, int blocks,
                       int multiprocessors) {
  constexpr double latency_us = 4;
  constexpr double row_latency_clocks = 900;
  constexpr double rows_to_start = 2;
  const auto extents = [&](int axis) {
    const ir::WindowAxis& conv = sized.conv.axes[axis];
    const ir::WindowAxis& pool = sized.pool[axis];
    return hopper::StripExtents{static_cast<int>(conv.input), static_cast<int>(conv.output),
                                static_cast<int>(pool.output), static_cast<int>(conv.pre_pad),
                                static_cast<int>(pool.pre_pad)};
  };
  StripArguments cut{.y = extents(0), .x = extents(1), .images = static_cast<unsigned>(sized.conv.images)};
  cut.strips = ceil_div(cut.x.pooled, geometry.strip_width());
  Strips best{.estimated_us = HUGE_VAL};
  for (cut.band_rows = 1; cut.band_rows <= cut.y.pooled; ++cut.band_rows) {
    cut.bands = ceil_div(cut.y.pooled, cut.band_rows);
    const std::int64_t grid =
        ceil_div(std::int64_t{cut.images} * cut.bands * cut.strips, hopper::kGroupWarps);
    const std::int64_t own_blocks = ceil_div(grid, multiprocessors);
    const double rows = (cut.band_rows - 1) * hopper::kStripPoolStride + geometry.y.pool_taps + rows_to_start;
    const double clocks =
        rows * std::hypot(own_blocks * row_clocks, ceil_div(own_blocks, blocks) * row_latency_clocks);
    const double estimated_us = latency_us + clocks / clocks_per_us;
    if (estimated_us < best.estimated_us) best = {cut, static_cast<unsigned>(grid), estimated_us};
  }
  return best;
}

/// K runs over the window's rows and their steps. Within a step, a lane's two words are one tap's channels.
Packing strip_weights(const Product& product, const StripGeometry& geometry) {
  const auto place = [geometry](std::int64_t channel, std::int64_t tap) {
    const std::int64_t across = tap % geometry.x.taps;
    const std::int64_t step = tap / geometry.x.taps * geometry.row_steps() + across / hopper::kStripTaps;
    return step * hopper::kStepChannels + channel / 2 * 8 + across % hopper::kStripTaps * 2 + channel % 2;
  };
  return rearranged_packing(product, fmt::format("strips {} wide", geometry.x.taps), geometry.depth(), place);
}

std::string kernel_source(Type type, const FusedCode& fused, const StripGeometry& geometry, int blocks) {
  const auto initializer = [](const hopper::StripWindow& window) {
    return fmt::format("{{{}, {}, {}}}", window.taps, window.stride, window.pool_taps);
  };
  return fmt::format(R"(#include "kernels/hopper/strip_conv.cuh"
{}
extern "C" __global__ void __launch_bounds__({}, {})
kernel(const __grid_constant__ hopper::StripArguments arguments, const __grid_constant__ Fused fused) {{
  hopper::strip_conv<{}, hopper::StripGeometry{{{}, {}, {}}}>(arguments, fused);
}}
)",
                     fused.text, hopper::kGroupThreads, blocks, storage_name(type), initializer(geometry.y),
                     initializer(geometry.x), geometry.columns);
}

/// A family of one kernel, as in family.h.
struct StripFamily {
  Product product;
  FusedCode fused;
  StripGeometry geometry;
  int blocks = 0;
  int multiprocessors = 0;
  std::vector<Packing> constants;

  std::optional<PooledConv> at(const ir::Dims& dims) const { return pooled_conv_at(product, dims); }
  std::vector<Strips> tilings(const PooledConv& sized) const { return {*refit({}, sized)}; }
  std::optional<Strips> refit(const Strips& /*strips*/, const PooledConv& sized) const {
    const double row_clocks =
        geometry.columns * std::max(geometry.depth() / 32.0, fused.element_operations / 2 + 2);
    return cut_into_strips(sized, geometry, row_clocks, blocks, multiprocessors);
  }
  static bool fits_all(const Strips& /*strips*/) { return true; }
  std::string source(const Strips& /*strips*/) const {
    return kernel_source(product.type, fused, geometry, blocks);
  }

  Launch bind(const PooledConv& /*sized*/, const Strips& strips, const std::string& code,
              const Bindings& bindings, Stream& stream) const {
    const LaunchShape shape{
        .grid = {strips.grid, 1, 1},
        .threads = hopper::kGroupThreads,
        .shared_bytes = static_cast<std::size_t>(hopper::kBarrierBytes + geometry.weight_bytes())};
    StripArguments arguments = strips.arguments;
    arguments.weights = static_cast<const char*>(bindings.constants.back());
    return bind_kernel(stream, code, shape, Arguments().add(arguments).add(fused.bind(bindings)));
  }
};

}  // namespace

std::vector<Tactic> strip_tactics(const ir::Graph& region, const Product& product, const Target& target) {
  const std::optional<StripGeometry> geometry = match_geometry(region, product);
  if (!geometry) return {};
  const std::optional<FusedCode> fused = generate_fused(region, product, hopper::kStripChannels);
  const int blocks = fused ? blocks_that_fit(*geometry, *fused) : 0;
  if (blocks < 2) return {};
  StripFamily family{product, *fused, *geometry, blocks, target.multiprocessors, fused->constants};
  family.constants.push_back(strip_weights(product, *geometry));
  return offer_family(region, Strips::name(), std::move(family));
}

}  // namespace netrun::backend::cuda
