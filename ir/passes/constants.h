#pragma once

#include <map>
#include <set>
#include <vector>

#include "ir/graph.h"

namespace netrun::ir {

/// A value that depends on no input, and the type to store it in.
struct WantedConstant {
  ValueId value = -1;
  Type type = Type::f32;
};

/// Computes them in f32 at least, rounding once, and with as few intermediate tensors as fusion allows.
/// One that only renames or reshapes a `Constant` shares its elements.
std::vector<Tensor> evaluate_constants(const Graph& graph, const std::vector<WantedConstant>& wanted);

/// The keys of the kernels that are not finite, or that their type would spoil by overflow or underflow.
std::set<int> spoilt_kernels(Graph graph, const std::map<int, ValueId>& kernels);

/// The keys of the small 16-bit kernels that hold only round numbers, as a filter that somebody designed
/// does. Rounding one again would break what it was designed for, such as a sum of 0.
std::set<int> exact_kernels(const Graph& graph, const std::map<int, ValueId>& kernels);

/// The keys of the factors that are not finite throughout. Spread over the terms of a sum, such a factor
/// would give NaN in place of an infinity. Each is an open expression on constants, and follows no dimension.
std::set<int> unbounded_factors(Graph graph, const std::multimap<int, Expr>& factors);

}  // namespace netrun::ir
