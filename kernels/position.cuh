// Argmax and argmin along the last axis, in one pass over memory. Runs are aligned in memory and not in the
// row, so any length moves 16 bytes at a time.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/elements.cuh"
#include "kernels/team.cuh"

/// Integers in the order of the floats, with NaN on top and both zeros alike.
__device__ inline u32 rank_of(f32 value) {
  const u32 bits = __float_as_uint(value == 0 ? 0 : value);
  return value != value ? ~0U : bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

/// The best element that one thread has met, in rising order of columns.
template <bool kSmallest, bool kLast>
struct Best {
  f32 value = -__uint_as_float(0x7f800000U);
  u32 column = 0;

  __device__ void meet(f32 element, int its_column) {
    const f32 rival = kSmallest ? -element : element;
    if (kLast ? rival >= value || rival != rival : !(rival <= value) && value == value) {
      value = rival;
      column = its_column;
    }
  }

  /// The greatest key of a row wins.
  __device__ u64 key() const { return static_cast<u64>(rank_of(value)) << 32 | (kLast ? column : ~column); }
  __device__ static u32 column_of(u64 key) { return static_cast<u32>(kLast ? key : ~key); }
};

/// `kMembers` neighbouring threads of a block of `kThreads` share a row, and each loads `kOwn` runs at a
/// time.
template <class T, int kThreads, int kMembers, int kOwn, bool kSmallest, bool kLast>
__device__ void find_positions(const T* x, i64* y, i64 rows, int row_length) {
  constexpr int kLanes = 16 / sizeof(T);
  constexpr int kStep = kMembers * kLanes;
  const i64 row = (static_cast<i64>(blockIdx.x) * kThreads + threadIdx.x) / kMembers;
  const int member = threadIdx.x % kMembers;
  // A team past the last row only takes part in the reduction.
  const int length = row < rows ? row_length : 0;
  const int lead = static_cast<int>(row * row_length % kLanes);
  const T* const start = x + row * row_length;
  const auto is_whole = [&](int column) { return column >= 0 && column + kLanes <= length; };
  allow_next_step();
  wait_for_previous_step();

  Best<kSmallest, kLast> best;
  for (int first = member * kLanes - lead; first < length; first += kOwn * kStep) {
    Vector<T, kLanes> runs[kOwn];
#pragma unroll
    for (int nth = 0; nth < kOwn; ++nth)
      runs[nth] = load_if<kLanes>(is_whole(first + nth * kStep), start + first + nth * kStep);
#pragma unroll
    for (int nth = 0; nth < kOwn; ++nth) {
      const int column = first + nth * kStep;
      if (is_whole(column)) {
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) best.meet(cast_to<f32>(runs[nth][lane]), column + lane);
      } else {
        for (int at = max(column, 0); at < min(column + kLanes, length); ++at)
          best.meet(cast_to<f32>(start[at]), at);
      }
    }
  }
  const u64 winner = reduce_team<1, kMembers, 1, kThreads>(Vector<u64, 1>{{best.key()}},
                                                           [](u64 a, u64 b) { return max(a, b); })[0];
  if (member == 0 && length > 0) y[row] = best.column_of(winner);
}
