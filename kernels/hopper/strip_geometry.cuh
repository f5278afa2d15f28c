// The sizes and arguments of `strip_conv`. Host code includes this too, so it is plain C++.
#pragma once

#include "kernels/hopper/arguments.cuh"

namespace hopper {

/// A step of K is this many taps of a window's row, each with this many channels.
constexpr int kStripTaps = 4;
constexpr int kStripChannels = 4;
constexpr int kStripPoolStride = 2;

struct StripWindow {
  int taps = 1;
  int stride = 1;
  /// The pool's, 2 or 3.
  int pool_taps = 2;
};

struct StripGeometry {
  StripWindow y;
  StripWindow x;
  /// Output channels, rounded up to whole chunks.
  int columns = kChunkColumns;

  /// A warp's 16 positions hold this many windows of the pool.
  constexpr int strip_width() const { return x.pool_taps == 2 ? 8 : 7; }
  constexpr int row_steps() const { return (x.taps + kStripTaps - 1) / kStripTaps; }
  constexpr int depth() const { return y.taps * row_steps() * kStepChannels; }
  constexpr int weight_bytes() const {
    return (depth() + kBlockChannels - 1) / kBlockChannels * columns * kBlockBytes;
  }
};

/// One axis of the input, the convolution's result and the pool's.
struct StripExtents {
  int input = 0;
  int conv = 0;
  int pooled = 0;
  int conv_pad = 0;
  int pool_pad = 0;
};

struct StripArguments {
  const char* weights = nullptr;
  StripExtents y;
  StripExtents x;
  unsigned images = 0;
  /// A warp takes one strip of one band, which is `band_rows` pooled rows high.
  unsigned strips = 0;
  unsigned bands = 0;
  int band_rows = 0;
};

}  // namespace hopper
