// A 2-D convolution over at most four channels and the stride-2 max pool after it, for many pixels. Each warp
// walks down a strip of 16 positions. Its windows stay in registers as wgmma's left operand, so that a step
// down loads only the new input rows, and it pools in registers too. Only the weights are in shared memory,
// whose bandwidth is what bounds `patch_conv`. `Fused` is as for that kernel.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/pooling.cuh"
#include "kernels/hopper/strip_geometry.cuh"
#include "kernels/hopper/tma.cuh"

namespace hopper {

/// A lane's two positions are neighbours: its upper row of the slab is the even one.
template <class Element, StripGeometry kGeometry, class Fused>
class StripConv {
 public:
  __device__ StripConv(const StripArguments& arguments, const Fused& fused)
      : arguments_(arguments), fused_(fused) {
    const u32 item = blockIdx.x * kGroupWarps + warp_index();
    const u32 band = item / arguments.strips;
    // Spare warps still take part in their group's wgmmas.
    is_spare_ = band / arguments.bands >= arguments.images;
    image_ = min(band / arguments.bands, arguments.images - 1);
    pooled_y_ = band % arguments.bands * arguments.band_rows;
    pooled_x_ = item % arguments.strips * kGeometry.strip_width() + lane_index() / 4;
    conv_x_ = pooled_x_ * kStripPoolStride - arguments.x.pool_pad;
  }

  __device__ void run(SharedTile weights, Barrier weights_arrived) const {
    const ColumnConstants<Fused> constants(fused_, 0, kChunks * kChunkRuns);
    typename Fused::PerColumn per_column[kChunks];
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) per_column[chunk] = constants.of_chunk(chunk);
    wait_for_previous_step();

    const int first_y = pooled_y_ * kStripPoolStride - arguments_.y.pool_pad;
    // The first input row that is not yet in `windows`.
    int next_row = first_y * kY.stride - arguments_.y.conv_pad + kKeptRows;
    Windows windows;
#pragma unroll
    for (int row = 0; row < kKeptRows; ++row) {
      const int y = next_row - kKeptRows + row;
      place(load_row(y), y, windows[kY.stride + row]);
    }
    Row ahead[kY.stride];
    load_rows(next_row, ahead);
    weights_arrived.wait(0);

