// The ways in which a scan or a scatter joins elements, and scans over a warp or a block.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/elements.cuh"
#include "kernels/primitives/arguments.cuh"

namespace primitives {

inline constexpr u32 kLanes = 32;
inline constexpr u32 kAllLanes = ~0U;

__device__ inline u32 lane() { return threadIdx.x % kLanes; }
__device__ inline u32 warp() { return threadIdx.x / kLanes; }
__device__ inline u64 thread_in_grid() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }

/// The greatest value of a type; its complement or negative is the least.
template <class T>
__device__ inline T greatest() {
  if constexpr (is_float<T>) {
    return T(__int_as_float(0x7f800000));
  } else {
    return T(~0ULL >> (64 - 8 * sizeof(T) + (is_signed_integer<T> ? 1 : 0)));
  }
}

struct Add {
  template <class T>
  static __device__ T identity() {
    return T(0);
  }
  template <class T>
  static __device__ T join(T a, T b) {
    return op::add(a, b);
  }
};

struct Multiply {
  template <class T>
  static __device__ T identity() {
    return T(1);
  }
  template <class T>
  static __device__ T join(T a, T b) {
    return op::multiply(a, b);
  }
};

struct Minimum {
  template <class T>
  static __device__ T identity() {
    return greatest<T>();
  }
  template <class T>
  static __device__ T join(T a, T b) {
    return b != b || b < a ? b : a;
  }
};

struct Maximum {
  template <class T>
  static __device__ T identity() {
    if constexpr (is_float<T>) {
      return -greatest<T>();
    } else {
      return T(~greatest<T>());
    }
  }
  template <class T>
  static __device__ T join(T a, T b) {
    return b != b || b > a ? b : a;
  }
};

struct Replace {
  template <class T>
  static __device__ T join(T /*old*/, T update) {
    return update;
  }
};

/// Joins the values of this lane and of those before it.
template <class Join, class T>
__device__ inline T warp_scan(T value) {
#pragma unroll
  for (u32 step = 1; step < kLanes; step *= 2) {
    const T before = T(__shfl_up_sync(kAllLanes, value, step));
    if (lane() >= step) value = Join::join(before, value);
  }
  return value;
}

template <class T>
struct Prefix {
  T before;
  T total;
};

/// From each warp's total, in its last lane: what the warps before this one give, and what all give.
template <class Join, class T>
__device__ inline Prefix<T> join_warps(T warp_total) {
  __shared__ T totals[kLanes];
  const T identity = Join::template identity<T>();
  __syncthreads();
  if (lane() == kLanes - 1) totals[warp()] = warp_total;
  __syncthreads();
  const T scanned = warp_scan<Join>(lane() < blockDim.x / kLanes ? totals[lane()] : identity);
  const T before = T(__shfl_sync(kAllLanes, scanned, (warp() + kLanes - 1) % kLanes));
  return {warp() == 0 ? identity : before, T(__shfl_sync(kAllLanes, scanned, kLanes - 1))};
}

/// Joins `load(i)` for i in [begin, end), in an order that depends only on those and the block's size.
template <class Join, class T, class Load>
__device__ inline T block_reduce(u32 begin, u32 end, Load load) {
  T total = Join::template identity<T>();
#pragma unroll 4
  for (u32 i = begin + threadIdx.x; i < end; i += blockDim.x) total = Join::join(total, load(i));
  return join_warps<Join>(warp_scan<Join>(total)).total;
}

/// The row and the elements of this block's segment.
struct Segment {
  __device__ Segment(Segments segments, u32 length)
      : row(blockIdx.x / segments.count),
        number(blockIdx.x % segments.count),
        begin(number * segments.size),
        end(min(begin + segments.size, length)) {}

  u32 row;
  u32 number;
  u32 begin;
  u32 end;
};

}  // namespace primitives
