// The warp of `gemm` that feeds the stages.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/gemm_plan.cuh"
#include "kernels/hopper/tma.cuh"

namespace hopper {

/// Walks the blocks of K for one tile's rows: channels, then taps, then sources.
template <class Element, int kAxes>
class InputCursor {
 public:
  __device__ InputCursor(const Source* sources, u32 row, int block, int first_channel = 0)
      : row_(row), first_channel_(first_channel) {
    const bool in_first = block < sources[0].blocks;
    enter(in_first ? sources : sources + 1, in_first ? block : block - sources[0].blocks);
  }

  __device__ void load(u32 to, Barrier arrived) const {
    if constexpr (kAxes > 0) {
      if (source_->windowed)
        return load_windows<kAxes>(to, source_->map, first_channel_ + channel_, corner_, image_, tap_,
                                   arrived);
    }
    load_matrix(to, source_->map, first_channel_ + channel_, row_, arrived);
  }

  /// Each of two blocks loads half of a plain matrix's `rows`, and both get all of them.
  __device__ void load_together(u32 to, u32 rows, Barrier arrived) const {
    const u32 first = blockIdx.x % 2 * rows / 2;
    load_matrix_for_pair(to + first * kBlockBytes, source_->map, channel_, row_ + first, arrived);
  }

  __device__ void settle_position() const {
    u32 window = 0;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) window ^= corner_[axis] ^ tap_[axis];
    settle(row_, first_channel_ + channel_, image_, window, source_->windowed);
  }

