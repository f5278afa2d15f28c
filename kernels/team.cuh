// Finishes a reduction that several threads of a block share. The order is fixed, and so are the bits.
#pragma once

#include "kernels/types.cuh"

/// A team is `Members` threads, `Stride` apart, in a block of `Threads`. All three are powers of two, and
/// `Stride` is at most a warp. Each thread holds `N / Results` neighbouring partial values for each result.
/// Every thread of the block calls this, and the first member of each team gets the results.
template <int Results, int Members, int Stride, int Threads, class T, int N, class Combine>
__device__ inline Vector<T, Results> reduce_team(const Vector<T, N>& partial, Combine combine) {
  constexpr int warp_size = 32;
  constexpr int span = Members * Stride;
  constexpr int parts = N / Results;
  Vector<T, Results> totals;
#pragma unroll
  for (int i = 0; i < Results; ++i) {
    totals[i] = partial[i * parts];
#pragma unroll
    for (int part = 1; part < parts; ++part) totals[i] = combine(totals[i], partial[i * parts + part]);
#pragma unroll
    for (int distance = Stride; distance < span && distance < warp_size; distance *= 2) {
      totals[i] = combine(totals[i], T(__shfl_xor_sync(~0U, totals[i], distance)));
    }
  }
  if constexpr (span > warp_size) {
    // Each call has a `Combine` of its own type, and so an array of its own.
    __shared__ Vector<T, Results> by_warp[Threads / warp_size][Stride];
    const u32 warp = threadIdx.x / warp_size;
    const u32 lane = threadIdx.x % warp_size;
    if (lane < Stride) by_warp[warp][lane] = totals;
    __syncthreads();
    if (threadIdx.x % span < Stride) {
#pragma unroll
      for (int other = 1; other < span / warp_size; ++other) {
        const Vector<T, Results> theirs = by_warp[warp + other][lane];
#pragma unroll
        for (int i = 0; i < Results; ++i) totals[i] = combine(totals[i], theirs[i]);
      }
    }
  }
  return totals;
}
