// What the host passes to the Hopper kernels. Host code includes this too, so it is plain C++.
#pragma once

namespace hopper {

/// A block of K is one 128-byte swizzled row. Channels are counted here for 16-bit elements; 8-bit ones
/// come twice as many, and 32-bit ones half.
constexpr int kBlockChannels = 64;
constexpr int kBlockBytes = 128;
/// One wgmma covers a slab of rows and a step of K.
constexpr int kSlabRows = 64;
constexpr int kStepChannels = 16;
constexpr int kBlockSteps = kBlockChannels / kStepChannels;
/// Four warps, a warpgroup, issue it together.
constexpr int kWarpThreads = 32;
constexpr int kGroupWarps = 4;
constexpr int kGroupThreads = kGroupWarps * kWarpThreads;
/// A thread finishes a run of this many neighbouring columns at once, and four runs make a chunk.
constexpr int kRunColumns = 8;
constexpr int kChunkColumns = 32;

/// wgmma keeps only some 14 bits of a sum of fp8 products, so a longer K is added up in segments this long.
constexpr int kSegmentBlocks = 8;

/// What the loading warpgroup keeps when it hands its registers over.
constexpr int kLoaderRegisters = 32;

constexpr int kMaxStages = 24;
constexpr int kMaxHaloTaps = 64;
constexpr int kMaxSources = 2;
constexpr int kMaxSpatialAxes = 3;
constexpr int kMaxTensors = 16;
/// Barriers lie at the start of shared memory; the tiles after them need this alignment.
constexpr int kBarrierBytes = 1024;

/// A `CUtensorMap`, whose header NVRTC cannot compile.
struct alignas(128) TensorMap {
  unsigned long long opaque[16];
};

struct WindowAxis {
  int output = 1;
  int window = 1;
  int stride = 1;
  int dilation = 1;
  int pre_pad = 0;
};

/// A tensor that supplies some of the blocks of K: for each tap of the window, each block of channels.
struct Source {
  TensorMap map;
  /// Innermost first. Unused for a plain matrix.
  WindowAxis axes[kMaxSpatialAxes];
  int channels = 0;
  int blocks = 0;
  bool windowed = false;
};

/// Lets all taps of a stride-1 convolution read one copy of the input. Rows then number the positions of the
/// padded image, so that a tap is a fixed distance in rows, and a stage holds a tile's rows and those that
/// its last window reaches. Rows that lie in the padding are computed and dropped. In a wide image
/// that would be mostly halo, so there only the inner axes share; each tap of the outer ones is more blocks.
struct Halo {
  int taps = 1;
  /// How many blocks the channels fill.
  int channel_blocks = 1;
  unsigned stage_rows = 0;
  /// Weights have their own ring of stages, since each tap needs a block of them.
  int weight_stages = 0;
  /// The convolution's own extents, innermost first. The source has the padded ones.
  unsigned outputs[kMaxSpatialAxes] = {};
  unsigned tap_rows[kMaxHaloTaps] = {};
};

/// A grouped convolution's columns are cut into bands, each of which reads only the channels that its groups
/// span. Its weights are zero outside a column's own group. A tile lies within one band.
struct Bands {
  unsigned columns = 0;
  unsigned group_columns = 0;
  unsigned group_channels = 0;
  /// A load starts at a multiple of this many channels.
  unsigned alignment = 1;

  /// Of the band that holds `column`.
  constexpr unsigned first_channel(unsigned column) const {
    return column / columns * columns / group_columns * group_channels & ~(alignment - 1);
  }
};

/// Two blocks of a cluster can load one operand together: the weights of tiles that lie one above the other,
/// or the input of tiles that lie side by side.
enum class Sharing { none, weights, input };

struct GemmArguments {
  /// Their products add up, so a second one is simply more K.
  Source sources[kMaxSources];
  /// [block of K][column][128 swizzled bytes], with `weight_block_bytes` between blocks.
  const char* weights = nullptr;
  unsigned weight_block_bytes = 0;
  unsigned rows = 0;
  /// If it is not null, only this many of the rows matter. The tiles then go forwards.
  const int* live_rows = nullptr;
  /// Blocks that share an operand count as one, with a larger tile.
  unsigned row_tiles = 0;
  unsigned column_tiles = 0;
  int blocks = 0;
  int stages = 0;
  /// A thread block keeps one column tile, and loads all its weights once.
  bool resident_weights = false;
  /// Start from the last rows, which the step before has just left in L2.
  bool backwards = false;
  /// Thread blocks, or clusters, that share out the tiles. Any more only hold their multiprocessor's place.
  unsigned workers = 0;
  Halo halo;
  Bands bands;
};

/// The state of the generated code around a product.
struct FusedArguments {
  void* tensors[kMaxTensors] = {};
  int* fault_flag = nullptr;
  int fault_code = 0;
  /// The result's columns, in units of the generated code's lanes.
  unsigned runs = 0;
};

}  // namespace hopper
