#pragma once

#include <optional>

#include "ir/graph.h"

namespace netrun::backend {

/// A region that computes `activation(call + bias + residual)`: what vendor libraries fuse by themselves.
struct Tail {
  enum class Activation : std::uint8_t { none, relu };

  /// Points into the region that was matched.
  const ir::Node* call = nullptr;
  /// One value for each position of the channel axis, as f32[channels].
  std::optional<Tensor> bias;
  /// The position in `Graph::inputs` of a tensor of the output's shape. It may have any float type and any
  /// layout, and the call may read it too.
  std::optional<int> residual;
  Activation activation = Activation::none;
  /// The region's one output. It has the call's shape, but may have another float type and layout.
  ir::ValueId output = -1;
};

/// Matches one "conv" or "matmul" of floats, alone or followed by one formula of that form, whose terms may
/// come in any order. The channel axis is axis 1 of a convolution and the last axis of a matmul.
std::optional<Tail> match_tail(const ir::Graph& region);

}  // namespace netrun::backend
