#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/hopper/attention.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/occupancy.h"
#include "backend/cuda/hopper/source.h"
#include "backend/cuda/launch.h"
#include "backend/cuda/providers.h"
#include "kernels/hopper/attention_arguments.cuh"

namespace netrun::backend::cuda {
namespace {

using hopper::kBlockBytes;
using hopper::kChunkColumns;

constexpr std::size_t most_tilings = 8;
constexpr std::int64_t most_stages = 6;
constexpr int element_bytes = 2;

struct Sizes {
  std::int64_t heads = 0;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t size = 0;
  std::int64_t value_size = 0;
  bool causal = false;
  bool masked = false;
  /// Every score needs a load of its own from the mask.
  bool dense_mask = false;
  bool packed = false;
  bool has_tail = false;
};

Sizes sizes_of(const FusedAttention& attention) {
  const auto& [batch, heads, queries, size] = attention.queries.extents;
  return {.heads = batch * heads,
          .queries = queries,
          .keys = attention.keys.extents[2],
          .size = size,
          .value_size = attention.values.extents[3],
          .causal = attention.causal,
          .masked = attention.mask.has_value(),
          .dense_mask = attention.mask && attention.mask->strides[2] != 0,
          .packed = attention.starts.has_value(),
          .has_tail = attention.tail.has_value()};
}

struct Tiling {
  int groups = 1;
  int tile_keys = 0;
  int blocks_per_multiprocessor = 1;
  /// For `setmaxnreg`, or 0.
  int registers = 0;

  std::int64_t items = 0;
  std::int64_t workers = 0;
  std::int64_t stages = 0;
  std::int64_t query_stages = 0;
  std::int64_t shared_bytes = 0;
  double estimated_us = 0;

