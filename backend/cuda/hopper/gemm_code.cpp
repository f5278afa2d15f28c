#include "backend/cuda/hopper/gemm_code.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/hopper/weights.h"

namespace netrun::backend::cuda {
namespace {

std::string_view feed_of(const GemmTiling& tiling) {
  if (!tiling.has_halo()) return "blocks";
  return tiling.resident_weights ? "halo" : "halo_and_weight_ring";
}

}  // namespace

GemmProblem describe_problem(const Product& product, std::span<const Factor> factors,
                             const FusedCode& fused) {
  GemmProblem problem{
      .rows = factors[0].rows(),
      .columns = product.columns,
      .steps = used_steps(product),
      .has_short_sums = product.type == Type::fp8,
      .is_exact = is_exact(product),
      .is_matmul = product.factors[0].axes.empty(),
      .band_columns = static_cast<int>(factors[0].weights.bands.value_or(hopper::Bands{}).columns),
      .column_registers = fused.column_registers,
      .element_registers = fused.element_registers,
      .element_bytes = fused.element_bytes,
      .element_operations = fused.element_operations};
  for (const Factor& factor : factors) {
    const std::int64_t stored = factor.input_positions() * factor.input_channels();
    const std::int64_t touched = problem.rows * factor.weights.taps * factor.input_channels();
    problem.blocks += block_count(factor.weights);
    problem.input_bytes += static_cast<double>(std::min(stored, touched) * size_of(product.type));
  }
  return problem;
}

std::string gemm_config(const Product& product, const GemmProblem& problem, const GemmTiling& tiling) {
  constexpr std::array sharings{"none", "weights", "input"};
  const TileShape& shape = tiling.shape;
  return fmt::format(
      "hopper::GemmConfig<{}, {}, {}, {}, {}, {}, {}, hopper::Sharing::{}, {}, hopper::Feed::{}, {}, {}, {}>",
      product.factors[0].weights.is_tf32 ? "hopper::tf32" : storage_name(product.type),
      product.factors[0].axes.size(), shape.slabs, shape.columns, shape.groups, shape.teams, shape.split,
      sharings.at(static_cast<std::size_t>(shape.sharing)), tiling.registers, feed_of(tiling), problem.steps,
      tiling.segmented, problem.band_columns > 0);
}

hopper::GemmArguments gemm_arguments(const GemmProblem& problem, const GemmTiling& tiling,
                                     const Bindings& bindings) {
  return {.weights = static_cast<const char*>(bindings.constants.back()),
          .weight_block_bytes = static_cast<unsigned>(padded_columns(problem.columns) * hopper::kBlockBytes),
          .rows = static_cast<unsigned>(problem.rows),
          .row_tiles = static_cast<unsigned>(tiling.row_tiles),
          .column_tiles = static_cast<unsigned>(tiling.column_tiles),
          .blocks = static_cast<int>(problem.blocks),
          .stages = tiling.stages,
          .resident_weights = tiling.resident_weights,
          .backwards = bindings.position % 2 == 1,
          .workers = static_cast<unsigned>(tiling.workers)};
}

LaunchShape launch_shape(const GemmTiling& tiling) {
  return {.grid = {static_cast<unsigned>(tiling.grid), 1, 1},
          .threads = static_cast<unsigned>(tiling.threads),
          .cluster = static_cast<unsigned>(tiling.shape.cluster()),
          .shared_bytes = tiling.shared_bytes};
}

}  // namespace netrun::backend::cuda
