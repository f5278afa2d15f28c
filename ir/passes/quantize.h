#pragma once

#include <vector>

#include "ir/passes/passes.h"

// The passes that make 8-bit products. Ranges become explicit quantizers first, so both ways in share the
// rest.

namespace netrun::ir {

/// Quantizes and dequantizes the input and the kernel of each product at `positions`, which are among
/// `quantizable_products` and have a range for their input. The products themselves stay in floats.
Graph insert_quantizers(const Graph& graph, const std::vector<int>& positions);

/// Turns each product of a dequantized input and dequantized constants into an 8-bit product and a formula,
/// and lets pools and formulas read codes in place of dequantized values.
Graph lower_quantizers(const Graph& graph);

/// Gathers the scales and shifts around each 8-bit product into one multiply-add for each channel, and drops
/// a quantizer that undoes a dequantizer. `fuse_formulas` comes first.
Graph merge_scales(const Graph& graph);

/// Those of `quantizable_products` whose input has a range.
std::vector<int> products_with_ranges(const Graph& graph);

/// All three passes, for the products that must run in 8 bits and those that `choose` picks. Leaves no
/// permit.
Graph quantize_by_ranges(const Graph& graph, const ChooseProducts& choose);

}  // namespace netrun::ir
