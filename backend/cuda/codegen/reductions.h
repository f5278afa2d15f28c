#pragma once

#include <vector>

#include "backend/cuda/codegen/problem.h"

// Reshapes the reductions of a formula to suit a schedule.

namespace netrun::backend::cuda {

/// Whether it combines the elements of one read, with no weights.
bool is_pool(const ir::Expr& expr);

/// Writes out the innermost indices of small reductions, as far as the code for `lanes` lanes stays short.
/// The emitter then sees all their loads at once, and shares those that overlapping windows have in common.
ir::Expr unroll_windows(const ir::Expr& body, int lanes);

/// The outermost reductions that a team of threads can share: those of one size for all outputs that may be
/// computed whether or not their value is used.
std::vector<ir::Expr> shareable_reductions(const ir::Expr& body);

/// How many terms a shareable reduction typically has; at least 1.
std::int64_t term_count(const ir::Expr& reduction);

/// Its indices, from the one that takes the longest steps through memory to the one that takes the shortest.
std::vector<ir::Symbol> indices_in_memory_order(const Problem& problem, const ir::Expr& reduction);

/// How many terms in that order lie side by side in the largest input.
ir::Extent contiguous_terms(const Problem& problem, const ir::Expr& reduction);

/// A window along one axis of the output: a read takes `cell`, which is `stride` times that axis's index,
/// plus `dilation` times `tap`, plus a constant, from an axis of `cells`.
struct Slide {
  int axis = 0;
  ir::Symbol tap;
  ir::Extent cell;
  ir::Extent cells;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;

  /// Whether neighbouring windows have cells in common.
  bool overlaps() const { return stride % dilation == 0 && stride / dilation < tap.extent().typical(); }
};

std::vector<Slide> slides_of(const Problem& problem, const ir::Expr& reduction);

/// Term number `position` in the order of `indices`; past the last, a value that has no effect.
ir::Expr term_at(const ir::Expr& reduction, const std::vector<ir::Symbol>& indices,
                 const ir::Extent& position);

/// One member's part of a reduction: term number `first` in the order of `indices`, and every `step`-th
/// after.
ir::Expr strided_part(const ir::Expr& reduction, const std::vector<ir::Symbol>& indices,
                      const ir::Extent& first, std::int64_t step);

}  // namespace netrun::backend::cuda
