// The shapes of the kernels on `mma.cuh`. Host code includes this too, so it is plain C++.
#pragma once

#include "kernels/hopper/arguments.cuh"

namespace hopper {

/// A warp multiplies square tiles of this side, and one tile of weights takes this many bytes.
constexpr int kTileSide = 16;
constexpr int kTileBytes = 512;
/// A thread finishes this many neighbouring columns of a tile's row.
constexpr int kTileRun = 4;
/// Added to a row of whole tiles, so that `ldmatrix` finds each of eight rows in other banks.
constexpr int kRowSkew = 8;
/// Where the copy engine may write; the barriers take the first such piece of shared memory.
constexpr int kCopyAlignment = 128;

constexpr int pieces(int count, int size) { return (count + size - 1) / size; }
constexpr int round_up(int count, int size) { return pieces(count, size) * size; }

/// How warps share a product, and how many tiles each holds at once.
struct WarpGrid {
  int row_warps = 1;
  int column_warps = 1;
  int row_tiles = 1;
  int column_tiles = 1;

  constexpr int warps() const { return row_warps * column_warps; }
  constexpr int warp_rows() const { return row_tiles * kTileSide; }
  constexpr int rows() const { return row_warps * warp_rows(); }
};

struct DepthwiseAxis {
  int input = 1;
  WindowAxis conv;
  /// A thread computes a strip of outputs, and a tile is several strips.
  int strip = 1;
  int strips = 1;
  /// The kernel takes its extents and its pad as arguments, so it cannot count on a lone tile.
  bool is_ranged = false;

  constexpr int tile() const { return strip * strips; }
  constexpr int tiles() const { return pieces(conv.output, tile()); }
  constexpr int reach(int outputs) const {
    return (outputs - 1) * conv.stride + (conv.window - 1) * conv.dilation + 1;
  }
  constexpr int patch() const { return reach(tile()); }
  constexpr bool is_lone() const { return !is_ranged && tiles() == 1; }
  /// The part of the patch that is expanded. A lone tile's padding is known in advance, and left out.
  constexpr int first_expanded() const { return is_lone() ? conv.pre_pad : 0; }
  constexpr int expanded() const {
    return is_lone() && input < patch() - conv.pre_pad ? input : patch() - first_expanded();
  }
};

struct DepthwiseGeometry {
  /// The channels before the expansion, in the middle, and after the projection; 0 for a missing stage.
  int inputs = 0;
  int channels = 0;
  int outputs = 0;
  /// Whether the depthwise result goes to memory, and whether its sum over each image is wanted.
  bool stores = false;
  bool pools = false;
  DepthwiseAxis y;
  DepthwiseAxis x;
  /// A thread block takes a range of chunks of channels, in every `parts`th tile of one image.
  int chunk = kTileSide;
  int range = 1;
  int parts = 1;
  /// The chunks whose weights are in shared memory: the whole range, or else two.
  int stages = 1;
  WarpGrid expand;
  WarpGrid project;

  constexpr int chunks() const { return pieces(channels, chunk); }
  constexpr int ranges() const { return pieces(chunks(), range); }
  constexpr int tiles() const { return y.tiles() * x.tiles(); }
  constexpr int taps() const { return y.conv.window * x.conv.window; }
  constexpr int strips() const { return y.strips * x.strips; }
  /// Each of these threads has one strip of one pair of channels.
  constexpr int workers() const { return strips() * chunk / 2; }
  constexpr int warps() const { return pieces(workers(), kWarpThreads); }
  constexpr int expanded_pixels() const { return y.expanded() * x.expanded(); }
  constexpr int expanded_rows() const {
    return inputs > 0 ? round_up(expanded_pixels(), expand.warp_rows()) : 0;
  }

  /// The ranges of a projected tile are a cluster, and so are the parts of a pooled image.
  constexpr int cluster() const { return outputs > 0 ? ranges() : pools ? parts : 1; }
  /// Ranges deal out the projection's sums in shares, each the half of a tile that has a run for each lane.
  constexpr int shares() const {
    return pieces(y.tile() * x.tile(), kTileSide / 2) * pieces(outputs, kTileSide);
  }
  constexpr int own_shares() const { return pieces(shares(), ranges()); }

