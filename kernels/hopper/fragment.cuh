// How a warpgroup's sums reach the generated code that finishes them.
//
// wgmma gives a thread two neighbouring columns out of every eight, in two rows. The weights are packed with
// the columns of each chunk of 32 shuffled, so that the thread's four pairs are one run of eight true
// columns. It can then load and store 16 bytes at a time, with no trip through shared memory.
//
// The generated `Fused` derives from `FusedArguments`, works on `kLanes` columns (8 or 1), and has:
//   PerColumn load_column(run)          constants that depend on the column alone, such as a bias
//   PerElement load_element(row, run)   what is worth loading before the product, such as a residual
//   compute(row, run, sums, per_column, per_element), and store(row, run, values) for its result
#pragma once

#include "kernels/hopper/wgmma.cuh"

namespace hopper {

using Run = Vector<f32, kRunColumns>;
constexpr int kChunkRuns = kChunkColumns / kRunColumns;

/// The row within a slab of this thread's upper (0) or lower (1) half.
__device__ inline u32 fragment_row(int half) {
  return threadIdx.x % kGroupThreads / kWarpThreads * 16 + lane_index() / 4 + 8 * half;
}

/// The run within a tile that this thread holds of a chunk.
__device__ inline u32 fragment_run(int chunk) { return chunk * kChunkRuns + threadIdx.x % kChunkRuns; }

template <class Sum, int kCount>
__device__ Vector<Sum, kRunColumns> fragment_sums(const Sum (&sums)[kCount], int chunk, int half) {
  Vector<Sum, kRunColumns> run;
#pragma unroll
  for (int i = 0; i < kRunColumns; ++i) run[i] = sums[16 * chunk + 4 * (i / 2) + 2 * half + i % 2];
  return run;
}

/// Clears the lanes of a result's last run that lie past its columns.
template <int kKept, class T, int kLanes>
__device__ Vector<T, kLanes> cut_run(Vector<T, kLanes> run, bool is_last) {
#pragma unroll
  for (int i = kKept; i < kLanes; ++i) run[i] = is_last ? T{} : run[i];
  return run;
}

/// Holds a tile's `PerColumn`s in few registers: lane l keeps that of run l, and hands it out on demand.
template <class Fused>
class ColumnConstants {
 public:
  __device__ ColumnConstants(const Fused& fused, u32 first_run, u32 tile_runs)
      : held_(fused.load_column(min(first_run + lane_index() % tile_runs, fused.runs - 1))) {}

  /// The whole warp must call this together.
  __device__ typename Fused::PerColumn of_chunk(int chunk) const {
    typename Fused::PerColumn wanted = held_;
    if constexpr (sizeof(wanted) >= sizeof(u32)) {
      u32 words[sizeof(wanted) / sizeof(u32)];
      memcpy(words, &held_, sizeof(words));
#pragma unroll
      for (u32& word : words) word = __shfl_sync(~0U, word, fragment_run(chunk));
      memcpy(&wanted, words, sizeof(words));
    }
    return wanted;
  }

 private:
  typename Fused::PerColumn held_;
};

/// Places past the edge read the nearest real one, which needs no branch.
template <class Fused>
__device__ typename Fused::PerElement load_element(const Fused& fused, u32 row, u32 rows, u32 run) {
  return fused.load_element(min(row, rows - 1), min(run, fused.runs - 1));
}

/// Computes and stores the part of a run, in a real row, that lies inside the result.
template <class Fused, class Sum, int kCount>
__device__ void finish(const Fused& fused, u32 row, u32 run, const Vector<Sum, kCount>& sums,
                       const typename Fused::PerColumn& per_column,
                       const typename Fused::PerElement& per_element) {
  constexpr int kPieces = kCount / Fused::kLanes;
#pragma unroll
  for (int piece = 0; piece < kPieces; ++piece) {
    Vector<Sum, Fused::kLanes> part;
#pragma unroll
    for (int i = 0; i < Fused::kLanes; ++i) part[i] = sums[piece * Fused::kLanes + i];
    const u32 at = run * kPieces + piece;
    if (at < fused.runs) fused.store(row, at, fused.compute(row, at, part, per_column, per_element));
  }
}

}  // namespace hopper
