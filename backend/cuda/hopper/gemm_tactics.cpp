#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/gemm_tiling.h"
#include "backend/cuda/hopper/halo.h"
#include "backend/cuda/hopper/live_row_count.h"
#include "backend/cuda/hopper/source.h"
#include "backend/cuda/hopper/tactics.h"
#include "backend/cuda/hopper/weights.h"
#include "backend/cuda/launch.h"

namespace netrun::backend::cuda {
namespace {

/// What all tilings of one step share.
struct Gemm {
  Product product;
  FusedCode fused;
  GemmProblem problem;
  std::optional<HaloForm> halo;
  std::vector<Address> inputs;
  std::optional<LiveRowCount> live_rows;
};

GemmProblem describe_problem(const ir::Graph& region, const Product& product, const FusedCode& fused) {
  GemmProblem problem{.rows = product.rows,
                      .columns = product.columns,
                      .steps = used_steps(product),
                      .has_short_sums = product.type == Type::fp8,
                      .column_registers = fused.column_registers,
                      .element_registers = fused.element_registers,
                      .element_bytes = fused.element_bytes,
                      .element_operations = fused.element_operations};
  for (const Factor& factor : product.factors) {
    const std::int64_t stored = ir::volume(region.values[factor.input].shape).value();
    const std::int64_t touched = product.rows * factor.weights.taps * factor.weights.channels;
    problem.blocks += block_count(factor.weights);
    problem.input_bytes += static_cast<double>(std::min(stored, touched) * size_of(product.type));
  }
  return problem;
}

GemmProblem with_halo(GemmProblem problem, const HaloForm& form) {
  problem.rows = form.rows;
  problem.blocks /= form.halo.taps;
  problem.halo_taps = form.halo.taps;
  problem.halo_rows = form.reach();
  return problem;
}

std::string_view feed_of(const GemmTiling& tiling) {
  if (!tiling.has_halo()) return "blocks";
  return tiling.resident_weights ? "halo" : "halo_and_weight_ring";
}

std::string kernel_source(const Gemm& gemm, const GemmTiling& tiling) {
  const std::size_t axes = gemm.product.factors[0].axes.size();
  const TileShape& shape = tiling.shape;
  return fmt::format(R"(#include "kernels/hopper/gemm.cuh"
{}
extern "C" __global__ void __launch_bounds__({}, {})
kernel(const __grid_constant__ hopper::GemmArguments arguments, const __grid_constant__ Fused fused) {{
  hopper::gemm<hopper::GemmConfig<{}, {}, {}, {}, {}, {}, {}, {}, {}, hopper::Feed::{}, {}, {}>>(arguments, fused);
}}
)",
                     gemm.fused.text, tiling.threads, tiling.blocks_per_multiprocessor,
                     storage_name(gemm.product.type), axes, shape.slabs, shape.columns, shape.groups,
                     shape.teams, shape.split, shape.sharers, tiling.registers, feed_of(tiling),
                     gemm.problem.steps, tiling.segmented);
}

hopper::GemmArguments kernel_arguments(const Gemm& gemm, const GemmTiling& tiling, const Bindings& bindings) {
  hopper::GemmArguments arguments{
      .weights = static_cast<const char*>(bindings.constants.back()),
      .weight_block_bytes = static_cast<unsigned>(padded_columns(gemm.product.columns) * hopper::kBlockBytes),
      .rows = static_cast<unsigned>(gemm.product.rows),
      .live_rows = gemm.live_rows ? gemm.live_rows->in(bindings) : nullptr,
      .row_tiles = static_cast<unsigned>(tiling.row_tiles),
      .column_tiles = static_cast<unsigned>(tiling.column_tiles),
      .blocks = static_cast<int>(gemm.problem.blocks),
      .stages = tiling.stages,
      .resident_weights = tiling.resident_weights,
      .backwards = bindings.position % 2 == 1 && !gemm.live_rows,
      .workers = static_cast<unsigned>(tiling.workers),
  };
  if (tiling.has_halo()) {
    arguments.blocks /= gemm.halo->halo.taps;
    arguments.halo = gemm.halo->halo;
    arguments.halo.stage_rows = tiling.stage_rows;
    arguments.halo.weight_stages = tiling.weight_stages;
  }
  for (std::size_t i = 0; i < gemm.inputs.size(); ++i) {
    const Factor& factor = tiling.has_halo() ? gemm.halo->padded : gemm.product.factors[i];
    arguments.sources[i] = make_source(factor, gemm.inputs[i].in(bindings), tiling.stage_rows);
  }
  return arguments;
}

Tactic make_tactic(const std::shared_ptr<const Gemm>& gemm, const GemmTiling& tiling) {
  Tactic tactic{.provider = "netrun",
                .name = tiling.name(),
                .estimated_us = tiling.estimated_us,
                .constants = gemm->fused.constants,
                .sources = {kernel_source(*gemm, tiling)}};
  tactic.constants.push_back(weight_packing(gemm->product));
  tactic.bind = [gemm, tiling](const Bindings& bindings, Stream& stream) {
    const LaunchShape shape{.grid = {static_cast<unsigned>(tiling.grid), 1, 1},
                            .threads = static_cast<unsigned>(tiling.threads),
                            .cluster = static_cast<unsigned>(tiling.shape.cluster()),
                            .shared_bytes = tiling.shared_bytes};
    return bind_kernel(
        stream, kernel_source(*gemm, tiling), shape,
        Arguments().add(kernel_arguments(*gemm, tiling, bindings)).add(gemm->fused.bind(bindings)));
  };
  return tactic;
}

}  // namespace

std::vector<Tactic> gemm_tactics(const ir::Graph& region, const Product& product, const Target& target) {
  const auto is_loadable = [&](const Factor& factor) { return can_load(region, factor); };
  if (product.prologue || product.pool || !std::ranges::all_of(product.factors, is_loadable)) return {};
  const std::optional<FusedCode> fused = generate_fused(region, product);
  if (!fused) return {};

  const auto gemm = std::make_shared<Gemm>(Gemm{product, *fused, describe_problem(region, product, *fused)});
  for (const Factor& factor : product.factors) gemm->inputs.push_back(input_address(region, factor.input));
  if (product.starts) gemm->live_rows.emplace(region, *product.starts);
  std::vector<GemmProblem> forms{gemm->problem};
  gemm->halo = halo_form(product);
  if (gemm->halo && is_loadable(gemm->halo->padded)) forms.push_back(with_halo(gemm->problem, *gemm->halo));
  std::vector<Tactic> tactics;
  for (const GemmTiling& tiling : gemm_tilings(forms, target)) tactics.push_back(make_tactic(gemm, tiling));
  return tactics;
}

}  // namespace netrun::backend::cuda
