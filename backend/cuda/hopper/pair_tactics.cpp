#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/family.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/source.h"
#include "backend/cuda/hopper/tactics.h"
#include "backend/cuda/hopper/weights.h"
#include "backend/cuda/launch.h"
#include "backend/cuda/occupancy.h"
#include "ir/analysis.h"
#include "kernels/hopper/pair_geometry.cuh"

namespace netrun::backend::cuda {
namespace {

using hopper::PairGeometry;

// What fits in registers and shared memory beside the rest.
constexpr std::int64_t most_blocks = 3;
constexpr std::int64_t most_columns = 128;
constexpr int most_columns_ahead = hopper::kWarpThreads * hopper::kRunColumns;
constexpr int most_held_registers = 182;
constexpr int most_weight_stages = 8;
constexpr unsigned threads = (PairGeometry::kGroups + 1) * hopper::kGroupThreads;

struct Pair {
  Product first;
  Product second;
  FusedCode first_tail;
  FusedCode second_tail;
  std::vector<Address> inputs;
  PairGeometry geometry;
};

bool is_plain(const Product& product) {
  return !needs_gemm(product) && !product.starts && product.moments.empty() && !product.prologue &&
         !product.pool && !ir::has_reduction(product.tail.formula.body);
}

/// Cuts the region before its last call.
std::optional<Pair> match_pair(const ir::Graph& region) {
  const auto is_call = [](const ir::Node& node) { return node.as<ir::Call>() != nullptr; };
  if (std::ranges::count_if(region.nodes, is_call) < 2) return std::nullopt;
  const ir::Node* cut = &*std::find_if(region.nodes.rbegin(), region.nodes.rend(), is_call);
  const auto is_first = [&](const ir::Node& node) { return &node < cut; };
  const std::optional<Product> first = match_product(part_of(region, is_first));
  if (!first || !is_plain(*first)) return std::nullopt;
  ir::Graph rest = part_of(region, std::not_fn(is_first));
  rest.inputs.push_back({.value = first->output});
  const std::optional<Product> second = match_product(rest);
  if (!second || !is_plain(*second)) return std::nullopt;

  const Factor& link = second->factors[0];
  const auto is_in_memory = [&](ir::ValueId value) {
    return value == link.output || ir::constant_of(region, value) != nullptr ||
           std::ranges::count(region.inputs, value, &ir::Port::value) > 0;
  };
  const auto is_result = [&](const ir::Port& port) {
    return port.value == first->output || port.value == second->output;
  };
  const bool follows = link.input == first->output && !link.is_windowed() && second->type == first->type &&
                       second->column_axis == first->column_axis;
  if (!follows || !std::ranges::all_of(second->tail.operands, is_in_memory) ||
      !std::ranges::all_of(region.outputs, is_result))
    return std::nullopt;
  return Pair{*first, *second};
}

std::optional<PairGeometry> geometry_of(const ir::Graph& region, const Pair& pair, const Target& target) {
  const int part_columns = block_channels(pair.second.factors[0].weights);
  PairGeometry geometry{.spatial_axes = static_cast<int>(pair.first.factors[0].axes.size()),
                        .steps = used_steps(pair.first),
                        .parts = static_cast<int>(pair.first.columns / part_columns),
                        .part_columns = part_columns,
                        .columns = static_cast<int>(padded_columns(pair.second.columns)),
                        .stores_middle = region.outputs.size() > 1};
  std::int64_t blocks = 0;
  for (const Factor& factor : pair.first.factors) blocks += block_count(factor.weights);
  const bool sums_are_short = pair.first.type == Type::fp8 && geometry.parts > hopper::kSegmentBlocks;
  if (blocks > most_blocks || pair.first.columns % part_columns != 0 || sums_are_short) return std::nullopt;
  geometry.blocks = static_cast<int>(blocks);

  const int runs_in_part = 2 * part_columns / hopper::kChunkColumns;
  const int held = (geometry.columns + part_columns) / 2 + pair.first_tail.column_registers;
  for (int ahead = 2; ahead * part_columns <= most_columns_ahead; ++ahead) {
    // Addresses that change from one round of parts to the next need registers too.
    const int addresses = geometry.parts > ahead ? 8 * ahead : 0;
    const bool fits =
        held + addresses + ahead * runs_in_part * pair.first_tail.element_registers <= most_held_registers;
    if (fits && geometry.parts % ahead == 0) geometry.ahead = ahead;
  }
  const std::int64_t free = shared_bytes_each(1, target) - geometry.shared_bytes();
  geometry.weight_stages =
      static_cast<int>(std::min<std::int64_t>(free / geometry.weight_bytes(), most_weight_stages));
  return geometry.weight_stages >= 2 ? std::optional(geometry) : std::nullopt;
}

double estimate_us(const Pair& pair, std::int64_t rows, const Target& target) {
  constexpr double latency_us = 3.5;
  const PairGeometry& geometry = pair.geometry;
  const double part_clocks =
      500 + 4 * geometry.columns +
      geometry.part_columns * (geometry.blocks * geometry.steps + 0.94 * pair.first_tail.element_operations);
  const auto tiles =
      static_cast<double>(ceil_div(ceil_div(rows, PairGeometry::kRows), target.multiprocessors));
  const double row_bytes = geometry.blocks * hopper::kBlockBytes +
                           pair.first.columns * pair.first_tail.element_bytes +
                           pair.second.columns * pair.second_tail.element_bytes;
  return latency_us + std::max(tiles * geometry.parts * part_clocks / clocks_per_us,
                               rows * row_bytes / target.limits.bytes_per_us);
}

std::string kernel_source(const Pair& pair) {
  const PairGeometry& geometry = pair.geometry;
  return fmt::format(R"(#include "kernels/hopper/gemm_pair.cuh"
{}{}
extern "C" __global__ void __launch_bounds__({}, 1) kernel(const __grid_constant__ hopper::PairArguments arguments,
    const __grid_constant__ First first, const __grid_constant__ Second second) {{
  hopper::gemm_pair<{}, hopper::PairGeometry{{{}, {}, {}, {}, {}, {}, {}, {}, {}}}>(arguments, first, second);
}}
)",
                     pair.first_tail.text, pair.second_tail.text, threads, storage_name(pair.first.type),
                     geometry.spatial_axes, geometry.blocks, geometry.steps, geometry.parts,
                     geometry.part_columns, geometry.ahead, geometry.columns, geometry.weight_stages,
                     geometry.stores_middle);
}

/// The constants are the first tail's, the second tail's, and the two products' weights.
Launch bind_pair(const Pair& pair, std::span<const Factor> factors, const std::string& source,
                 int multiprocessors, const Bindings& bindings, Stream& stream) {
  hopper::PairArguments arguments{.first_weights = static_cast<const char*>(bindings.constants.end()[-2]),
                                  .second_weights = static_cast<const char*>(bindings.constants.back()),
                                  .rows = static_cast<unsigned>(factors[0].rows()),
                                  .backwards = bindings.position % 2 == 1};
  for (std::size_t i = 0; i < pair.inputs.size(); ++i) {
    arguments.sources[i] = make_source(factors[i], pair.inputs[i].in(bindings), PairGeometry::kRows);
  }
  const std::int64_t tiles = ceil_div(arguments.rows, PairGeometry::kRows);
  const LaunchShape shape{
      .grid = {static_cast<unsigned>(std::min<std::int64_t>(tiles, multiprocessors)), 1, 1},
      .threads = threads,
      .shared_bytes = static_cast<std::size_t>(pair.geometry.shared_bytes())};
  return bind_kernel(stream, source, shape,
                     Arguments()
                         .add(arguments)
                         .add(pair.first_tail.bind(bindings))
                         .add(pair.second_tail.bind(bindings, pair.first_tail.constants.size())));
}

/// A family of one tiling, as in family.h.
struct PairFamily {
  struct Tiling {
    double estimated_us = 0;

