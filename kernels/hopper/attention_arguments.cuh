// What the host passes to the attention kernels. Host code includes this too, so it is plain C++.
#pragma once

#include "kernels/hopper/arguments.cuh"

namespace hopper {

/// Queries, keys or values, as [batch, heads, tokens, size].
struct HeadSource {
  TensorMap map;
  /// This many neighbouring items of the batch, or heads, read the same memory.
  unsigned batch_repeat = 1;
  unsigned head_repeat = 1;
};

/// A tensor of rows, with the elements between neighbours on its first three axes.
struct HeadRows {
  void* address = nullptr;
  long long batch_stride = 0;
  long long head_stride = 0;
  long long row_stride = 0;
};

/// For those that a kernel's `Config` gives as 0.
struct AttentionExtents {
  int batch = 0;
  int queries = 0;
  int keys = 0;
};

/// A thread of `attention` finishes this many neighbouring columns at once.
constexpr int kAttentionRunColumns = 4;

struct AttentionArguments {
  HeadSource queries;
  HeadSource keys;
  HeadSource values;
  HeadRows mask;
  /// With a tail, only the strides count, and give row-major positions in the tail's result.
  HeadRows output;
  /// Of packed operands, as in ir/packed_rows.h.
  const int* starts = nullptr;
  AttentionExtents extents;
  float scale = 1;
  /// Start from the last items, which the step before has just left in L2.
  bool backwards = false;
};

struct ProjectedAttentionArguments {
  HeadRows mask;
  HeadRows output;
  float scale = 1;
};

/// A warp of `short_attention` takes this many keys, and tiles of this many queries.
constexpr int kShortKeys = 32;
constexpr int kShortRows = 16;

/// As `HeadSource`, for ordinary loads.
struct RepeatedRows {
  HeadRows rows;
  unsigned batch_repeat = 1;
  unsigned head_repeat = 1;
};

struct ShortAttentionArguments {
  RepeatedRows queries;
  RepeatedRows keys;
  RepeatedRows values;
  HeadRows mask;
  HeadRows output;
  AttentionExtents extents;
  float scale = 1;
};

}  // namespace hopper