  /// Not to be called on the last block.
  __device__ void advance() {
    channel_ += kChannels;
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
  static constexpr int kChannels = kBlockBytes / sizeof(Element);

  __device__ void enter(const Source* source, u32 block) {
    source_ = source;
    const u32 tap_blocks = (source->channels + kChannels - 1) / kChannels;
    channel_ = block % tap_blocks * kChannels;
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
  int first_channel_;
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
    const int staged_weights = Config::kHalo ? min(weight_blocks(), arguments_.halo.weight_stages) : staged;
    if constexpr (Config::kSharers > 1) cluster_wait();
    fill_stages(staged, staged_weights);
    if (!elect_one()) return;
    if constexpr (Config::kWeightRing) {
      stream_both_rings(staged, staged_weights);
    } else {
      stream(staged);
    }
  }

 private:
  using Cursor = InputCursor<typename Config::Element, Config::kSpatialAxes>;

  __device__ Cursor cursor_at(const Tile& tile, int block) const {
    return {arguments_.sources, tile.first_row, work_.first_block() + block,
            Config::kBanded ? static_cast<int>(arguments_.bands.first_channel(tile.first_column)) : 0};
  }

  __device__ int weight_blocks() const { return work_.blocks() * work_.taps(); }
  __device__ bool stages_hold_weights() const { return !Config::kHalo && !arguments_.resident_weights; }

  /// Of the first tap that meets this block of the input.
  __device__ const char* weights(const Tile& tile, int block) const {
    u32 packed_block = work_.first_block() + block;
    if constexpr (Config::kHalo) {
      const u32 outer_tap = packed_block / arguments_.halo.channel_blocks;
      packed_block += outer_tap * (work_.taps() - 1) * arguments_.halo.channel_blocks;
    }
    return arguments_.weights + u64{packed_block} * arguments_.weight_block_bytes +
           tile.first_column * kBlockBytes;
  }

  __device__ u64 tap_bytes() const {
    return u64{arguments_.weight_block_bytes} * arguments_.halo.channel_blocks;
  }

  __device__ u32 stage_bytes() const {
    return memory_.input_bytes() + (stages_hold_weights() ? Config::kWeightBytes : 0);
  }

  __device__ void fetch(const Cursor& input, int stage) const {
    if constexpr (Config::kInputSharers > 1) {
      input.load_together(memory_.input(stage), Config::kRows, memory_.full(stage));
    } else {
      input.load(memory_.input(stage), memory_.full(stage));
    }
  }

  __device__ void load_weights(int slot, const char* from, Barrier arrived) const {
    load_bytes_together<Config::kWeightSharers>(memory_.weights(slot), from, Config::kWeightBytes, arrived);
  }

  /// A block may not end while its partners can still release its stages.
  __device__ void outlast_partners(Stage next, int stages) const {
    if constexpr (Config::kSharers == 1) return;
#pragma unroll 1
    for (int count = 0; count < stages; ++count, next.advance(stages))
      (Config::kWeightRing ? memory_.weights_empty(next.index) : memory_.empty(next.index))
          .wait(next.parity ^ 1);
  }

  /// The first blocks, a lane for each. All but reading the input is done while the step before still runs.
  __device__ void fill_stages(int staged, int staged_weights) const {
    const int block = lane_index();
    const Tile tile = work_.tile(0);
    if (block < kMaxSources && arguments_.sources[block].blocks > 0) prefetch(arguments_.sources[block].map);
    if (block < staged) memory_.full(block).arrive_and_expect(stage_bytes());
    load_first_weights(tile, staged_weights);
    Cursor input = cursor_at(tile, min(block, staged - 1));
    input.settle_position();
    wait_for_previous_step();
    if (block < staged) fetch(input, block);
    __syncwarp();
  }

  /// Into shared memory as far as they fit, and the rest into L2.
  __device__ void load_first_weights(const Tile& tile, int staged) const {
    const bool resident = arguments_.resident_weights;
    const int lane = lane_index();
    if (lane == 0)
      memory_.weights_resident().arrive_and_expect(resident ? weight_blocks() * Config::kWeightBytes : 0);
    if (Config::kWeightRing && lane < staged)
      memory_.weights_full(lane).arrive_and_expect(Config::kWeightBytes);
    __syncwarp();
#pragma unroll 1
    for (int slot = lane; slot < weight_blocks(); slot += kWarpThreads) {
      const char* from = weights(tile, slot / work_.taps()) + slot % work_.taps() * tap_bytes();
      if (resident || slot < staged) {
        const Barrier stage_full = Config::kHalo ? memory_.weights_full(slot) : memory_.full(slot);
        load_weights(slot, from, resident ? memory_.weights_resident() : stage_full);
      } else if (slot % (arguments_.row_tiles * Config::kWeightSharers) ==
                 tile.first_row / Config::kRowPitch) {
        // The row tiles of one column tile share this work.
        prefetch_to_l2(from, Config::kWeightBytes);
      }
    }
  }

  /// Waits until the stage is free. Its barrier then expects all of its bytes.
  __device__ void load_input(const Cursor& input, const Stage& stage) const {
    memory_.empty(stage.index).wait(stage.parity ^ 1);
    memory_.full(stage.index).arrive_and_expect(stage_bytes());
    fetch(input, stage.index);
  }

  /// All later blocks, as stages come free.
  __device__ void stream(int staged) const {
    const int blocks = work_.blocks();
    Stage stage(staged, arguments_.stages);
    int block = staged % blocks;
#pragma unroll 1
    for (u32 nth = staged / blocks; work_.has_tile(nth); ++nth, block = 0) {
      const Tile tile = work_.tile(nth);
      Cursor input = cursor_at(tile, block);
      const char* next_weights = weights(tile, block);
#pragma unroll 1
      while (true) {
        load_input(input, stage);
        if (stages_hold_weights()) load_weights(stage.index, next_weights, memory_.full(stage.index));
        stage.advance(arguments_.stages);
        if (++block == blocks) break;
        input.advance();
        next_weights += arguments_.weight_block_bytes;
      }
    }
    outlast_partners(stage, arguments_.stages);
  }

  /// The same where each block of the input is followed by a block of weights for each tap.
  __device__ void stream_both_rings(int staged, int staged_weights) const {
    Stage stage(staged, arguments_.stages);
    Stage slot(staged_weights, arguments_.halo.weight_stages);
#pragma unroll 1
    for (u32 nth = 0; work_.has_tile(nth); ++nth) {
      const Tile tile = work_.tile(nth);
      Cursor input = cursor_at(tile, 0);
#pragma unroll 1
      for (int block = 0; block < work_.blocks(); ++block) {
        if (block > 0) input.advance();
        const char* first_tap = weights(tile, block);
        if (nth > 0 || block >= staged) {
          load_input(input, stage);
          stage.advance(arguments_.stages);
        }
#pragma unroll 1
        for (int tap = nth > 0 ? 0 : max(0, staged_weights - block * work_.taps()); tap < work_.taps();
             ++tap) {
          const Barrier full = memory_.weights_full(slot.index);
          memory_.weights_empty(slot.index).wait(slot.parity ^ 1);
          full.arrive_and_expect(Config::kWeightBytes);
          load_weights(slot.index, first_tap + tap * tap_bytes(), full);
          slot.advance(arguments_.halo.weight_stages);
        }
      }
    }
    outlast_partners(slot, arguments_.halo.weight_stages);
  }

  const GemmArguments& arguments_;
  const GemmMemory<Config>& memory_;
  GemmWork<Config> work_;
};

}  // namespace hopper
