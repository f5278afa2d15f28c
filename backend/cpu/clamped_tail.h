#pragma once

#include <cmath>
#include <optional>

#include "backend/tail.h"

namespace netrun::backend::cpu {

/// `clip(call + bias + residual, low, high)`: the tail of most convolutions. It takes one pass over the
/// call's result, in place. oneDNN could do it in passing, but its relu and its clip turn NaN into a number.
struct ClampedTail {
  /// Its own activation is none.
  Tail sum;
  float low = -HUGE_VALF;
  float high = HUGE_VALF;
};

/// For a region of a call and a formula. The result's `sum.call` is null.
std::optional<ClampedTail> match_clamped_tail(const ir::Graph& region);

/// Rows of channels, side by side. `residual` lies like `values`, or is null.
struct ClampedRows {
  float* values = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  std::int64_t rows = 0;
  std::int64_t channels = 0;
  float low = 0;
  float high = 0;
};

/// On all cores.
void clamp_rows(const ClampedRows& rows);

}  // namespace netrun::backend::cpu
