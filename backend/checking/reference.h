#pragma once

#include <span>
#include <vector>

#include "backend/checking/compare.h"

// The reference is the evaluator, with narrow floats held in f32. These functions take a graph whose extents
// are constant and tensors for its inputs, and give an entry for each output.

namespace netrun::backend {

/// A result, and how far from it a right implementation may be.
struct Reference {
  Tensor tensor;
  Tolerance tolerance;
};

std::vector<Tensor> evaluate_widened(const ir::Graph& graph, std::span<const Tensor> inputs);

/// What the types of a step allow for an output of which `elements` are compared, whatever its inputs.
Tolerance step_tolerance(const ir::Graph& region, std::size_t output, std::int64_t elements);

/// Allows for the few roundings of one step.
std::vector<Reference> step_reference(const ir::Graph& region, std::span<const Tensor> inputs);

/// A deep network magnifies its roundings by a factor that no constant can foresee, so this measures it, by
/// evaluating the network again with them.
std::vector<Reference> network_reference(const ir::Graph& network, std::span<const Tensor> inputs);

}  // namespace netrun::backend
