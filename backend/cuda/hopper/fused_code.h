#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/address.h"
#include "backend/cuda/codegen/sizes.h"
#include "backend/cuda/hopper/product.h"
#include "backend/tactic.h"
#include "kernels/hopper/arguments.cuh"

namespace netrun::backend::cuda {

/// The `Fused` struct that `kernels/hopper/fragment.cuh` describes, generated for one product.
struct FusedCode {
  std::string text;
  /// They come first among the tactic's constants.
  std::vector<Packing> constants;
  std::vector<Address> tensors;
  SizeTable sizes;
  unsigned runs = 0;
  /// What a thread holds during the product: once, and for each run that it finishes.
  int column_registers = 0;
  int element_registers = 0;
  /// For the cost model: the bytes that it moves and the operations that it does for each element.
  double element_bytes = 0;
  double element_operations = 0;

  /// The struct's bytes. Other code has `earlier` constants before these.
  std::vector<std::byte> bind(const Bindings& bindings, std::size_t earlier = 0) const;
};

/// With `pixel_channels`, adds `load_pixel` for pixels of that many channels; otherwise a prologue
/// becomes `load_source`, by row and run. Nothing if the formulas reduce,
/// which is no work for a tensor-core kernel, or read too many tensors.
std::optional<FusedCode> generate_fused(const ir::Graph& region, const Product& product,
                                        int pixel_channels = 0);

/// The tail alone, as the struct `name`, for a kernel that has several and takes runs of `run_columns`.
/// It has a `store` only if its result leaves the region. The tail must not reduce.
std::optional<FusedCode> generate_tail(const ir::Graph& region, const Product& product, int run_columns,
                                       std::string_view name);

}  // namespace netrun::backend::cuda
