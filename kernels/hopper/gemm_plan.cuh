// What the loader and the multipliers of `gemm` agree on: the tiling, the order of work and shared memory.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/fragment.cuh"

namespace hopper {

/// A stage holds a block of K, or with a `Halo` the input for all taps. Weights that are not resident then
/// come through a ring of their own.
enum class Feed { blocks, halo, halo_and_weight_ring };

/// A team of `kGroups` warpgroups, with `kSlabs` slabs each, computes a tile. `kTeams` teams take tiles in
/// turn, so that one multiplies while the others store. `kSplit` blocks of a cluster share a tile's K.
/// `kRegisters`, unless 0, is what each multiplying thread gets once the loader has given up its own.
/// Only the first `kSteps` steps of a block hold channels. `kSegmented` is explained at `kSegmentBlocks`,
/// and `kBanded` at `Bands`.
template <class Element_, int kSpatialAxes_, int kSlabs_, int kColumns_, int kGroups_, int kTeams_,
          int kSplit_, Sharing kSharing_, int kRegisters_, Feed kFeed_, int kSteps_, bool kSegmented_,
          bool kBanded_>
struct GemmConfig {
  using Element = Element_;
  using Sum = typename Operands<Element>::Sum;
  static constexpr int kSpatialAxes = kSpatialAxes_;
  static constexpr int kSlabs = kSlabs_;
  static constexpr int kColumns = kColumns_;
  static constexpr int kGroups = kGroups_;
  static constexpr int kTeams = kTeams_;
  static constexpr int kSplit = kSplit_;
  static constexpr int kWeightSharers = kSharing_ == Sharing::weights ? 2 : 1;
  static constexpr int kInputSharers = kSharing_ == Sharing::input ? 2 : 1;
  static constexpr int kSharers = kWeightSharers * kInputSharers;
  static constexpr int kRegisters = kRegisters_;
  static constexpr bool kHalo = kFeed_ != Feed::blocks;
  static constexpr bool kWeightRing = kFeed_ == Feed::halo_and_weight_ring;
  static constexpr int kSteps = kSteps_;
  static constexpr bool kSegmented = kSegmented_;
  static constexpr bool kBanded = kBanded_;

  /// The epilogue needs the registers of the sums once it has read them.
  static constexpr bool kReusesSums = false;
  static constexpr int kCluster = kSplit * kSharers;
  /// The blocks that must have read a stage before it is filled again.
  static constexpr int kStageReaders = kHalo ? 1 : kSharers;
  static constexpr int kRows = kGroups * kSlabs * kSlabRows;
  /// From one tile's first row to the next one's.
  static constexpr int kRowPitch = kRows;
  static constexpr int kRuns = kColumns / kRunColumns;
  static constexpr int kChunks = kColumns / kChunkColumns;
  static constexpr int kTeamWarps = kGroups * kGroupWarps;
  static constexpr int kInputBytes = kRows * kBlockBytes;
  static constexpr int kWeightBytes = kColumns * kBlockBytes;
  /// The epilogue's own shared memory: here the partial sums of a split K.
  static constexpr int kScratchBytes = kSplit > 1 ? kRows * kColumns * sizeof(f32) : 0;

  static_assert(kColumns % kChunkColumns == 0 && kRows <= 256);
  static_assert(kSplit == 1 || kTeams * kSharers == 1, "such a cluster computes one tile");
  static_assert(!kSegmented || !kHalo);
  static_assert(kInputSharers == 1 || kSpatialAxes == 0);
};

/// A place in the ring of stages.
struct Stage {
  int index;
  u32 parity;

  __device__ Stage(u32 position, u32 stages) : index(position % stages), parity(position / stages % 2) {}

  __device__ void advance(int stages) {
    if (++index < stages) return;
    index = 0;
    parity ^= 1;
  }
};

/// Barriers, then the epilogue's scratch, then the stages' inputs, then weights.
template <class Config>
class GemmMemory {
 public:
  __device__ GemmMemory(char* memory, const GemmArguments& arguments)
      : memory_(memory), base_(uniform(shared_address(memory))), arguments_(arguments) {}

  __device__ Barrier full(int stage) const { return barrier(stage); }
  __device__ Barrier empty(int stage) const { return barrier(kMaxStages + stage); }
  __device__ Barrier weights_full(int stage) const { return barrier(2 * kMaxStages + stage); }
  __device__ Barrier weights_empty(int stage) const { return barrier(3 * kMaxStages + stage); }
  __device__ Barrier weights_resident() const { return barrier(4 * kMaxStages); }
  __device__ Barrier partials_arrived() const { return barrier(4 * kMaxStages + 1); }
  __device__ Barrier turn(int team) const { return barrier(4 * kMaxStages + 2 + team); }