  int rows() const { return groups * hopper::kSlabRows; }
  int warps() const { return groups * hopper::kGroupWarps + (registers > 0 ? hopper::kGroupWarps : 1); }
  std::string name() const {
    return fmt::format("attention_{}x{}_s{}_w{}", rows(), tile_keys, stages, workers);
  }
};

std::int64_t registers_needed(const Sizes& sizes, int tile_keys) {
  const std::int64_t sums = ceil_div(sizes.value_size, kChunkColumns) * kChunkColumns / 2;
  const int scores = tile_keys / 2;
  // With one tile, the sums begin only once the scores have been packed into half the registers.
  const std::int64_t held =
      sizes.keys <= tile_keys ? std::max<std::int64_t>(scores, scores / 2 + sums) : scores + sums;
  const bool masks_in_loop = sizes.causal || (sizes.masked && sizes.keys > std::int64_t{2} * tile_keys);
  return held + 32 + scores / 5 + (sizes.dense_mask ? scores + 8 : 0) + (masks_in_loop ? 8 : 0) +
         (sizes.packed ? 8 : 0) + (sizes.has_tail ? 4 : 0);
}

double estimate_us(const Sizes& sizes, const Tiling& tiling, const Target& target) {
  constexpr double latency_us = 1.9;
  // A slab's weights take 4 clocks of the special function units for each key, and more to issue.
  const double weigh = sizes.dense_mask ? 12 : 5;
  const double multiply = static_cast<double>(sizes.size + sizes.value_size) / 32;
  const double share = sizes.packed || (sizes.causal && sizes.keys < 2 * sizes.queries) ? 0.6 : 1;
  const double keys = share * static_cast<double>(ceil_div(sizes.keys, kChunkColumns) * kChunkColumns);
  const double tiles = std::ceil(keys / tiling.tile_keys);
  const double alone = keys * (weigh + multiply) + 300 * tiles + 300;
  const double crowded = keys * std::max(weigh, multiply) + 100 * tiles + 100;
  const auto own_items = static_cast<double>(ceil_div(tiling.items, tiling.workers));
  const auto slabs = static_cast<double>(ceil_div(tiling.items, target.multiprocessors) * tiling.groups);
  const double busy_us = std::hypot(own_items * alone, slabs * crowded) / clocks_per_us;
  const auto bytes = static_cast<double>(element_bytes * sizes.heads * (sizes.queries + sizes.keys) *
                                         (sizes.size + sizes.value_size));
  return latency_us + std::hypot(busy_us, bytes / target.limits.bytes_per_us / 2);
}

/// False if the tile does not fit, even with the loader's registers, which only a whole warpgroup can hand
/// over.
bool assign_registers(const Sizes& sizes, Tiling& tiling) {
  const std::int64_t needed = registers_needed(sizes, tiling.tile_keys);
  const int share = tiling.blocks_per_multiprocessor;
  if (needed <= registers_each(share * tiling.warps())) return true;
  const int at_launch = registers_each(share * (tiling.groups + 1) * hopper::kGroupWarps);
  tiling.registers =
      std::min(248, (at_launch * (tiling.groups + 1) - hopper::kLoaderRegisters) / tiling.groups / 8 * 8);
  return tiling.groups > 1 && needed <= tiling.registers;
}

/// Shares out the items and fills a thread block's shared memory with stages. False if they do not fit.
bool arrange(const Sizes& sizes, Tiling& tiling, const Target& target) {
  tiling.items = sizes.heads * ceil_div(sizes.queries, tiling.rows());
  const int share = tiling.blocks_per_multiprocessor;
  if (tiling.items <= std::int64_t{target.multiprocessors} * (share - 1)) return false;
  tiling.workers = std::min(tiling.items, std::int64_t{target.multiprocessors} * share);
  const std::int64_t own_items = ceil_div(tiling.items, tiling.workers);
  const std::int64_t loads = own_items * ceil_div(sizes.keys, tiling.tile_keys);
  const std::int64_t key_blocks = ceil_div(sizes.size, hopper::kBlockChannels);
  const std::int64_t value_blocks = ceil_div(sizes.value_size, hopper::kBlockChannels);
  const std::int64_t stage_bytes = (key_blocks + value_blocks) * tiling.tile_keys * kBlockBytes;
  tiling.query_stages = std::min<std::int64_t>(own_items, 2);
  const std::int64_t fixed_bytes =
      hopper::kBarrierBytes + tiling.query_stages * key_blocks * tiling.rows() * kBlockBytes;
  tiling.stages =
      std::min({(shared_bytes_each(share, target) - fixed_bytes) / stage_bytes, loads, most_stages});
  tiling.shared_bytes = fixed_bytes + tiling.stages * stage_bytes;
  // A step of one round leaves registers for the next one if it can.
  if (own_items == 1 && share == 1 &&
      registers_needed(sizes, tiling.tile_keys) <= registers_each(2 * tiling.warps()))
    tiling.blocks_per_multiprocessor = 2;
  tiling.estimated_us = estimate_us(sizes, tiling, target);
  return tiling.stages >= std::min<std::int64_t>(loads, 2);
}

/// The promising ones, best first.
std::vector<Tiling> tilings_for(const Sizes& sizes, const Target& target) {
  std::vector<Tiling> tilings;
  for (int groups = 1; groups <= std::min<std::int64_t>(4, ceil_div(sizes.queries, hopper::kSlabRows));
       ++groups) {
    for (int tile_keys = kChunkColumns; tile_keys <= 256; tile_keys += kChunkColumns) {
      // Of the widths that need equally many tiles, the narrowest.
      if (ceil_div(sizes.keys, tile_keys) * (tile_keys - kChunkColumns) >= sizes.keys) continue;
      for (int share = 1; share <= 4; ++share) {
        Tiling tiling{.groups = groups, .tile_keys = tile_keys, .blocks_per_multiprocessor = share};
        if (assign_registers(sizes, tiling) && arrange(sizes, tiling, target)) tilings.push_back(tiling);
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::estimated_us);
  tilings.resize(std::min(tilings.size(), most_tilings));
  return tilings;
}

struct ShortTiling {
  int row_tiles = 1;
  int warps = 0;
  std::int64_t blocks = 0;
  std::int64_t shared_bytes = 0;
  double estimated_us = 0;
};

/// Nothing if one thread block cannot hold all keys, or there is enough work for wgmma to win.
std::optional<ShortTiling> short_tiling(const Sizes& sizes, int row_tiles, const Target& target) {
  constexpr std::int64_t most_warps = 16;
  constexpr std::int64_t most_waves = 4;
  const std::int64_t warps = ceil_div(sizes.keys, hopper::kShortKeys);
  const std::int64_t rows = std::int64_t{row_tiles} * hopper::kShortRows;
  const std::int64_t blocks = sizes.heads * ceil_div(sizes.queries, rows);
  const std::int64_t waves = ceil_div(blocks, target.multiprocessors);
  if (sizes.packed || warps > most_warps || waves > most_waves || rows - hopper::kShortRows >= sizes.queries)
    return std::nullopt;
  const std::int64_t size = ceil_div(sizes.size, kChunkColumns) * kChunkColumns;
  const std::int64_t value_size = ceil_div(sizes.value_size, kChunkColumns) * kChunkColumns;
  const std::int64_t elements = rows * size + hopper::kShortKeys * (size + value_size);
  const std::int64_t registers =
      elements / 2 / hopper::kWarpThreads + (row_tiles > 1 ? 72 : 40) + (sizes.dense_mask ? 24 : 0);
  // For each row: its sums, and a peak and a total in each of four lanes.
  const std::int64_t shared_bytes = warps * rows * (value_size + 8) * 4;
  if (registers > registers_each(static_cast<int>(warps)) || shared_bytes > shared_bytes_each(1, target))
    return std::nullopt;
  const auto load_clocks = static_cast<double>(waves * warps * elements * element_bytes) / 64;
  const auto compute_clocks =
      static_cast<double>(ceil_div(waves * warps, 4) * row_tiles * (150 + 2 * (size + value_size)));
  return ShortTiling{row_tiles, static_cast<int>(warps), blocks, shared_bytes,
                     1 + (load_clocks + compute_clocks) / clocks_per_us};
}

/// `function` is in the header of its name, and `tiling` declares the rest of its `Config`.
std::string kernel_source(const FusedAttention& attention, const std::optional<FusedCode>& tail,
                          std::string_view function, std::string_view arguments, const std::string& tiling,
                          int warps, int blocks_per_multiprocessor) {
  return fmt::format(R"(#include "kernels/hopper/{}.cuh"
{}{}extern "C" __global__ void __launch_bounds__({}, {})
kernel(const __grid_constant__ hopper::{} arguments{}) {{
  hopper::{}<Config>(arguments{});
}}
)",
                     function, attention_config(attention, tiling), tail ? tail->text : "",
                     warps * hopper::kWarpThreads, blocks_per_multiprocessor, arguments,
                     tail ? ", const __grid_constant__ Tail tail" : "", function, tail ? ", tail" : "");
}

/// A view, and where a step finds the tensor that it lies in.
struct PlacedView {
  StridedView view;
  Address address;
  std::int64_t element_bytes = 0;

  void* start(const Bindings& bindings) const {
    return static_cast<std::byte*>(address.in(bindings)) + view.start * element_bytes;
  }

  hopper::HeadRows as_rows(const Bindings& bindings) const {
    return {start(bindings), view.strides[0], view.strides[1], view.strides[2]};
  }

  hopper::RepeatedRows as_repeated(const Bindings& bindings) const {
    return {as_rows(bindings), static_cast<unsigned>(view.repeats[0]),
            static_cast<unsigned>(view.repeats[1])};
  }

  hopper::HeadSource as_source(const Bindings& bindings, int tile_rows, bool packed) const {
    std::vector extents{static_cast<std::uint64_t>(view.extents[3])};
    std::vector<std::uint64_t> pitches;
    for (int axis = 2; axis >= 0; --axis) {
      extents.push_back(ceil_div(view.extents[axis], view.repeats[axis]));
      // An axis with one position has no stride, but the driver wants one.
      pitches.push_back((extents.back() > 1 ? view.strides[axis] : view.extents[3]) * element_bytes);
    }
    auto* first = static_cast<std::byte*>(start(bindings));
    if (packed) {
      // In place of the batch, a window of rows that ends at each row, as `HeadLoader` wants.
      extents.back() = extents.back() * extents[1] + 1;
      pitches.back() = pitches[0];
      first -= extents[1] * pitches[0];
    }
    return {tiled_map(first, extents, pitches, tile_rows), static_cast<unsigned>(view.repeats[0]),
            static_cast<unsigned>(view.repeats[1])};
  }
};

/// What the tactics of one step bind. A kernel's tail takes runs of `tail_columns`.
struct Operands {
  Operands(const ir::Graph& region, const FusedAttention& attention, int tail_columns)
      : scale(static_cast<float>(attention.scale)) {
    if (attention.tail) tail = generate_tail(region, *attention.tail, tail_columns, "Tail");
    if (tail) constants = tail->constants;
    if (attention.starts) starts = input_address(region, *attention.starts);
    const auto place = [&](const StridedView& view) {
      return PlacedView{view, address_of(region, view.value, constants),
                        static_cast<std::int64_t>(size_of(region.values[view.value].type))};
    };
    queries = place(attention.queries);
    keys = place(attention.keys);
    values = place(attention.values);
    output = place(attention.output);
    if (attention.mask) mask = place(*attention.mask);
  }

  hopper::HeadRows mask_rows(const Bindings& bindings) const {
    return mask ? mask->as_rows(bindings) : hopper::HeadRows{};
  }

  template <class KernelArguments>
  Arguments with_tail(const KernelArguments& own, const Bindings& bindings) const {
    Arguments arguments;
    arguments.add(own);
    return tail ? arguments.add(tail->bind(bindings)) : arguments;
  }

  std::vector<Packing> constants;
  std::optional<FusedCode> tail;
  std::optional<Address> starts;
  PlacedView queries;
  PlacedView keys;
  PlacedView values;
  PlacedView output;
  std::optional<PlacedView> mask;
  float scale;
};

LaunchShape launch_shape(std::int64_t blocks, int warps, std::int64_t shared_bytes, const Target& target) {
  return with_even_places({.grid = {static_cast<unsigned>(blocks), 1, 1},
                           .threads = static_cast<unsigned>(warps * hopper::kWarpThreads),
                           .shared_bytes = static_cast<std::size_t>(shared_bytes)},
                          target);
}

Tactic tiled_tactic(const FusedAttention& attention, const Operands& operands, const Tiling& tiling,
                    const Target& target) {
  const std::string source = kernel_source(
      attention, operands.tail, "attention", "AttentionArguments",
      fmt::format("static constexpr int kGroups = {}, kTileKeys = {}, kStages = {}, kQueryStages = {}, "
                  "kRegisters = {};",
                  tiling.groups, tiling.tile_keys, tiling.stages, tiling.query_stages, tiling.registers),
      tiling.warps(), tiling.blocks_per_multiprocessor);
  const LaunchShape shape = launch_shape(tiling.workers, tiling.warps(), tiling.shared_bytes, target);
  const auto bind = [source, shape, tiling, operands](const Bindings& bindings, Stream& stream) {
    const bool packed = operands.starts.has_value();
    const hopper::AttentionArguments arguments{
        .queries = operands.queries.as_source(bindings, tiling.rows(), packed),
        .keys = operands.keys.as_source(bindings, tiling.tile_keys, packed),
        .values = operands.values.as_source(bindings, tiling.tile_keys, packed),
        .mask = operands.mask_rows(bindings),
        .output = operands.output.as_rows(bindings),
        .starts = packed ? static_cast<const int*>(operands.starts->in(bindings)) : nullptr,
        .scale = operands.scale,
        .backwards = bindings.position % 2 == 1};
    return bind_kernel(stream, source, shape, operands.with_tail(arguments, bindings));
  };
  return {.provider = "netrun",
          .name = tiling.name(),
          .estimated_us = tiling.estimated_us,
          .constants = operands.constants,
          .sources = {source},
          .bind = bind};
}

Tactic short_tactic(const FusedAttention& attention, const Operands& operands, const ShortTiling& tiling,
                    const Target& target) {
  const std::string source = kernel_source(
      attention, operands.tail, "short_attention", "ShortAttentionArguments",
      fmt::format("static constexpr int kRowTiles = {};\n"
                  "  static constexpr i64 kQueryStride = {}, kKeyStride = {}, kValueStride = {};",
                  tiling.row_tiles, attention.queries.strides[2], attention.keys.strides[2],
                  attention.values.strides[2]),
      tiling.warps, 1);
  const LaunchShape shape = launch_shape(tiling.blocks, tiling.warps, tiling.shared_bytes, target);
  const auto bind = [source, shape, operands](const Bindings& bindings, Stream& stream) {
    const hopper::ShortAttentionArguments arguments{.queries = operands.queries.as_repeated(bindings),
                                                    .keys = operands.keys.as_repeated(bindings),
                                                    .values = operands.values.as_repeated(bindings),
                                                    .mask = operands.mask_rows(bindings),
                                                    .output = operands.output.as_rows(bindings),
                                                    .scale = operands.scale};
    return bind_kernel(stream, source, shape, operands.with_tail(arguments, bindings));
  };
  return {.provider = "netrun",
          .name = fmt::format("attention_short{}", tiling.row_tiles * hopper::kShortRows),
          .estimated_us = tiling.estimated_us,
          .constants = operands.constants,
          .sources = {source},
          .bind = bind};
}

}  // namespace

std::string attention_config(const FusedAttention& attention, std::string_view more) {
  const auto& [batch, heads, queries, size] = attention.queries.extents;
  const StridedView mask = attention.mask.value_or(StridedView{});
  return fmt::format(R"(struct Config {{
  using Element = {};
  using Mask = {};
  static constexpr int kBatch = {}, kHeads = {}, kQueries = {}, kKeys = {}, kSize = {}, kValueSize = {};
  static constexpr bool kPacked = {}, kCausal = {}, kMasked = {}, kAdditive = {}, kMaskByQuery = {};
  static constexpr i64 kMaskKeyStride = {};
  {}
}};
)",
                     storage_name(attention.type), storage_name(attention.mask_type), batch, heads, queries,
                     attention.keys.extents[2], size, attention.values.extents[3],
                     attention.starts.has_value(), attention.causal, attention.mask.has_value(),
                     attention.mask_type != Type::boolean, mask.strides[2] != 0, mask.strides[3], more);
}

std::vector<Tactic> offer_attention(const Step& step, const Target& target) {
  const std::optional<FusedAttention> attention =
      target.is_hopper() ? match_attention(step.region) : std::nullopt;
  if (!attention) return {};
  std::vector<Tactic> tactics;
  const Sizes sizes = sizes_of(*attention);
  const Operands operands(step.region, *attention, hopper::kAttentionRunColumns);
  if (attention->tail && !operands.tail) return {};
  for (const Tiling& tiling : tilings_for(sizes, target))
    tactics.push_back(tiled_tactic(*attention, operands, tiling, target));
  for (const int row_tiles : {1, 2}) {
    if (const auto tiling = short_tiling(sizes, row_tiles, target))
      tactics.push_back(
          short_tactic(*attention, {step.region, *attention, hopper::kRunColumns}, *tiling, target));
  }
  return tactics;
}

}  // namespace netrun::backend::cuda
