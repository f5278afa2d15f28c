#pragma once

#include <optional>
#include <vector>

#include "ir/analysis.h"
#include "ir/graph.h"

namespace netrun::backend::cuda {

/// What a formula's operand is bound to: the region's input at `port`, a constant, or the result of an
/// earlier `stage`.
struct Source {
  ir::Value value;
  int port = -1;
  std::optional<Tensor> constant;
  int stage = -1;
};

/// A region as the one formula that a generated kernel computes.
struct Problem {
  ir::Formula formula;
  /// Pair up with the operands of reads.
  std::vector<Source> sources;
  ir::Value output;
};

/// Nothing if the region does not inline and fuse into one formula.
std::optional<Problem> as_problem(const ir::Graph& region);

/// `problem` over other dimensions.
Problem substitute(const Problem& problem, ir::Substitution dimensions);

/// One level of a tensor's storage. A step along it moves `scale` positions along the logical `axis`.
struct StoredAxis {
  int axis = 0;
  /// Padding included.
  ir::Extent extent = 1;
  std::int64_t scale = 1;
};

/// From the innermost outwards, without those of extent 1.
std::vector<StoredAxis> stored_axes(const ir::Value& value);

/// In bytes, padding included, at the typical size.
std::int64_t stored_bytes(const ir::Value& value);

/// How many elements a read moves in memory when `index` goes from 0 to `distance` and all else stays at 0,
/// at the typical size.
std::int64_t step_of(const Problem& problem, const ir::Expr& read, const ir::Symbol& index,
                     std::int64_t distance = 1);

/// The read in `expr` of the largest input, or null. Constants do not count: their layout is ours to choose.
ir::Expr largest_read(const Problem& problem, const ir::Expr& expr);

}  // namespace netrun::backend::cuda
