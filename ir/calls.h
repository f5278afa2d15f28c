#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

// The library's calls that tactics recognise, read from a graph whose extents are constant.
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
};

/// "max_pool": x [batch, channels, spatial...], with `window` and the four lists of "conv".
struct MaxPool {
  ValueId input = -1;
  ValueId output = -1;
  std::vector<WindowAxis> axes;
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

std::optional<Conv> as_conv(const Graph& graph, const Node& node);
std::optional<MaxPool> as_max_pool(const Graph& graph, const Node& node);
std::optional<Matmul> as_matmul(const Graph& graph, const Node& node);

}  // namespace netrun::ir
