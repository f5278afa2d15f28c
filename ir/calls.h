#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

// The library's calls that tactics recognise. Where a batch, a spatial extent, a pad or a side of a matrix
// follows a dimension, the number here is its typical value.
// Operands and result have one type, and none has a bias: that is a formula after the call.

namespace netrun::ir {

/// One spatial axis of a sliding window. Output o, tap t reads input o * stride + t * dilation - pre_pad.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t window = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pre_pad = 0;

  /// How far the last window reaches past the input; negative if it stops short.
  std::int64_t overhang() const {
    return (output - 1) * stride + (window - 1) * dilation + 1 - pre_pad - input;
  }
  bool operator==(const WindowAxis&) const = default;
};

/// Those numbers of a window's axes that may follow dimensions.
struct WindowExtents {
  Shape inputs;
  Shape outputs;
  Shape pre_pads;

  /// Sets those numbers in `axes`.
  void resize(std::span<WindowAxis> axes, const Dims& dims) const;
};

/// "conv": x [batch, in_channels, spatial...] and kernel [out_channels, in_channels / groups, window...].
/// Attributes `stride`, `dilation`, `pre_pad` and `post_pad` have an entry for each spatial axis, with the
/// padding mode already resolved; `groups` is an extent.
struct Conv {
  ValueId input = -1;
  ValueId kernel = -1;
  ValueId output = -1;
  std::int64_t batch = 1;
  std::int64_t in_channels = 1;
  std::int64_t out_channels = 1;
  std::int64_t groups = 1;
  std::vector<WindowAxis> axes;
  WindowExtents extents;
};

/// "max_pool": x [batch, channels, spatial...], with `window` and the four lists of "conv".
struct MaxPool {
  ValueId input = -1;
  ValueId output = -1;
  std::vector<WindowAxis> axes;
  WindowExtents extents;
};

/// "matmul": a [..., m, k] and b [..., k, n], or b [..., n, k] if the attribute `transpose_b` is true.
/// Both have rank 2 at least, and the leading axes broadcast.
struct Matmul {
  ValueId a = -1;
  ValueId b = -1;
  ValueId output = -1;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  bool transpose_b = false;
};

/// An entry of an added mask that is this or less takes the score's place. Adding would give the same for any
/// real score, but not for a NaN or an infinity.
inline constexpr double replacing_entry = -1e25;

/// "attention": q [batch, heads, queries, size], k [batch, heads, keys, size], v [batch, heads, keys, any],
/// and perhaps a mask of another type that broadcasts to [batch, heads, queries, keys].
struct Attention {
  ValueId queries = -1;
  ValueId keys = -1;
  ValueId values = -1;
  std::optional<ValueId> mask;
  ValueId output = -1;
  bool causal = false;
  double scale = 1;
};

/// "layer_norm" over the last axis alone.
struct LayerNorm {
  ValueId input = -1;
  std::optional<ValueId> gain;
  std::optional<ValueId> bias;
  ValueId output = -1;
  double epsilon = 0;
};

/// Row statistics cover chunks of this many columns.
inline constexpr std::int64_t statistics_chunk = 32;

/// "row_statistics", which `fold_norms` makes: from x [..., width] to f32[..., chunks, 2], each chunk's sum
/// and the sum of its squared distances from its own mean. Whatever computes x can leave these behind.
struct RowStatistics {
  ValueId input = -1;
  ValueId output = -1;
};

/// "row_moments", which `fold_norms` makes: from row statistics to f32[..., 2], each row's mean and
/// 1 / sqrt(variance + epsilon), or 0 for a row of one value.
struct RowMoments {
  ValueId statistics = -1;
  ValueId output = -1;
  std::int64_t chunks = 0;
  double epsilon = 0;
};

bool is_call_of(const Node& node, std::string_view layer);

std::optional<Attention> as_attention(const Graph& graph, const Node& node);
std::optional<LayerNorm> as_layer_norm(const Graph& graph, const Node& node);
std::optional<RowStatistics> as_row_statistics(const Node& node);
std::optional<RowMoments> as_row_moments(const Graph& graph, const Node& node);
std::optional<Conv> as_conv(const Graph& graph, const Node& node);
std::optional<MaxPool> as_max_pool(const Graph& graph, const Node& node);
std::optional<Matmul> as_matmul(const Graph& graph, const Node& node);

}  // namespace netrun::ir
