// The tensor cores have no f32, so this stands in for a block's wgmmas with plain multiply-adds. It reads
// the same swizzled tiles and leaves each thread the same sums, so all else in `gemm` is shared.
#pragma once

#include "kernels/hopper/fragment.cuh"

namespace hopper {

/// Four neighbouring channels: what the swizzle moves as one.
using Piece = Vector<f32, 4>;

/// A row of a tile, and those below it that are swizzled alike.
class SwizzledRows {
 public:
  __device__ SwizzledRows(SharedTile tile, u32 row) {
    extern __shared__ __align__(kBarrierBytes) char shared_memory[];
    const u32 offset = tile.at(row, 0).distance_from(SharedTile(shared_address(shared_memory)));
    first_ = reinterpret_cast<const uint4*>(shared_memory + offset);
    swizzle_ = offset / kBlockBytes % 8;
  }

  /// `row` is a multiple of 8.
  __device__ Piece load(int row, int piece) const {
    return bit_cast<Piece>(first_[row * (kBlockBytes / sizeof(Piece)) + (piece ^ swizzle_)]);
  }

 private:
  const uint4* first_;
  u32 swizzle_;
};

template <int kSteps, int kSlabs, int kCount>
__device__ void multiply_exactly(f32 (&sums)[kSlabs][kCount], SharedTile input, SharedTile weights,
                                 bool accumulate) {
  const SwizzledRows rows(input, fragment_row(0));
  const u32 first_column = threadIdx.x % 4 * 2;
  const SwizzledRows columns[] = {{weights, first_column}, {weights, first_column + 1}};
  if (!accumulate) memset(sums, 0, sizeof(sums));
  // With four slabs there are no registers for the next piece.
#pragma unroll(kSlabs < 4 ? 2 : 1)
  for (int piece = 0; piece < 2 * kSteps; ++piece) {
    Piece left[2 * kSlabs];
#pragma unroll
    for (int row = 0; row < 2 * kSlabs; ++row)
      left[row] = rows.load(row / 2 * kSlabRows + row % 2 * 8, piece);
#pragma unroll
    for (int column = 0; column < kCount / 2; ++column) {
      const Piece right = columns[column % 2].load(column / 2 * 8, piece);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
#pragma unroll
        for (int row = 0; row < 2 * kSlabs; ++row)
          sums[row / 2][column / 2 * 4 + row % 2 * 2 + column % 2] += left[row][k] * right[k];
      }
    }
  }
  // One lane releases the stage for all.
  __syncwarp();
}

}  // namespace hopper
