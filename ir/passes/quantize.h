#pragma once

#include <optional>

#include "ir/passes/passes.h"

// The passes that make 8-bit products. Ranges become explicit quantizers first, so both ways in share the
// rest.

namespace netrun::ir {

/// Whether the graph is quantized explicitly: some product multiplies two dequantized tensors.
bool has_dequantized_product(const Graph& graph);

/// Turns each product of a dequantized input and dequantized constants into an 8-bit product and a formula,
/// and lets pools and formulas read codes in place of dequantized values.
Graph lower_quantizers(const Graph& graph);

/// Gathers the scales and shifts around each 8-bit product into one multiply-add for each channel, and drops
/// a quantizer that undoes a dequantizer. `fuse_formulas` comes first.
Graph merge_scales(const Graph& graph);

/// Quantizes and dequantizes the operands of the products that must run in 8 bits, and of those that `choose`
/// picks, if their input has a range. Then it runs the two passes above. It leaves no permit.
Graph quantize_by_ranges(const Graph& graph, const ChooseProducts& choose);

/// Rounds the operands of every product that could run in 8 bits, in branches and loops too, but still
/// multiplies in floats. Nothing if there is none.
std::optional<Graph> simulate_eight_bits(const Graph& graph);

}  // namespace netrun::ir
