#pragma once

#include <optional>

#include "backend/cuda/hopper/product.h"
#include "kernels/hopper/arguments.cuh"

// A factor's input as the tensor memory accelerator reads it.

namespace netrun::backend::cuda {

/// Whether the input lies with channels innermost in aligned rows, and its window is within the hardware's
/// limits.
bool can_load(const ir::Graph& region, const Factor& factor);

hopper::WindowAxis to_device(const ir::WindowAxis& axis);

/// Loads `tile_rows` rows at a time from the input at `address`. Needs the driver.
hopper::Source make_source(const Factor& factor, void* address, int tile_rows);

}  // namespace netrun::backend::cuda
