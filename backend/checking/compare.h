#pragma once

#include <netrun/tensor.h>

#include <cstdint>
#include <string>

#include "ir/graph.h"

namespace netrun::backend {

/// How far a tensor is from a reference, over the elements at which both are finite.
struct Difference {
  /// The norm of the errors over the norm of the reference.
  double relative_norm = 0;
  /// The largest error of an element, over its reference's magnitude plus the reference's root mean square.
  /// The norm alone would let one wrong row hide among many right ones.
  double largest = 0;
  /// Elements with a NaN or an infinity on one side only, and integers that are not equal.
  std::int64_t mismatches = 0;
  /// Those of the mismatches that are integers one apart.
  std::int64_t near_misses = 0;
  /// The first mismatch, or else the element with the largest error: its row-major position and values.
  std::int64_t position = 0;
  double actual = 0;
  double expected = 0;
};

/// Bounds on the measures of a `Difference`.
struct Tolerance {
  double relative_norm = 0;
  double largest = 0;
  std::int64_t mismatches = 0;
  /// This many near misses do not count as mismatches.
  std::int64_t near_misses = 0;
};

/// The tensors have one shape, and any types.
Difference compare(const Tensor& actual, const Tensor& expected);

bool within(const Difference& difference, const Tolerance& tolerance);

/// How far two right results of one step may differ, if the coarsest rounding in it is to `type`.
Tolerance tolerance_for(Type type);

/// The float type with the fewest digits that `graph` may round a result to, with TF32 counted as f16.
Type coarsest_rounding(const ir::Graph& graph);

/// The most that rounding to a float type changes a normal number by, relative to that number.
double unit_roundoff(Type type);

/// One line, such as `relative error 0.031 (limit 0.002); element 17 is 1.5, not 2.25`.
std::string describe(const Difference& difference, const Tolerance& tolerance);

}  // namespace netrun::backend