    Result best[kChunks];
#pragma unroll
    for (Result& run : best) run = lowest_run<Element>();
#pragma unroll 1
    for (int nth = 0; nth < (arguments_.band_rows - 1) * kStripPoolStride + kY.pool_taps; ++nth) {
      step_down(windows, ahead, next_row);
      Sums<kGeometry.columns> sums;
      multiply(sums, windows, weights);
      next_row += kY.stride;
      load_rows(next_row, ahead);
      wgmma_wait<0>();
      pin(sums);
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk)
        pool_down(nth, chunk, pool_across(first_y + nth, chunk, sums, per_column[chunk]), best[chunk]);
    }
  }

 private:
  static constexpr StripWindow kY = kGeometry.y;
  static constexpr StripWindow kX = kGeometry.x;
  static constexpr int kRowSteps = kGeometry.row_steps();
  static constexpr int kKeptRows = kY.taps - kY.stride;
  static constexpr int kChunks = kGeometry.columns / kChunkColumns;

  using Pixel = Vector<Element, kStripChannels>;
  using Result = Vector<Element, kRunColumns>;
  using Windows = RegisterTile[kY.taps][kRowSteps];
  /// A lane has one tap of each step, for both of its positions.
  struct Row {
    Pixel pixels[kRowSteps][2];
  };

  __device__ static int tap(int step) { return step * kStripTaps + threadIdx.x % kStripTaps; }
  __device__ int input_x(int step, int half) const {
    return (conv_x_ + half) * kX.stride - arguments_.x.conv_pad + tap(step);
  }

  /// Reads padding from the nearest real pixel, so that all loads are in flight together.
  __device__ Row load_row(int y) const {
    Row row;
#pragma unroll
    for (int step = 0; step < kRowSteps; ++step) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        row.pixels[step][half] = fused_.load_pixel(image_, min(max(y, 0), arguments_.y.input - 1),
                                                   min(max(input_x(step, half), 0), arguments_.x.input - 1));
      }
    }
    return row;
  }

  __device__ void load_rows(int first, Row (&rows)[kY.stride]) const {
#pragma unroll
    for (int row = 0; row < kY.stride; ++row) rows[row] = load_row(first + row);
  }

  /// Zeroes the padding, and the taps past the window: their weights are zero, but they might be infinite.
  __device__ void place(const Row& row, int y, RegisterTile (&tiles)[kRowSteps]) const {
#pragma unroll
    for (int step = 0; step < kRowSteps; ++step) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const bool is_real = is_inside(y, arguments_.y.input) && tap(step) < kX.taps &&
                             is_inside(input_x(step, half), arguments_.x.input);
        const auto words = bit_cast<Vector<u32, 2>>(row.pixels[step][half]);
        tiles[step].words[half] = is_real ? words[0] : 0;
        tiles[step].words[2 + half] = is_real ? words[1] : 0;
      }
    }
  }

  __device__ static bool is_inside(int position, int extent) {
    return static_cast<u32>(position) < static_cast<u32>(extent);
  }

  __device__ void step_down(Windows& windows, const Row (&rows)[kY.stride], int first_row) const {
#pragma unroll
    for (int row = 0; row < kKeptRows; ++row) {
#pragma unroll
      for (int step = 0; step < kRowSteps; ++step) windows[row][step] = windows[row + kY.stride][step];
    }
#pragma unroll
    for (int row = 0; row < kY.stride; ++row) place(rows[row], first_row + row, windows[kKeptRows + row]);
  }

  __device__ static void multiply(Sums<kGeometry.columns>& sums, Windows& windows, SharedTile weights) {
#pragma unroll
    for (int step = 0; step < kY.taps * kRowSteps; ++step) pin(windows[step / kRowSteps][step % kRowSteps]);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kY.taps * kRowSteps; ++step) {
      wgmma<Element>(sums, windows[step / kRowSteps][step % kRowSteps],
                     weights.at(step / kBlockSteps * kGeometry.columns, step % kBlockSteps), step > 0);
    }
    wgmma_commit();
  }

  /// The tail at this lane's positions in row `y`, and their maximum with the next lane's first.
  __device__ Result pool_across(int y, int chunk, const Sums<kGeometry.columns>& sums,
                                const typename Fused::PerColumn& per_column) const {
    const u32 run = fragment_run(chunk);
    Result own[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 row = (image_ * arguments_.y.conv + y) * arguments_.x.conv + conv_x_ + half;
      own[half] = lowest_run<Element>();
      if (is_inside(y, arguments_.y.conv) && is_inside(conv_x_ + half, arguments_.x.conv) &&
          run < fused_.runs) {
        own[half] = cast_lanes<Element, kRunColumns>(fused_.compute(
            row, run, fragment_sums(sums, chunk, half), per_column, fused_.load_element(row, run)));
      }
    }
    if constexpr (kX.pool_taps == 2) return larger(own[0], own[1]);
    auto next = bit_cast<Vector<u32, kRunColumns / 2>>(own[0]);
#pragma unroll
    for (u32& word : next.lanes) word = __shfl_down_sync(~0U, word, kChunkRuns);
    return larger(larger(own[0], own[1]), bit_cast<Result>(next));
  }

  /// Takes the band's `nth` row, and stores the window that ends there, if one does.
  __device__ void pool_down(int nth, int chunk, const Result& row, Result& best) const {
    best = larger(best, row);
    const int first = nth + 1 - kY.pool_taps;
    if (first < 0 || first % kStripPoolStride != 0) return;
    const int y = pooled_y_ + first / kStripPoolStride;
    const bool is_real = !is_spare_ && y < arguments_.y.pooled && pooled_x_ < arguments_.x.pooled &&
                         lane_index() / 4 < kGeometry.strip_width() && fragment_run(chunk) < fused_.runs;
    if (is_real)
      fused_.store((image_ * arguments_.y.pooled + y) * arguments_.x.pooled + pooled_x_, fragment_run(chunk),
                   best);
    best = kY.pool_taps > kStripPoolStride ? row : lowest_run<Element>();
  }

  const StripArguments& arguments_;
  const Fused& fused_;
  bool is_spare_;
  u32 image_;
  int pooled_y_;
  int pooled_x_;
  int conv_x_;
};

template <class Element, StripGeometry kGeometry, class Fused>
__device__ void strip_conv(const StripArguments& arguments, const Fused& fused) {
  extern __shared__ __align__(kBarrierBytes) char shared_memory[];
  allow_next_step();
  const Barrier weights_arrived{shared_address(shared_memory)};
  const u32 weights = weights_arrived.address + kBarrierBytes;
  if (threadIdx.x == 0) {
    weights_arrived.init(1);
    publish_barriers();
    weights_arrived.arrive_and_expect(kGeometry.weight_bytes());
    load_bytes(weights, arguments.weights, kGeometry.weight_bytes(), weights_arrived);
  }
  __syncthreads();
  StripConv<Element, kGeometry, Fused>(arguments, fused).run(SharedTile(weights), weights_arrived);
}

}  // namespace hopper
