// The sizes of `patch_conv`. Host code includes this too, so it is plain C++.
#pragma once

#include "kernels/hopper/arguments.cuh"

namespace hopper {

struct PatchAxis {
  int input = 1;
  WindowAxis conv;
  /// A window of 1 where there is no pool.
  WindowAxis pool;
  /// Final outputs in a tile.
  int tile = 1;

  constexpr int tiles() const { return (pool.output + tile - 1) / tile; }
  constexpr int conv_tile() const { return (tile - 1) * pool.stride + (pool.window - 1) * pool.dilation + 1; }
};

struct PatchGeometry {
  int images = 1;
  /// Stored for each pixel: 4 or 8, such that every window starts on 16 bytes.
  int channels = 4;
  /// Output channels, rounded up to whole chunks.
  int columns = kChunkColumns;
  int groups = 1;
  bool pooled = false;
  PatchAxis y;
  PatchAxis x;

  constexpr int tiles() const { return images * y.tiles() * x.tiles(); }
  constexpr int conv_pixels() const { return y.conv_tile() * x.conv_tile(); }
  constexpr int slabs() const { return (conv_pixels() + kSlabRows - 1) / kSlabRows; }

  /// The wgmmas that cover one row of a window.
  constexpr int row_steps() const { return (x.conv.window * channels + kStepChannels - 1) / kStepChannels; }
  constexpr int depth() const { return y.conv.window * row_steps() * kStepChannels; }

  constexpr int patch_width() const {
    return (x.conv_tile() - 1) * x.conv.stride + row_steps() * kStepChannels / channels;
  }
  constexpr int patch_pixels() const {
    return ((y.conv_tile() - 1) * y.conv.stride + (y.conv.window - 1) * y.conv.dilation + 1) * patch_width();
  }

  constexpr int weight_bytes() const {
    return (depth() + kBlockChannels - 1) / kBlockChannels * columns * kBlockBytes;
  }
  /// A barrier, the weights, the patch, and the results that wait to be pooled.
  constexpr int shared_bytes() const {
    return kBarrierBytes + weight_bytes() +
           2 * (patch_pixels() * channels + (pooled ? conv_pixels() * columns : 0));
  }
};

}  // namespace hopper
