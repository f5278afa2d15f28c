#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/target.h"

// The ways to spread an attention over its two kernels, and what each should cost.

namespace netrun::backend::cuda {

struct AttentionProblem {
  /// Of all items of the batch.
  std::int64_t heads = 0;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t size = 0;
  std::int64_t value_size = 0;
  bool causal = false;
  bool masked = false;
  /// Every score needs a load of its own from the mask.
  bool dense_mask = false;
  bool packed = false;
  bool has_tail = false;
  /// The kernel takes their number as an argument.
  bool has_ranged_keys = false;
};

struct AttentionTiling {
  /// On `short_attention.cuh`, with so many tiles of rows; or 0, on `attention.cuh`.
  int row_tiles = 0;
  int warps = 0;
  int blocks_per_multiprocessor = 1;

  // For `attention.cuh` alone.
  int groups = 1;
  int tile_keys = 0;
  bool has_one_tile = false;
  /// The thread blocks that it runs on each multiprocessor.
  int share = 1;
  /// For `setmaxnreg`, or 0.
  int registers = 0;
  std::int64_t stages = 0;
  std::int64_t query_stages = 0;
  std::int64_t items = 0;

  /// Thread blocks.
  std::int64_t workers = 0;
  std::int64_t shared_bytes = 0;
  double estimated_us = 0;

  bool is_short() const { return row_tiles > 0; }
  int rows() const;
  std::string name() const;
};

/// The promising ones, best first.
std::vector<AttentionTiling> attention_tilings(const AttentionProblem& problem, const Target& target);

/// The same compiled kernel for other extents, if it holds their keys and has the stages to keep busy.
std::optional<AttentionTiling> refit_tiling(AttentionTiling tiling, const AttentionProblem& problem,
                                            const Target& target);

}  // namespace netrun::backend::cuda
