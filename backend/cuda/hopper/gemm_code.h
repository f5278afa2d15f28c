#pragma once

#include <string>

#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/gemm_tiling.h"
#include "backend/cuda/launch.h"

// What every tactic that runs `kernels/hopper/gemm.cuh` needs, whatever its epilogue.

namespace netrun::backend::cuda {

/// `factors` are the product's, at the size in hand.
GemmProblem describe_problem(const Product& product, std::span<const Factor> factors, const FusedCode& fused);

/// The `hopper::GemmConfig` of a tiling.
std::string gemm_config(const Product& product, const GemmProblem& problem, const GemmTiling& tiling);

/// All but the sources and the halo. The weights are the last constant.
hopper::GemmArguments gemm_arguments(const GemmProblem& problem, const GemmTiling& tiling,
                                     const Bindings& bindings);

LaunchShape launch_shape(const GemmTiling& tiling);

}  // namespace netrun::backend::cuda
