#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/gemm_code.h"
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

GemmProblem with_halo(GemmProblem problem, const HaloForm& form) {
  problem.rows = form.rows;
  problem.blocks /= form.halo.taps;
  problem.halo_taps = form.halo.taps;
  problem.halo_rows = form.reach();
  return problem;
}

std::string kernel_source(const Gemm& gemm, const GemmTiling& tiling) {
  return fmt::format(R"(#include "kernels/hopper/gemm.cuh"
{}
extern "C" __global__ void __launch_bounds__({}, {})
kernel(const __grid_constant__ hopper::GemmArguments arguments, const __grid_constant__ Fused fused) {{
  hopper::gemm<{}>(arguments, fused);
}}
)",
                     gemm.fused.text, tiling.threads, tiling.blocks_per_multiprocessor,
                     gemm_config(gemm.product, gemm.problem, tiling));
}

hopper::GemmArguments kernel_arguments(const Gemm& gemm, const GemmTiling& tiling, const Bindings& bindings) {
  hopper::GemmArguments arguments = gemm_arguments(gemm.problem, tiling, bindings);
  if (gemm.live_rows) {
    arguments.live_rows = gemm.live_rows->in(bindings);
    arguments.backwards = false;
  }
  if (tiling.has_halo()) {
    arguments.blocks /= gemm.halo->halo.taps;
    arguments.halo = gemm.halo->halo;
    arguments.halo.stage_rows = tiling.stage_rows;
    arguments.halo.weight_stages = tiling.weight_stages;
  }
  for (std::size_t i = 0; i < gemm.inputs.size(); ++i) {
    const Factor& factor = tiling.has_halo() ? gemm.halo->padded : gemm.product.factors[i];
    arguments.sources[i] = make_source(factor, gemm.inputs[i].in(bindings), tiling.box_rows());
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
    return bind_kernel(
        stream, kernel_source(*gemm, tiling), launch_shape(tiling),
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
