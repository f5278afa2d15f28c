// The warp of `gemm` that feeds the stages.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/gemm_plan.cuh"
#include "kernels/hopper/tma.cuh"

namespace hopper {

/// Walks the blocks of K for one tile's rows: channels, then taps, then sources.
template <int kAxes>
class InputCursor {
 public:
  __device__ InputCursor(const Source* sources, u32 row, int block) : row_(row) {
    const bool in_first = block < sources[0].blocks;
    enter(in_first ? sources : sources + 1, in_first ? block : block - sources[0].blocks);
  }

  __device__ void load(u32 to, Barrier arrived) const {
    if constexpr (kAxes > 0) {
      if (source_->windowed)
        return load_windows<kAxes>(to, source_->map, channel_, corner_, image_, tap_, arrived);
    }
    load_matrix(to, source_->map, channel_, row_, arrived);
  }

  __device__ void settle_position() const {
    u32 window = 0;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) window ^= corner_[axis] ^ tap_[axis];
    settle(row_, channel_, image_, window, source_->windowed);
  }

  /// Not to be called on the last block.
  __device__ void advance() {
    channel_ += kBlockChannels;
    if (channel_ < source_->channels) return;
    channel_ = 0;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      const WindowAxis& along = source_->axes[axis];
      tap_[axis] += along.dilation;
      if (tap_[axis] < along.window * along.dilation) return;
      tap_[axis] = 0;
    }
    enter(source_ + 1, 0);
  }

 private:
  __device__ void enter(const Source* source, u32 block) {
    source_ = source;
    const u32 tap_blocks = (source->channels + kBlockChannels - 1) / kBlockChannels;
    channel_ = block % tap_blocks * kBlockChannels;
    u32 tap = block / tap_blocks;
    u32 position = row_;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      const WindowAxis& along = source->axes[axis];
      tap_[axis] = tap % along.window * along.dilation;
      tap /= along.window;
      corner_[axis] = static_cast<int>(position % along.output) * along.stride - along.pre_pad;
      position /= along.output;
    }
    image_ = position;
  }

  const Source* source_;
  u32 row_;
  int channel_;
  int image_;
  int corner_[kMaxSpatialAxes];
  int tap_[kMaxSpatialAxes];
};

template <class Config>
class GemmLoader {
 public:
  __device__ GemmLoader(const GemmArguments& arguments, const GemmMemory<Config>& memory)
      : arguments_(arguments), memory_(memory), work_(arguments) {}

  __device__ void run() const {
    const int staged = min(work_.blocks(), arguments_.stages);
    fill_stages(staged);
    if (elect_one()) stream(staged);
  }

 private:
  using Cursor = InputCursor<Config::kSpatialAxes>;

  __device__ const char* weights(const Tile& tile, int block) const {
    return arguments_.weights +
           static_cast<u64>(work_.first_block() + block) * arguments_.weight_block_bytes +
           tile.first_column * kBlockBytes;
  }

  __device__ u32 stage_bytes() const {
    return Config::kInputBytes + (arguments_.resident_weights ? 0 : Config::kWeightBytes);
  }

  /// The first blocks, a lane for each. All but reading the input is done while the step before still runs.
  __device__ void fill_stages(int staged) const {
    const int block = lane_index();
    const Tile tile = work_.tile(0);
    if (block < kMaxSources && arguments_.sources[block].blocks > 0) prefetch(arguments_.sources[block].map);
    if (block < staged) memory_.full(block).arrive_and_expect(stage_bytes());
    load_first_weights(tile, staged);
    Cursor input(arguments_.sources, tile.first_row, work_.first_block() + min(block, staged - 1));
    input.settle_position();
    wait_for_previous_step();
    if (block < staged) input.load(memory_.input(block), memory_.full(block));
    __syncwarp();
  }

  /// Into shared memory as far as they fit, and the rest into L2.
  __device__ void load_first_weights(const Tile& tile, int staged) const {
    const bool resident = arguments_.resident_weights;
    const int blocks = work_.blocks();
    if (lane_index() == 0)
      memory_.weights_arrived().arrive_and_expect(resident ? blocks * Config::kWeightBytes : 0);
    __syncwarp();
#pragma unroll 1
    for (int block = lane_index(); block < blocks; block += kWarpThreads) {
      if (resident || block < staged) {
        load_bytes(memory_.weights(block), weights(tile, block), Config::kWeightBytes,
                   resident ? memory_.weights_arrived() : memory_.full(block));
      } else if (block % arguments_.row_tiles == tile.first_row / Config::kRows) {
        // The row tiles of one column tile share this work.
        prefetch_to_l2(weights(tile, block), Config::kWeightBytes);
      }
    }
  }

  /// All later blocks, as stages come free.
  __device__ void stream(int staged) const {
    const int blocks = work_.blocks();
    Stage stage(staged, arguments_.stages);
    int block = staged % blocks;
#pragma unroll 1
    for (u32 nth = staged / blocks; work_.has_tile(nth); ++nth, block = 0) {
      const Tile tile = work_.tile(nth);
      Cursor input(arguments_.sources, tile.first_row, work_.first_block() + block);
      const char* next_weights = weights(tile, block);
#pragma unroll 1
      while (true) {
        const Barrier full = memory_.full(stage.index);
        memory_.empty(stage.index).wait(stage.parity ^ 1);
        full.arrive_and_expect(stage_bytes());
        input.load(memory_.input(stage.index), full);
        if (!arguments_.resident_weights)
          load_bytes(memory_.weights(stage.index), next_weights, Config::kWeightBytes, full);
        stage.advance(arguments_.stages);
        if (++block == blocks) break;
        input.advance();
        next_weights += arguments_.weight_block_bytes;
      }
    }
  }

  const GemmArguments& arguments_;
  const GemmMemory<Config>& memory_;
  GemmWork<Config> work_;
};

}  // namespace hopper
