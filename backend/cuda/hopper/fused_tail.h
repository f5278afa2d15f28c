#pragma once

#include <string>

#include "backend/cuda/hopper/fused_access.h"

namespace netrun::backend::cuda {

/// The members of a `Fused` struct that load for the tail, and compute it. Adds their costs to `code`.
std::string write_tail(const ir::Graph& region, const Product& product, TensorTable& tensors, int lanes,
                       FusedCode& code);

/// What `op` adds to `FusedCode::element_operations`.
double operations_of(ir::Op op);

}  // namespace netrun::backend::cuda
