// Layer norm with no step of its own: one product's tail leaves row statistics, and a later one's turns them
// into the row's moments. ir/calls.h defines both. In every epilogue, a chunk lies in four neighbouring
// lanes.
#pragma once

#include "kernels/hopper/fragment.cuh"

namespace hopper {

/// Unlike `__shfl_xor_sync` it has no side effect, so the compiler merges the repeats for a row's runs.
__device__ inline f32 from_neighbour(f32 value, int distance) {
  f32 theirs;
  asm("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=f"(theirs) : "f"(value), "r"(distance));
  return theirs;
}

__device__ inline f32 sum_over_chunk(f32 value) {
  return (value + from_neighbour(value, 1)) + (from_neighbour(value, 2) + from_neighbour(value, 3));
}

/// The same for every column of a run.
struct RowValue {
  f32 value;

  __device__ f32 operator[](int) const { return value; }
};

struct Moments {
  RowValue mean;
  RowValue scale;
};

/// The whole warp must call this together. Sums are taken around the first chunk's mean, which is within
/// sqrt(kChunks) deviations of the row's, so little cancels.
template <int kChunks>
__device__ Moments load_moments(const f32* statistics, u32 row, f32 epsilon) {
  constexpr f32 kPerColumn = 1.0F / (kChunks * kChunkColumns);
  const float2* chunks = reinterpret_cast<const float2*>(statistics) + u64{row} * kChunks;
  const f32 first_sum = chunks[0].x;
  f32 excess = 0;
  f32 spread = 0;
#pragma unroll
  for (int start = 0; start < kChunks; start += kChunkRuns) {
    const u32 own = threadIdx.x % kChunkRuns;
    const bool exists = start + kChunkRuns <= kChunks || start + own < kChunks;
    const float2 chunk = chunks[start + u64{exists ? own : 0}];
    const f32 offset = exists ? chunk.x - first_sum : 0;
    excess += offset;
    spread += exists ? fmaf(offset * (1.0F / kChunkColumns), offset, chunk.y) : 0;
  }
  constexpr f32 kInfinity = __builtin_bit_cast(f32, 0x7F800000U);
  const f32 shift = sum_over_chunk(excess) * kPerColumn;
  const f32 variance = sum_over_chunk(spread) * kPerColumn - shift * shift;
  return {{first_sum * (1.0F / kChunkColumns) + shift},
          {rsqrtf(variance + (variance > 0 ? epsilon : kInfinity))}};
}

/// Of the values as they are stored, in `Stored`. The chunk's four lanes must call this together.
template <class Stored>
__device__ void store_statistics(f32* statistics, u32 row, u32 run, u32 runs, const Run& exact) {
  const Run values = cast_lanes<f32, kRunColumns>(cast_lanes<Stored, kRunColumns>(exact));
  f32 sum = ((values[0] + values[1]) + (values[2] + values[3])) +
            ((values[4] + values[5]) + (values[6] + values[7]));
  f32 spreads[2] = {0, 0};
#pragma unroll
  for (int i = 0; i < kRunColumns; ++i) {
    const f32 offset = values[i] - sum * (1.0F / kRunColumns);
    spreads[i % 2] += offset * offset;
  }
  f32 spread = spreads[0] + spreads[1];
  // Lanes past the last row are absent, and a mask of just the four would cost a match on every call.
  const u32 lanes = __activemask();
  if ((~lanes >> (lane_index() & ~3U) & 0xFU) != 0) __trap();
#pragma unroll
  for (int distance = 1; distance < kChunkRuns; distance *= 2) {
    // Joining two equal parts adds the spread between their means.
    const f32 other = __shfl_xor_sync(lanes, sum, distance);
    spread += __shfl_xor_sync(lanes, spread, distance) +
              (sum - other) * (sum - other) * (0.5F / (distance * kRunColumns));
    sum += other;
  }
  if (run % kChunkRuns == 0)
    reinterpret_cast<float2*>(statistics)[(u64{row} * runs + run) / kChunkRuns] = {sum, spread};
}

}  // namespace hopper
