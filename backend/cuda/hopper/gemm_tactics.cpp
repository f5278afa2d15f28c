#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/family.h"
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

/// With a halo of no more rows than this, sharing along fewer axes cannot be better.
constexpr int short_reach = 128;

GemmProblem with_halo(GemmProblem problem, const HaloForm& form) {
  problem.rows = form.rows;
  problem.blocks /= form.halo.taps;
  problem.halo_taps = form.halo.taps;
  problem.halo_rows = form.reach();
  return problem;
}

struct SizedGemm {
  std::vector<Factor> factors;
  GemmProblem problem;
  std::vector<HaloForm> halos;

  const HaloForm* halo_for(const GemmTiling& tiling) const {
    const auto has_these_taps = [&](const HaloForm& form) { return form.halo.taps == tiling.halo_taps; };
    const auto found = std::ranges::find_if(halos, has_these_taps);
    return found == halos.end() ? nullptr : &*found;
  }
};

/// A family, as in family.h.
struct Gemm {
  Product product;
  FusedCode fused;
  Target target;
  bool is_general = false;
  std::vector<Packing> constants;
  std::vector<Address> inputs;
  std::optional<LiveRowCount> live_rows;

  std::optional<SizedGemm> at(const ir::Dims& dims) const {
    std::optional<std::vector<Factor>> factors = loadable_at(product.factors, dims);
    if (!factors) return std::nullopt;
    SizedGemm sized{.problem = describe_problem(product, *factors, fused), .halos = halo_forms(*factors)};
    sized.factors = *std::move(factors);
    return sized;
  }

  std::vector<GemmTiling> tilings(const SizedGemm& sized) const {
    std::vector<GemmProblem> forms{sized.problem};
    for (const HaloForm& form : sized.halos) {
      forms.push_back(with_halo(sized.problem, form));
      if (form.reach() <= short_reach) break;
    }
    std::vector<GemmTiling> found = gemm_tilings(forms, target);
    // The best for a large size may all need many tiles.
    for (TileShape plain{.columns = 128}; is_general && plain.columns > 0;
         plain.columns -= hopper::kChunkColumns)
      std::ranges::copy(tilings_of_shape(sized.problem, plain, target), std::back_inserter(found));
    return found;
  }

  std::optional<GemmTiling> refit(const GemmTiling& tiling, const SizedGemm& sized) const {
    if (!tiling.has_halo()) return refit_tiling(tiling, sized.problem, target);
    const HaloForm* form = sized.halo_for(tiling);
    return form ? refit_tiling(tiling, with_halo(sized.problem, *form), target) : std::nullopt;
  }

  /// If it takes one row and any number, it takes all between.
  bool fits_all(const GemmTiling& tiling) const {
    if (tiling.has_halo() || tiling.resident_weights || tiling.shape.teams * tiling.own_places > 1)
      return false;
    GemmProblem problem = describe_problem(product, product.factors, fused);
    return std::ranges::all_of(std::array{std::int64_t{1}, most_rows}, [&](std::int64_t rows) {
      problem.rows = rows;
      return refit_tiling(tiling, problem, target).has_value();
    });
  }

  std::string source(const GemmTiling& tiling) const {
    return fmt::format(R"(#include "kernels/hopper/gemm.cuh"
{}
extern "C" __global__ void __launch_bounds__({}, {})
kernel(const __grid_constant__ hopper::GemmArguments arguments, const __grid_constant__ Fused fused) {{
  hopper::gemm<{}>(arguments, fused);
}}
)",
                       fused.text, tiling.threads, tiling.blocks_per_multiprocessor,
                       gemm_config(product, describe_problem(product, product.factors, fused), tiling));
  }

  Launch bind(const SizedGemm& sized, const GemmTiling& tiling, const std::string& code,
              const Bindings& bindings, Stream& stream) const {
    hopper::GemmArguments arguments = gemm_arguments(sized.problem, tiling, bindings);
    arguments.bands = product.factors[0].weights.bands.value_or(hopper::Bands{});
    if (live_rows) {
      arguments.live_rows = live_rows->in(bindings);
      arguments.backwards = false;
    }
    const HaloForm* form = sized.halo_for(tiling);
    if (form) {
      arguments.blocks /= form->halo.taps;
      arguments.halo = form->halo;
      arguments.halo.stage_rows = tiling.stage_rows;
      arguments.halo.weight_stages = tiling.weight_stages;
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Factor& factor = form ? form->padded : sized.factors[i];
      arguments.sources[i] = make_source(factor, inputs[i].in(bindings), tiling.box_rows());
    }
    return bind_kernel(stream, code, launch_shape(tiling),
                       Arguments().add(arguments).add(fused.bind(bindings)));
  }
};

}  // namespace

std::vector<Tactic> gemm_tactics(const ir::Graph& region, const Product& product, const Target& target) {
  const auto is_loadable = [&](const Factor& factor) { return can_load(region, factor); };
  if (product.prologue || product.pool || !std::ranges::all_of(product.factors, is_loadable)) return {};
  const std::optional<FusedCode> fused = generate_fused(region, product);
  if (!fused) return {};

  Gemm gemm{product, *fused, target, !region.dimensions.empty(), fused->constants};
  gemm.constants.push_back(weight_packing(product));
  for (const Factor& factor : product.factors) gemm.inputs.push_back(input_address(region, factor.input));
  if (product.starts) gemm.live_rows.emplace(region, *product.starts);
  return offer_family(region, is_exact(product) ? "fma" : "wgmma", std::move(gemm));
}

}  // namespace netrun::backend::cuda
