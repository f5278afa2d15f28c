#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/family.h"
#include "backend/cuda/hopper/attention.h"
#include "backend/cuda/hopper/attention_tiling.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/placed_view.h"
#include "backend/cuda/launch.h"
#include "backend/cuda/occupancy.h"
#include "backend/cuda/providers.h"
#include "kernels/hopper/attention_arguments.cuh"

namespace netrun::backend::cuda {
namespace {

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

/// What the tactics of one step bind. A kernel's tail takes runs of `tail_columns`.
struct HeadOperands {
  HeadOperands(const ir::Graph& region, const FusedAttention& attention, int tail_columns)
      : scale(static_cast<float>(attention.scale)) {
    if (attention.tail) tail = generate_tail(region, *attention.tail, tail_columns, "Tail");
    if (tail) constants = tail->constants;
    if (attention.starts) starts = input_address(region, *attention.starts);
    const auto place = [&](const StridedView& view) { return place_view(region, view, constants); };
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

/// A family, as in family.h, of both kernels. Their operands have the same constants.
struct AttentionFamily {
  FusedAttention attention;
  HeadOperands tiled;
  HeadOperands brief;
  Target target;
  bool is_general = false;
  std::vector<Packing> constants;

  std::optional<AttentionProblem> at(const ir::Dims& dims) const {
    const auto& [batch, heads, queries, size] = attention.queries.exact.extents;
    const ir::Extent& keys = attention.keys.exact.extents[2];
    const AttentionProblem problem{.heads = batch.at(dims) * heads.value(),
                                   .queries = queries.at(dims),
                                   .keys = keys.at(dims),
                                   .size = size.value(),
                                   .value_size = attention.values.extents[3],
                                   .causal = attention.causal,
                                   .masked = attention.mask.has_value(),
                                   .dense_mask = attention.mask && attention.mask->exact.strides[2] != 0,
                                   .packed = attention.starts.has_value(),
                                   .has_tail = attention.tail.has_value(),
                                   .has_ranged_keys = !keys.constant()};
    const auto [fewest, most] = std::minmax(problem.queries, problem.keys);
    return problem.heads * fewest > 0 && problem.heads * most <= most_rows ? std::optional(problem)
                                                                           : std::nullopt;
  }

  std::vector<AttentionTiling> tilings(const AttentionProblem& problem) const {
    std::vector<AttentionTiling> found = attention_tilings(problem, target);
    if (!is_general) return found;
    // Only a tiling for much work has the stages that any size needs.
    AttentionProblem large = problem;
    large.heads = std::max<std::int64_t>(problem.heads, 4096);
    if (problem.has_ranged_keys) large.keys = std::max<std::int64_t>(problem.keys, 512);
    std::ranges::copy(attention_tilings(large, target), std::back_inserter(found));
    return found;
  }

  std::optional<AttentionTiling> refit(const AttentionTiling& tiling, const AttentionProblem& problem) const {
    return refit_tiling(tiling, problem, target);
  }

  bool fits_all(const AttentionTiling& tiling) const {
    return !tiling.is_short() && tiling.stages > 1 && tiling.query_stages > 1 &&
           (!tiling.has_one_tile || attention.keys.exact.extents[2].constant());
  }

  std::string source(const AttentionTiling& tiling) const {
    if (tiling.is_short()) {
      const auto stride = [](const StridedView& view) { return view.exact.strides[2].value(); };
      return kernel_source(
          attention, brief.tail, "short_attention", "ShortAttentionArguments",
          fmt::format("static constexpr int kRowTiles = {}, kWarps = {};\n"
                      "  static constexpr i64 kQueryStride = {}, kKeyStride = {}, kValueStride = {};",
                      tiling.row_tiles, tiling.warps, stride(attention.queries), stride(attention.keys),
                      stride(attention.values)),
          tiling.warps, 1);
    }
    return kernel_source(
        attention, tiled.tail, "attention", "AttentionArguments",
        fmt::format("static constexpr int kGroups = {}, kTileKeys = {}, kStages = {}, kQueryStages = {}, "
                    "kRegisters = {};\n  static constexpr bool kOneTile = {};",
                    tiling.groups, tiling.tile_keys, tiling.stages, tiling.query_stages, tiling.registers,
                    tiling.has_one_tile),
        tiling.warps, tiling.blocks_per_multiprocessor);
  }

  Arguments arguments_for(const AttentionTiling& tiling, const hopper::AttentionExtents& extents,
                          const Bindings& bindings) const {
    if (tiling.is_short()) {
      return brief.with_tail(hopper::ShortAttentionArguments{.queries = brief.queries.as_repeated(bindings),
                                                             .keys = brief.keys.as_repeated(bindings),
                                                             .values = brief.values.as_repeated(bindings),
                                                             .mask = brief.mask_rows(bindings),
                                                             .output = brief.output.as_rows(bindings),
                                                             .extents = extents,
                                                             .scale = brief.scale},
                             bindings);
    }
    const bool packed = tiled.starts.has_value();
    return tiled.with_tail(
        hopper::AttentionArguments{
            .queries = tiled.queries.as_source(bindings, tiling.rows(), packed),
            .keys = tiled.keys.as_source(bindings, tiling.tile_keys, packed),
            .values = tiled.values.as_source(bindings, tiling.tile_keys, packed),
            .mask = tiled.mask_rows(bindings),
            .output = tiled.output.as_rows(bindings),
            .starts = packed ? static_cast<const int*>(tiled.starts->in(bindings)) : nullptr,
            .extents = extents,
            .scale = tiled.scale,
            .backwards = bindings.position % 2 == 1},
        bindings);
  }

  Launch bind(const AttentionProblem& problem, const AttentionTiling& tiling, const std::string& code,
              const Bindings& bindings, Stream& stream) const {
    const LaunchShape shape{.grid = {static_cast<unsigned>(tiling.workers), 1, 1},
                            .threads = static_cast<unsigned>(tiling.warps * hopper::kWarpThreads),
                            .shared_bytes = static_cast<std::size_t>(tiling.shared_bytes)};
    const hopper::AttentionExtents extents{static_cast<int>(problem.heads / attention.queries.extents[1]),
                                           static_cast<int>(problem.queries), static_cast<int>(problem.keys)};
    return bind_kernel(stream, code, with_even_places(shape, target),
                       arguments_for(tiling, extents, bindings));
  }
};

}  // namespace

std::string attention_config(const FusedAttention& attention, std::string_view more) {
  const auto& [batch, heads, queries, size] = attention.queries.exact.extents;
  const auto if_fixed = [](const ir::Extent& extent) { return extent.constant().value_or(0); };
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
                     storage_name(attention.type), storage_name(attention.mask_type), if_fixed(batch),
                     heads.value(), if_fixed(queries), if_fixed(attention.keys.exact.extents[2]),
                     size.value(), attention.values.extents[3], attention.starts.has_value(),
                     attention.causal, attention.mask.has_value(), attention.mask_type != Type::boolean,
                     mask.exact.strides[2] != 0, mask.strides[3], more);
}

std::vector<Tactic> offer_attention(const Step& step, const Target& target) {
  const std::optional<FusedAttention> attention =
      target.is_hopper() ? match_attention(step.region) : std::nullopt;
  if (!attention) return {};
  const HeadOperands tiled(step.region, *attention, hopper::kAttentionRunColumns);
  if (attention->tail && !tiled.tail) return {};
  return offer_family(step.region, "attention",
                      AttentionFamily{*attention,
                                      tiled,
                                      {step.region, *attention, hopper::kRunColumns},
                                      target,
                                      step.is_general(),
                                      tiled.constants});
}

}  // namespace netrun::backend::cuda