  // The elements from one pixel to the next in each buffer.
  constexpr int input_pitch() const { return round_up(inputs, kTileSide) + kRowSkew; }
  /// Four pixels' pieces of a tile then cover all banks.
  constexpr int wide_pitch() const { return inputs > 0 ? chunk | kTileSide : chunk; }
  constexpr int filtered_pitch() const { return chunk + kRowSkew; }

  // One chunk's weights.
  constexpr int expand_bytes() const { return pieces(inputs, kTileSide) * chunk / kTileSide * kTileBytes; }
  constexpr int tap_bytes() const { return (taps() + 2) * chunk * 4; }
  constexpr int project_bytes() const { return pieces(outputs, kTileSide) * chunk / kTileSide * kTileBytes; }
  constexpr int stage_bytes() const { return expand_bytes() + tap_bytes() + project_bytes(); }

  // The buffers in shared memory, in order.
  constexpr int input_offset() const {
    return round_up(kCopyAlignment + stages * stage_bytes(), kCopyAlignment);
  }
  constexpr int places_offset() const { return input_offset() + expanded_rows() * input_pitch() * 2; }
  constexpr int wide_offset() const {
    return round_up(places_offset() + expanded_rows() * 4, kCopyAlignment);
  }
  constexpr int wide_bytes() const {
    return round_up((y.patch() * x.patch() + 1) * wide_pitch() * 2, kCopyAlignment);
  }
  /// Without an expansion the next patch is loaded beside this one.
  constexpr int filtered_offset() const {
    return wide_offset() +
           (inputs == 0 && (range > 1 || y.is_ranged || parts < tiles()) ? 2 : 1) * wide_bytes();
  }
  constexpr int totals_offset() const {
    return filtered_offset() + (outputs > 0 ? project.rows() * filtered_pitch() * 2 : 0);
  }
  constexpr int gathered_offset() const {
    return totals_offset() + (pools ? range * strips() * chunk * 4 : 0);
  }
  constexpr int shared_bytes() const {
    const int each = pools ? range * chunk * 4 : own_shares() * kTileBytes;
    return gathered_offset() + (cluster() > 1 ? cluster() * each : 0);
  }
};

/// In the order of `mma.cuh`, but for the taps, which are f32 [pair of channels][tap][2]. After a pair's taps
/// come its biases for the filter and for the expansion, which the sums start from.
struct DepthwiseWeights {
  const char* expand = nullptr;
  const char* taps = nullptr;
  const char* project = nullptr;
};

/// A thread loads eight neighbouring channels of a row at once, so a quad loads a span of two tiles.
constexpr int kSpanChannels = 32;

struct ThinGeometry {
  int rows = 0;
  int depth = 0;
  int columns = 0;
  /// Of the second product; 0 if there is none.
  int second_columns = 0;
  /// Each warp has all the block's columns.
  WarpGrid grid;
  /// The warps that share the depth of the same rows.
  int depth_warps = 1;
  /// The spans that a warp has in flight.
  int batch = 1;

  constexpr int warps() const { return grid.row_warps * depth_warps; }
  constexpr int spans() const { return pieces(depth, kSpanChannels); }
  constexpr int row_blocks() const { return pieces(rows, grid.rows()); }
  constexpr int block_columns() const { return grid.column_tiles * kTileSide; }
  /// With a second product, each block repeats the whole of the first, and each warp has one tile.
  constexpr int column_blocks() const {
    return second_columns > 0 ? pieces(second_columns, warps() * kTileSide)
                              : pieces(columns, block_columns());
  }
  /// Whether the sums pass through shared memory.
  constexpr bool exchanges() const { return depth_warps > 1 || second_columns > 0; }

  constexpr int weight_bytes() const { return grid.column_tiles * 2 * spans() * kTileBytes; }
  constexpr int second_weight_bytes() const {
    return second_columns > 0 ? warps() * grid.column_tiles * kTileBytes : 0;
  }
  constexpr int hidden_pitch() const { return block_columns() + kRowSkew; }

  constexpr int partials_offset() const { return kCopyAlignment + weight_bytes() + second_weight_bytes(); }
  constexpr int hidden_offset() const {
    return partials_offset() + (exchanges() ? depth_warps * grid.rows() * block_columns() * 4 : 0);
  }
  constexpr int shared_bytes() const {
    return hidden_offset() + (second_columns > 0 ? kTileSide * hidden_pitch() * 2 : 0);
  }
};

}  // namespace hopper
