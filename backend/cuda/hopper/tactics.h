#pragma once

#include <vector>

#include "backend/cuda/hopper/product.h"
#include "backend/cuda/target.h"
#include "backend/tactic.h"

namespace netrun::backend::cuda {

/// On `kernels/hopper/gemm_pair.cuh`.
std::vector<Tactic> pair_tactics(const ir::Graph& region, const Target& target);
/// On `kernels/hopper/projected_attention.cuh`.
std::vector<Tactic> projected_attention_tactics(const ir::Graph& region, const Target& target);
/// On `kernels/hopper/gemm.cuh`.
std::vector<Tactic> gemm_tactics(const ir::Graph& region, const Product& product, const Target& target);
/// On `kernels/hopper/patch_conv.cuh`.
std::vector<Tactic> patch_tactics(const ir::Graph& region, const Product& product, const Target& target);
/// On `kernels/hopper/strip_conv.cuh`.
std::vector<Tactic> strip_tactics(const ir::Graph& region, const Product& product, const Target& target);

}  // namespace netrun::backend::cuda
