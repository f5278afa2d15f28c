// Softmax and argmax along the last axis. A team of `kMembers` neighbouring threads takes a row in chunks of
// `kOwn` runs a thread, so a row of one chunk passes over memory once. Runs are aligned in memory and not in
// the row, so any length moves 16 bytes at a time.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/elements.cuh"

namespace last_axis {

constexpr int kWarp = 32;

__device__ inline f32 infinity() { return __uint_as_float(0x7f800000U); }
__device__ inline f32 quick_exp(f32 x) { return power_of_two(x * 1.44269504F); }

/// Every member gets the result. A team of more than a warp is a whole block.
template <int kMembers, class Value, class Combine>
__device__ Value over_team(Value value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < kMembers && distance < kWarp; distance *= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  if constexpr (kMembers > kWarp) {
    // Each call has a `Combine` of its own type, and so an array of its own.
    __shared__ Value by_warp[kMembers / kWarp];
    if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = value;
    __syncthreads();
    return over_team<kMembers / kWarp>(by_warp[threadIdx.x % (kMembers / kWarp)], combine);
  }
  return value;
}

/// One thread's share of a row.
template <class T, int kMembers, int kOwn>
struct Share {
  static constexpr int kLanes = 16 / sizeof(T);
  static constexpr int kChunk = kMembers * kOwn * kLanes;
  using Run = Vector<T, kLanes>;

  i64 row;
  /// 0 for a team past the last row, which only takes part in the shuffles.
  int length;
  i64 start;
  /// How far the first run begins before the row.
  int lead;
  Run runs[kOwn];

  __device__ Share(i64 rows, int row_length)
      : row((static_cast<i64>(blockIdx.x) * blockDim.x + threadIdx.x) / kMembers),
        length(row < rows ? row_length : 0),
        start(row * row_length),
        lead(static_cast<int>(start % kLanes)) {}

  __device__ int chunks() const { return (lead + length + kChunk - 1) / kChunk; }
  /// Of a run's first lane.
  __device__ int column(int chunk, int nth) const {
    return chunk * kChunk + (nth * kMembers + static_cast<int>(threadIdx.x % kMembers)) * kLanes - lead;
  }
  __device__ bool has(int column) const { return static_cast<u32>(column) < static_cast<u32>(length); }
  __device__ bool is_whole(int first) const { return first >= 0 && first + kLanes <= length; }

  __device__ void load(const T* x, int chunk, f32 outside) {
#pragma unroll
    for (int nth = 0; nth < kOwn; ++nth)
      runs[nth] = load_if<kLanes>(is_whole(column(chunk, nth)), x + start + column(chunk, nth));
#pragma unroll
    for (int nth = 0; nth < kOwn; ++nth) {
      const int first = column(chunk, nth);
      if (is_whole(first)) continue;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        runs[nth][lane] = has(first + lane) ? x[start + first + lane] : cast_to<T>(outside);
    }
  }

  template <class Function>
  __device__ void store(T* y, int chunk, Function function) const {
#pragma unroll
    for (int nth = 0; nth < kOwn; ++nth) {
      const int first = column(chunk, nth);
      if (first >= length) return;
      Run result;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        result[lane] = cast_to<T>(function(cast_to<f32>(runs[nth][lane])));
      if (is_whole(first)) {
        store_run(y + start + first, result);
        continue;
      }
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (has(first + lane)) y[start + first + lane] = result[lane];
      }
    }
  }

  /// Calls `visit(value, column)` in rising order.
  template <class Visit>
  __device__ void for_each(int chunk, Visit visit) const {
#pragma unroll
    for (int nth = 0; nth < kOwn; ++nth) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        visit(cast_to<f32>(runs[nth][lane]), column(chunk, nth) + lane);
    }
  }
};

/// The sum of exp(x - peak) so far. For a logarithm, the terms that are 1 are kept apart from the tiny ones.
struct Powers {
  f32 peak = -3.40282347e38F;
  f32 ones = 0;
  f32 others = 0;

  __device__ void raise_to(f32 higher) {
    if (higher == peak) return;
    others = (others + ones) * quick_exp(peak - higher);
    ones = 0;
    peak = higher;
  }
};

template <class T, int kMembers, int kOwn, bool kLog>
__device__ void softmax(const T* x, T* y, i64 rows, int length) {
  Share<T, kMembers, kOwn> share(rows, length);
  allow_next_step();
  wait_for_previous_step();
  Powers powers;
  for (int chunk = 0; chunk < share.chunks(); ++chunk) {
    share.load(x, chunk, -infinity());
    // A NaN is passed over here, and reaches the sum.
    f32 peak = powers.peak;
    share.for_each(chunk, [&](f32 value, int) { peak = fmaxf(peak, value); });
    powers.raise_to(peak);
    share.for_each(chunk, [&](f32 value, int) {
      const bool is_one = kLog && value - peak == 0;
      if (is_one) powers.ones += 1;
      powers.others += is_one ? 0 : quick_exp(value - peak);
    });
  }
  powers.raise_to(over_team<kMembers>(powers.peak, [](f32 a, f32 b) { return fmaxf(a, b); }));
  f32 total = over_team<kMembers>(powers.others, [](f32 a, f32 b) { return a + b; });
  if constexpr (kLog) total += over_team<kMembers>(powers.ones, [](f32 a, f32 b) { return a + b; }) - 1;
  const f32 finish = kLog ? log1pf(total) : 1 / total;

  // The last chunk is still in registers.
  for (int chunk = share.chunks() - 1; chunk >= 0; --chunk) {
    share.store(y, chunk, [&](f32 value) {
      return kLog ? value - powers.peak - finish : quick_exp(value - powers.peak) * finish;
    });
    if (chunk > 0) share.load(x, chunk - 1, -infinity());
  }
}

/// Integers in the order of the floats, with NaN on top and both zeros alike.
__device__ inline u32 rank_of(f32 value) {
  const u32 bits = __float_as_uint(value == 0 ? 0 : value);
  return value != value ? ~0U : bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

template <class T, int kMembers, int kOwn, bool kSmallest, bool kLast>
__device__ void position(const T* x, i64* y, i64 rows, int length) {
  Share<T, kMembers, kOwn> share(rows, length);
  allow_next_step();
  wait_for_previous_step();
  f32 best = -infinity();
  u32 place = 0;
  for (int chunk = 0; chunk < share.chunks(); ++chunk) {
    share.load(x, chunk, kSmallest ? infinity() : -infinity());
    share.for_each(chunk, [&](f32 stored, int column) {
      const f32 value = kSmallest ? -stored : stored;
      if (kLast ? (value >= best || value != value) && share.has(column) : !(value <= best) && best == best) {
        best = value;
        place = column;
      }
    });
  }
  const u64 key = static_cast<u64>(rank_of(best)) << 32 | (kLast ? place : ~place);
  const u32 winner = static_cast<u32>(over_team<kMembers>(key, [](u64 a, u64 b) { return max(a, b); }));
  if (threadIdx.x % kMembers == 0 && share.length > 0) y[share.row] = kLast ? winner : ~winner;
}

}  // namespace last_axis
