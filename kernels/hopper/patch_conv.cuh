// A 2-D convolution over a few channels, such as a network's first, with its input conversion and the max
// pool after it. Such pixels are too narrow for the copy engine, so a thread block reads a patch of the image
// through generated code, and keeps it with channels innermost. One row of a window is then a contiguous
// piece of K that `ldmatrix` reads in place.
//
// Beyond `fragment.cuh`'s members, `Fused` has load_pixel(image, y, x), and its `store` takes pooled rows.
// A `kGeometry` of no images leaves all extents and pads to the argument `sized`.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/patch_geometry.cuh"
#include "kernels/hopper/pooling.cuh"
#include "kernels/hopper/tma.cuh"

namespace hopper {

template <class Element, PatchGeometry kGeometry, class Fused>
class PatchConv {
 public:
  __device__ PatchConv(const PatchGeometry& sized, const Fused& fused, char* memory)
      : sized_(sized), fused_(fused), memory_(memory) {}

  __device__ void run(const char* weights) const {
    allow_next_step();
    const Barrier weights_arrived{shared_address(memory_)};
    if (threadIdx.x == 0) {
      weights_arrived.init(1);
      publish_barriers();
      weights_arrived.arrive_and_expect(kGeometry.weight_bytes());
      load_bytes(weights_address(), weights, kGeometry.weight_bytes(), weights_arrived);
    }
    const ColumnConstants<Fused> columns(fused_, 0, kRuns);
    wait_for_previous_step();

    Pixel ahead[kOwnPixels];
    load_patch(locate(blockIdx.x), ahead);
#pragma unroll 1
    for (u32 number = blockIdx.x; number < tiles(); number += gridDim.x) {
      const Tile tile = locate(number);
      store_patch(tile, ahead);
      __syncthreads();
      weights_arrived.wait(0);
#pragma unroll 1
      for (int slab = warp_index() / kGroupWarps; slab < kGeometry.slabs(); slab += kGeometry.groups) {
        Sums<kGeometry.columns> sums;
        multiply(slab, sums);
        finish_slab(tile, slab, sums, columns);
      }
      if (number + gridDim.x < tiles()) load_patch(locate(number + gridDim.x), ahead);
      __syncthreads();
      if constexpr (kGeometry.pooled) pool(tile);
    }
  }

 private:
  using Pixel = Vector<Element, kGeometry.channels>;
  using Result = Vector<Element, kRunColumns>;

  static constexpr PatchAxis kY = kGeometry.y;
  static constexpr PatchAxis kX = kGeometry.x;
  static constexpr int kThreads = kGeometry.groups * kGroupThreads;
  static constexpr int kRuns = kGeometry.columns / kRunColumns;
  static constexpr int kPitch = kGeometry.patch_width();
  static constexpr int kPatchPixels = kGeometry.patch_pixels();
  static constexpr int kOwnPixels = (kPatchPixels + kThreads - 1) / kThreads;
  static constexpr int kConvPixels = kGeometry.conv_pixels();
  static constexpr int kConvWidth = kX.conv_tile();
  static constexpr int kRowSteps = kGeometry.row_steps();

  /// The first output of a tile, and the convolution's first position that it needs.
  struct Tile {
    u32 image;
    int y, x;
    int conv_y, conv_x;
  };

  __device__ int images() const { return kGeometry.images > 0 ? kGeometry.images : sized_.images; }
  /// With their extents and pads.
  __device__ PatchAxis down() const { return kGeometry.images > 0 ? PatchAxis(kY) : sized_.y; }
  __device__ PatchAxis across() const { return kGeometry.images > 0 ? PatchAxis(kX) : sized_.x; }

  __device__ u32 tiles_down() const { return static_cast<u32>(down().pool.output + kY.tile - 1) / kY.tile; }
  __device__ u32 tiles_across() const {
    return static_cast<u32>(across().pool.output + kX.tile - 1) / kX.tile;
  }
  __device__ u32 tiles() const { return images() * tiles_down() * tiles_across(); }

  __device__ Tile locate(u32 number) const {
    const u32 row = number / tiles_across();
    const int y = row % tiles_down() * kY.tile;
    const int x = number % tiles_across() * kX.tile;
    return {row / tiles_down(), y, x, y * kY.pool.stride - down().pool.pre_pad,
            x * kX.pool.stride - across().pool.pre_pad};
  }

  __device__ u32 weights_address() const { return shared_address(memory_) + kBarrierBytes; }
  __device__ Pixel* patch() const {
    return reinterpret_cast<Pixel*>(memory_ + kBarrierBytes + kGeometry.weight_bytes());
  }
  /// Odd pixels swap their chunks in pairs, so that the two rows of a quarter warp use different banks.
  __device__ Result& result(u32 pixel, u32 run) const {
    const u32 swap = kRuns % (2 * kChunkRuns) == 0 ? pixel % 2 * kChunkRuns : 0;
    return reinterpret_cast<Result*>(patch() + kPatchPixels)[pixel * kRuns + (run ^ swap)];
  }

  __device__ int2 input_position(const Tile& tile, int nth) const {
    const u32 pixel = threadIdx.x + nth * kThreads;
    return {tile.conv_x * kX.conv.stride - across().conv.pre_pad + static_cast<int>(pixel % kPitch),
            tile.conv_y * kY.conv.stride - down().conv.pre_pad + static_cast<int>(pixel / kPitch)};
  }