  __device__ u32 input_bytes() const {
    return Config::kHalo ? arguments_.halo.stage_rows * kBlockBytes : Config::kInputBytes;
  }
  __device__ uint4* scratch() const { return reinterpret_cast<uint4*>(memory_ + kBarrierBytes); }
  __device__ u32 input(int stage) const {
    return base_ + kBarrierBytes + Config::kScratchBytes + stage * input_bytes();
  }
  /// A slot is a stage, or for resident weights a block of K.
  __device__ u32 weights(int slot) const { return input(arguments_.stages) + slot * Config::kWeightBytes; }

  __device__ void release(int stage) const { arrive_in_each_block<Config::kStageReaders>(empty(stage)); }
  __device__ void release_weights(int stage) const {
    arrive_in_each_block<Config::kSharers>(weights_empty(stage));
  }

  /// Called by the whole thread block.
  __device__ void init_barriers() const {
    const int thread = threadIdx.x;
    if (Config::kWeightRing && thread < arguments_.halo.weight_stages) {
      weights_full(thread).init(1);
      weights_empty(thread).init(Config::kTeamWarps * Config::kSharers);
    }
    if (thread < arguments_.stages) {
      full(thread).init(1);
      empty(thread).init(Config::kTeamWarps * Config::kStageReaders);
    }
    if (Config::kTeams > 1 && thread < Config::kTeams) turn(thread).init(Config::kTeamWarps);
    if (thread == 0) weights_resident().init(1);
    if (Config::kSplit > 1 && thread == 0) {
      partials_arrived().init(1);
      partials_arrived().arrive_and_expect(Config::kScratchBytes);
    }
    publish_barriers();
    __syncthreads();
  }

 private:
  __device__ Barrier barrier(int index) const { return {base_ + index * static_cast<u32>(sizeof(u64))}; }

  char* memory_;
  u32 base_;
  const GemmArguments& arguments_;
};

struct Tile {
  u32 first_row;
  u32 first_column;
};

/// This thread block's tiles, and its slice of K. Column tiles vary fastest, so that blocks which run
/// together read the same input.
template <class Config>
class GemmWork {
 public:
  __device__ explicit GemmWork(const GemmArguments& arguments) : arguments_(arguments) {}

  __device__ u32 rows() const { return arguments_.rows; }
  __device__ u32 slice() const { return blockIdx.x % Config::kSplit; }
  __device__ int first_block() const { return slice() * arguments_.blocks / Config::kSplit; }
  __device__ int blocks() const { return (slice() + 1) * arguments_.blocks / Config::kSplit - first_block(); }

  /// The blocks of weights that meet each block of the input.
  __device__ int taps() const { return Config::kHalo ? arguments_.halo.taps : 1; }

  /// The row of the result that a tile's row stands for; `rows` or more if none.
  __device__ u32 result_row(u32 row) const {
    if constexpr (!Config::kHalo) return row;
    u32 result = 0;
    u32 stride = 1;
    bool is_real = true;
#pragma unroll
    for (int axis = 0; axis < Config::kSpatialAxes; ++axis) {
      const u32 padded = arguments_.sources[0].axes[axis].output;
      is_real = is_real && row % padded < arguments_.halo.outputs[axis];
      result += row % padded * stride;
      stride *= arguments_.halo.outputs[axis];
      row /= padded;
    }
    return is_real ? result + row * stride : arguments_.rows;
  }

  __device__ bool has_tile(u32 nth) const {
    return Config::kSplit > 1 ? nth == 0 : number(nth) < row_tiles(nth) * arguments_.column_tiles;
  }

  __device__ Tile tile(u32 nth) const {
    const u32 row_tile = number(nth) / arguments_.column_tiles;
    const u32 column_tile = number(nth) - row_tile * arguments_.column_tiles;
    const u32 ordered = arguments_.backwards ? arguments_.row_tiles - 1 - row_tile : row_tile;
    return {(ordered * Config::kWeightSharers + blockIdx.x % Config::kWeightSharers) * Config::kRowPitch,
            (column_tile * Config::kInputSharers + blockIdx.x % Config::kInputSharers) * Config::kColumns};
  }

 private:
  /// A block starts on its first tile before it can know whether that matters.
  __device__ u32 row_tiles(u32 nth) const {
    if (Config::kSpatialAxes > 0 || arguments_.live_rows == nullptr || nth == 0) return arguments_.row_tiles;
    constexpr u32 kTileRows = Config::kRows * Config::kWeightSharers;
    wait_for_previous_step();
    return (*arguments_.live_rows + kTileRows - 1) / kTileRows;
  }

  __device__ u32 number(u32 nth) const { return blockIdx.x / Config::kCluster + nth * arguments_.workers; }

  const GemmArguments& arguments_;
};

}  // namespace hopper