    static std::string name() { return "wgmma_pair"; }
  };
  using Factors = std::vector<Factor>;

  Pair pair;
  Target target;
  std::vector<Packing> constants;

  std::optional<Factors> at(const ir::Dims& dims) const { return loadable_at(pair.first.factors, dims); }
  std::vector<Tiling> tilings(const Factors& factors) const { return {*refit({}, factors)}; }
  std::optional<Tiling> refit(Tiling /*tiling*/, const Factors& factors) const {
    return Tiling{estimate_us(pair, factors[0].rows(), target)};
  }
  static bool fits_all(Tiling /*tiling*/) { return true; }
  std::string source(Tiling /*tiling*/) const { return kernel_source(pair); }
  Launch bind(const Factors& factors, Tiling /*tiling*/, const std::string& code, const Bindings& bindings,
              Stream& stream) const {
    return bind_pair(pair, factors, code, target.multiprocessors, bindings, stream);
  }
};

}  // namespace

std::vector<Tactic> pair_tactics(const ir::Graph& region, const Target& target) {
  std::optional<Pair> pair = match_pair(region);
  if (!pair || pair->second.columns > most_columns) return {};
  // With fewer tiles than multiprocessors, two steps that spread their columns out are quicker.
  if (pair->first.rows < std::int64_t{PairGeometry::kRows} * target.multiprocessors) return {};
  for (const Factor& factor : pair->first.factors) {
    if (!can_load(region, factor)) return {};
    pair->inputs.push_back(input_address(region, factor.input));
  }
  const auto first_tail = generate_tail(region, pair->first, hopper::kRunColumns, "First");
  const auto second_tail = generate_tail(region, pair->second, hopper::kRunColumns, "Second");
  if (!first_tail || !second_tail) return {};
  pair->first_tail = *first_tail;
  pair->second_tail = *second_tail;
  const std::optional<PairGeometry> geometry = geometry_of(region, *pair, target);
  if (!geometry) return {};
  pair->geometry = *geometry;
  pair->second.factors[0].weights.follows_sums = true;

  std::vector<Packing> constants = first_tail->constants;
  constants.insert(constants.end(), second_tail->constants.begin(), second_tail->constants.end());
  constants.push_back(weight_packing(pair->first));
  constants.push_back(weight_packing(pair->second));
  return offer_family(region, PairFamily::Tiling::name(), PairFamily{*pair, target, constants});
}

}  // namespace netrun::backend::cuda
