#pragma once

#include <array>
#include <optional>

#include "backend/cuda/hopper/product.h"
#include "kernels/hopper/arguments.cuh"

// A factor's input as the tensor memory accelerator reads it.

namespace netrun::backend::cuda {

/// Loads one block of channels from `tile_rows` rows of a 16-bit tensor. `extents` start with the channels
/// and the rows, and `pitches`, in bytes, with the rows. Needs the driver.
hopper::TensorMap tiled_map(void* address, std::span<const std::uint64_t> extents,
                            std::span<const std::uint64_t> pitches, int tile_rows);

/// Whether the input lies with channels innermost in aligned rows, and its window is within the hardware's
/// limits.
bool can_load(const ir::Graph& region, const Factor& factor);
/// The latter alone, which is all that changes with the size.
bool is_within_limits(const Factor& factor);
/// The factors at one shape, if all are within those limits.
std::optional<std::vector<Factor>> loadable_at(std::span<const Factor> factors, const ir::Dims& dims);

hopper::WindowAxis to_device(const ir::WindowAxis& axis);
/// As a template argument.
std::string initializer(const hopper::WindowAxis& axis);

/// Loads `tile_rows` rows at a time from the input at `address`. Needs the driver.
hopper::Source make_source(const Factor& factor, void* address, int tile_rows);

/// Loads `box` = {channels, columns, rows} of one image of a 2-D convolution's input, with no swizzle.
/// Needs the driver.
hopper::TensorMap patch_map(const Factor& factor, void* address, const std::array<int, 3>& box);

}  // namespace netrun::backend::cuda