  /// Reads padding from the nearest real pixel, so that all loads are in flight together.
  __device__ void load_patch(const Tile& tile, Pixel (&pixels)[kOwnPixels]) const {
#pragma unroll
    for (int nth = 0; nth < kOwnPixels; ++nth) {
      const int2 at = input_position(tile, nth);
      pixels[nth] = fused_.load_pixel(tile.image, min(max(at.y, 0), down().input - 1),
                                      min(max(at.x, 0), across().input - 1));
    }
  }

  __device__ void store_patch(const Tile& tile, const Pixel (&pixels)[kOwnPixels]) const {
#pragma unroll
    for (int nth = 0; nth < kOwnPixels; ++nth) {
      const int2 at = input_position(tile, nth);
      const bool is_real = static_cast<u32>(at.y) < down().input && static_cast<u32>(at.x) < across().input;
      const u32 pixel = threadIdx.x + nth * kThreads;
      if (pixel < kPatchPixels) patch()[pixel] = is_real ? pixels[nth] : Pixel{};
    }
  }

  /// A window's row is padded to whole steps with its neighbours. Their weights are zero, but an infinity
  /// among them would still make a NaN.
  __device__ static void clear_past_window(RegisterTile& tile, int step) {
    constexpr int kRowElements = kX.conv.window * kGeometry.channels;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const int first = step * kStepChannels + word / 2 * 8;
      if (first + 8 > kRowElements && first + 2 * (threadIdx.x % 4) >= kRowElements) tile.words[word] = 0;
    }
  }

  __device__ void multiply(int slab, Sums<kGeometry.columns>& sums) const {
    constexpr int kSteps = kY.conv.window * kRowSteps;
    const u32 row = threadIdx.x % kGroupThreads / kWarpThreads * 16 + lane_index() % 16;
    const u32 pixel = min(slab * kSlabRows + row, kConvPixels - 1);
    const Pixel* window =
        patch() + pixel / kConvWidth * kY.conv.stride * kPitch + pixel % kConvWidth * kX.conv.stride;
    const u32 address = shared_address(window) + lane_index() / 16 * 16;

    RegisterTile inputs[kSteps];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      inputs[step] =
          load_register_tile(address + step / kRowSteps * kY.conv.dilation * kPitch * sizeof(Pixel) +
                             step % kRowSteps * kStepChannels * sizeof(Element));
      clear_past_window(inputs[step], step % kRowSteps);
    }
    const SharedTile weights(weights_address());
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      wgmma<Element>(sums, inputs[step],
                     weights.at(step / kBlockSteps * kGeometry.columns, step % kBlockSteps), step > 0);
    }
    wgmma_complete(sums);
  }

  __device__ void finish_slab(const Tile& tile, int slab, const Sums<kGeometry.columns>& sums,
                              const ColumnConstants<Fused>& columns) const {
    const u32 conv_rows = images() * down().conv.output * across().conv.output;
#pragma unroll
    for (int chunk = 0; chunk < kRuns / kChunkRuns; ++chunk) {
      const auto per_column = columns.of_chunk(chunk);
      const u32 run = fragment_run(chunk);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const u32 pixel = slab * kSlabRows + fragment_row(half);
        if (pixel >= kConvPixels) continue;
        const u32 y = tile.conv_y + pixel / kConvWidth;
        const u32 x = tile.conv_x + pixel % kConvWidth;
        const bool is_real = y < down().conv.output && x < across().conv.output;
        const u32 row = (tile.image * down().conv.output + y) * across().conv.output + x;
        const auto per_element = load_element(fused_, row, conv_rows, run);
        const Run own = fragment_sums(sums, chunk, half);
        if constexpr (kGeometry.pooled) {
          result(pixel, run) =
              is_real && run < fused_.runs
                  ? cast_lanes<Element, kRunColumns>(fused_.compute(row, run, own, per_column, per_element))
                  : lowest_run<Element>();
        } else if (is_real) {
          finish(fused_, row, run, own, per_column, per_element);
        }
      }
    }
  }

  __device__ void pool(const Tile& tile) const {
#pragma unroll 1
    for (u32 item = threadIdx.x; item < kY.tile * kX.tile * kRuns; item += kThreads) {
      const u32 run = item % kRuns;
      const u32 y = item / kRuns / kX.tile;
      const u32 x = item / kRuns % kX.tile;
      if (tile.y + y >= down().pool.output || tile.x + x >= across().pool.output || run >= fused_.runs)
        continue;
      const u32 corner = y * kY.pool.stride * kConvWidth + x * kX.pool.stride;
      Result best = result(corner, run);
#pragma unroll
      for (int tap = 1; tap < kY.pool.window * kX.pool.window; ++tap) {
        const int offset =
            tap / kX.pool.window * kY.pool.dilation * kConvWidth + tap % kX.pool.window * kX.pool.dilation;
        best = larger(best, result(corner + offset, run));
      }
      fused_.store((tile.image * down().pool.output + tile.y + y) * across().pool.output + tile.x + x, run,
                   best);
    }
  }

  const PatchGeometry& sized_;
  const Fused& fused_;
  char* memory_;
};

template <class Element, PatchGeometry kGeometry, class Fused>
__device__ void patch_conv(const char* weights, const PatchGeometry& sized, const Fused& fused) {
  extern __shared__ __align__(kBarrierBytes) char shared_memory[];
  PatchConv<Element, kGeometry, Fused>(sized, fused, shared_memory).run(weights);
}

}  // namespace hopper
