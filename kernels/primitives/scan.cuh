// Scans, and the compaction that rests on one. `T` is the stored type, and `Total` the one that accumulates.
#pragma once

#include "kernels/primitives/joins.cuh"

namespace primitives {

/// Scans [begin, end) tile by tile, by the whole block or by each warp alone. Calls `store(i, before, after)`
/// with the totals that leave element i out and that take it in, and returns the last.
template <class Join, bool ByBlock, class Total, class Load, class Store>
__device__ inline Total scan_range(u32 begin, u32 end, Total carry, Load load, Store store) {
  const Total identity = Join::template identity<Total>();
  const u32 own_offset = (ByBlock ? warp() * kLanes * kTileItems : 0) + lane();
  for (u32 tile = begin; tile < end; tile += (ByBlock ? blockDim.x : kLanes) * kTileItems) {
    Total items[kTileItems];
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j) {
      const u32 i = tile + own_offset + j * kLanes;
      items[j] = i < end ? load(i) : identity;
    }
    Total warp_total = identity;
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j) {
      items[j] = Join::join(warp_total, warp_scan<Join>(items[j]));
      warp_total = Total(__shfl_sync(kAllLanes, items[j], kLanes - 1));
    }
    Prefix<Total> prefix{identity, warp_total};
    if constexpr (ByBlock) prefix = join_warps<Join>(warp_total);
    const Total start = Join::join(carry, prefix.before);
    Total last = start;
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j) {
      const u32 i = tile + own_offset + j * kLanes;
      const Total after = Join::join(start, items[j]);
      // Lane 0 gets the last lane's, which it needs for its next item.
      const Total neighbour = Total(__shfl_sync(kAllLanes, after, (lane() + kLanes - 1) % kLanes));
      if (i < end) store(i, lane() == 0 ? last : neighbour, after);
      last = neighbour;
    }
    carry = Join::join(carry, prefix.total);
  }
  return carry;
}

/// One line of a scan, in the order that it is scanned.
template <class T, class Total>
struct Line {
  __device__ u64 place(u32 i) const { return start + u64(scan.reverse ? scan.length - 1 - i : i) * stride; }
  __device__ Total operator()(u32 i) const { return cast_to<Total>(static_cast<const T*>(scan.x)[place(i)]); }
  __device__ void operator()(u32 i, Total before, Total after) const {
    static_cast<T*>(scan.y)[place(i)] = cast_to<T>(scan.exclusive ? before : after);
  }

  const ScanArguments& scan;
  u64 start;
  u32 stride;
};

template <class T, class Total, class Join>
__device__ inline void total_segments(const ScanArguments& scan) {
  const Segment segment(scan.segments, scan.length);
  const Line<T, Total> line{scan, u64(segment.row) * scan.length, 1};
  const Total total = block_reduce<Join, Total>(segment.begin, segment.end, line);
  if (threadIdx.x == 0) static_cast<Total*>(scan.totals)[blockIdx.x] = total;
}

/// Follows `total_segments`, unless each row is one segment.
template <class T, class Total, class Join>
__device__ inline void scan_segments(const ScanArguments& scan) {
  const Segment segment(scan.segments, scan.length);
  const Line<T, Total> line{scan, u64(segment.row) * scan.length, 1};
  Total carry = Join::template identity<Total>();
  if (segment.number > 0) {
    carry = block_reduce<Join, Total>(blockIdx.x - segment.number, blockIdx.x,
                                      [&](u32 i) { return static_cast<const Total*>(scan.totals)[i]; });
  }
  scan_range<Join, true>(segment.begin, segment.end, carry, line, line);
}

template <class T, class Total, class Join>
__device__ inline void scan_by_warps(const ScanArguments& scan) {
  const u64 row = thread_in_grid() / kLanes;
  const Line<T, Total> line{scan, row * scan.length, 1};
  if (row < scan.outer) scan_range<Join, false>(0, scan.length, Join::template identity<Total>(), line, line);
}

/// A thread for each line, which suits lines that lie side by side.
template <class T, class Total, class Join>
__device__ inline void scan_by_threads(const ScanArguments& scan) {
  const u64 outer = thread_in_grid() / scan.inner;
  if (outer >= scan.outer) return;
  const Line<T, Total> line{scan, outer * scan.length * scan.inner + thread_in_grid() % scan.inner,
                            scan.inner};
  Total total = Join::template identity<Total>();
  for (u32 first = 0; first < scan.length; first += kTileItems) {
    // Loading ahead, since a store might change what the next load reads for all that the compiler knows.
    Total items[kTileItems];
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j) items[j] = line(min(first + j, scan.length - 1));
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j) {
      const Total before = total;
      total = Join::join(total, items[j]);
      if (first + j < scan.length) line(first + j, before, total);
    }
  }
}

/// Follows `total_segments` over the mask, unless that is one segment.
__device__ inline void compact(const CompactionArguments& compaction) {
  const Segment segment(compaction.segments, compaction.length);
  const auto total_of = [&](u32 i) { return compaction.totals[i]; };
  const bool is_alone = compaction.segments.count == 1;
  const u32 carry = is_alone ? 0 : block_reduce<Add, u32>(0, segment.number, total_of);
  u32 count = scan_range<Add, true>(
      segment.begin, segment.end, carry, [&](u32 i) { return u32(compaction.mask[i]); },
      [&](u32 i, u32 before, u32 after) {
        if (after != before && before < compaction.limit) compaction.positions[before] = i;
      });
  if (!is_alone) count = block_reduce<Add, u32>(0, compaction.segments.count, total_of);
  for (u64 i = count + thread_in_grid(); i < compaction.limit; i += gridDim.x * blockDim.x)
    compaction.positions[i] = 0;
  if (thread_in_grid() == 0) *compaction.count = min(count, compaction.limit);
}

}  // namespace primitives
