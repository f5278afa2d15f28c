// Stable sorts of rows. `Bits` is the unsigned type of an element's size, and `Order` says how it orders.
#pragma once

#include "kernels/primitives/joins.cuh"

namespace primitives {

/// A key with its place in the row. No two of a row are equal, so any sort of them is stable.
template <class Key>
struct alignas(2 * sizeof(Key)) Item {
  __device__ static Item last() { return {~Key(0), ~0U}; }
  __device__ bool operator<(const Item& other) const {
    if constexpr (sizeof(Key) == 4) {
      return (u64(key) << 32 | position) < (u64(other.key) << 32 | other.position);
    } else {
      return key < other.key || (key == other.key && position < other.position);
    }
  }

  Key key;
  u32 position;
};

/// Turns elements into unsigned keys that rise in the wanted order. `Infinity` is the greatest magnitude that
/// is not a NaN, or 0 for an integer.
template <class Bits, class KeyType, bool IsSigned, u64 Infinity>
struct Order {
  using Key = KeyType;
  static constexpr Bits kSign = Bits(Bits(1) << (8 * sizeof(Bits) - 1));
  static constexpr Bits kNan = Bits(~Bits(0));

  __device__ static Item<Key> load(const SortArguments& sort, u64 row, u32 position) {
    const Bits bits = static_cast<const Bits*>(sort.x)[row * sort.length + position];
    Bits key = IsSigned ? bits ^ kSign : bits;
    if constexpr (Infinity != 0) {
      const Bits magnitude = bits & ~kSign;
      key = magnitude > Infinity ? kNan : bits > kSign ? Bits(~bits) : Bits(bits | kSign);
    }
    return {sort.descending ? Bits(~key) : key, position};
  }

  __device__ static void store(const SortArguments& sort, u64 row, u32 rank, Item<Key> item) {
    if (rank >= sort.kept) return;
    const Bits key = Bits(sort.descending ? ~item.key : item.key);
    Bits bits = IsSigned ? key ^ kSign : key;
    if constexpr (Infinity != 0) {
      if (key < kSign) bits = Bits(~key);
      // Both zeros have one key, and so have all NaNs.
      if (key == kSign || key == kNan)
        bits = static_cast<const Bits*>(sort.x)[row * sort.length + item.position];
    }
    static_cast<Bits*>(sort.values)[row * sort.kept + rank] = bits;
    sort.positions[row * sort.kept + rank] = item.position;
  }
};

/// A bitonic sort of the items of each `team` threads, a power of two. The whole block calls it.
template <class Key>
__device__ inline Item<Key> sort_team(Item<Key> item, u32 team) {
  // Two buffers in turn, so that an exchange needs one barrier.
  __shared__ Item<Key> exchange[2][kSortThreads];
  u32 turn = 0;
  const auto settle = [&](Item<Key> other, u32 distance, bool rises) {
    if ((other < item) == (((threadIdx.x & distance) == 0) == rises)) item = other;
  };
  for (u32 run = 2; run <= team; run *= 2) {
    const bool rises = (threadIdx.x & run & (team - 1)) == 0;
    for (u32 distance = run / 2; distance >= kLanes; distance /= 2, turn ^= 1) {
      exchange[turn][threadIdx.x] = item;
      __syncthreads();
      settle(exchange[turn][threadIdx.x ^ distance], distance, rises);
    }
#pragma unroll
    for (u32 distance = kLanes / 2; distance > 0; distance /= 2) {
      if (distance >= run) continue;
      settle({__shfl_xor_sync(kAllLanes, item.key, distance),
              __shfl_xor_sync(kAllLanes, item.position, distance)},
             distance, rises);
    }
  }
  return item;
}

template <class Order>
__device__ inline void sort_short_rows(const SortArguments& sort) {
  using Entry = Item<typename Order::Key>;
  const u64 row = thread_in_grid() >> (__ffs(sort.team) - 1);
  const u32 position = threadIdx.x & (sort.team - 1);
  const bool exists = row < sort.rows && position < sort.length;
  const Entry item = sort_team(exists ? Order::load(sort, row, position) : Entry::last(), sort.team);
  if (exists) Order::store(sort, row, position, item);
}

/// The first few of a long row. The `kept`-th of any items of the row bounds those that are wanted, and among
/// the threads' own first items it is nearly always so tight that all within it fit in one block.
template <class Order>
__device__ inline void select_rows(const SortArguments& sort) {
  using Entry = Item<typename Order::Key>;
  // Apart, since items of 64-bit keys are padded, and before Hopper a kernel may declare only 48 KB.
  __shared__ typename Order::Key found_keys[kSortThreads];
  __shared__ u32 found_positions[kSortThreads];
  __shared__ Entry shared_bound;
  __shared__ u32 count;
  const auto for_own_items = [&](auto visit) {
    for (u32 first = threadIdx.x; first < sort.length; first += kTileItems * kSortThreads) {
      Entry items[kTileItems];
#pragma unroll
      for (u32 j = 0; j < kTileItems; ++j) {
        const u32 i = first + j * kSortThreads;
        items[j] = i < sort.length ? Order::load(sort, blockIdx.x, i) : Entry::last();
      }
#pragma unroll
      for (u32 j = 0; j < kTileItems; ++j) visit(items[j]);
    }
  };
  Entry item = Entry::last();
  for_own_items([&](Entry other) { item = other < item ? other : item; });
  u32 total = 0;
  do {
    item = sort_team(item, kSortThreads);
    if (threadIdx.x == sort.kept - 1) shared_bound = item;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    const Entry bound = shared_bound;
    for_own_items([&](Entry other) {
      if (bound < other) return;
      const u32 place = atomicAdd(&count, 1);
      if (place >= kSortThreads) return;
      found_keys[place] = other.key;
      found_positions[place] = other.position;
    });
    __syncthreads();
    total = count;
    item = threadIdx.x < total ? Entry{found_keys[threadIdx.x], found_positions[threadIdx.x]} : Entry::last();
  } while (total > kSortThreads);
  Order::store(sort, blockIdx.x, threadIdx.x, sort_team(item, total < 2 ? 1 : 2U << (31 - __clz(total - 1))));
}

template <class Order>
__device__ inline auto load_for_pass(const RadixArguments& pass, u64 row, u32 i) {
  const auto* from = static_cast<const Item<typename Order::Key>*>(pass.from);
  return from == nullptr ? Order::load(pass.sort, row, i) : from[row * pass.sort.length + i];
}

template <class Key>
__device__ inline u32 digit_of(Item<Key> item, u32 shift) {
  return u32(item.key >> shift) % kDigits;
}

template <class Order>
__device__ inline void count_digits(const RadixArguments& pass) {
  __shared__ u32 counts[kDigits];
  const Segment segment(pass.segments, pass.sort.length);
  if (threadIdx.x < kDigits) counts[threadIdx.x] = 0;
  __syncthreads();
  for (u32 first = segment.begin + threadIdx.x; first < segment.end; first += kTileItems * kRadixThreads) {
    u32 digits[kTileItems];
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j) {
      const u32 i = first + j * kRadixThreads;
      digits[j] =
          i < segment.end ? digit_of(load_for_pass<Order>(pass, segment.row, i), pass.shift) : kDigits;
    }
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j) {
      if (digits[j] < kDigits) atomicAdd(&counts[digits[j]], 1);
    }
  }
  __syncthreads();
  if (threadIdx.x < kDigits) pass.counts[u64(blockIdx.x) * kDigits + threadIdx.x] = counts[threadIdx.x];
}

/// The sum of the counts of the threads before this one.
__device__ inline u32 block_offset(u32 count) {
  const u32 scanned = warp_scan<Add>(count);
  return join_warps<Add>(scanned).before + scanned - count;
}

/// For thread d: where the segment's first item with digit d goes.
__device__ inline u32 first_place(const RadixArguments& pass, const Segment& segment) {
  u32 in_row = 0;
  u32 before = 0;
  if (threadIdx.x < kDigits) {
    const u32* counts = pass.counts + u64(blockIdx.x - segment.number) * kDigits + threadIdx.x;
#pragma unroll 8
    for (u32 other = 0; other < pass.segments.count; ++other) {
      const u32 count = counts[other * kDigits];
      in_row += count;
      before += other < segment.number ? count : 0;
    }
  }
  return block_offset(in_row) + before;
}

/// The lanes that have the same digit as this one.
__device__ inline u32 lanes_with(u32 digit) {
  u32 lanes = kAllLanes;
#pragma unroll
  for (u32 bit = 1; bit < kDigits; bit *= 2) {
    const u32 set = __ballot_sync(kAllLanes, (digit & bit) != 0);
    lanes &= (digit & bit) != 0 ? set : ~set;
  }
  return lanes;
}

/// Follows `count_digits`. Each warp ranks a run of the tile, and the runs are then put one after another.
/// The tile is ordered in shared memory first, so that neighbouring threads write neighbouring places.
template <class Order>
__device__ inline void place_digits(const RadixArguments& pass) {
  using Entry = Item<typename Order::Key>;
  constexpr u32 kWarps = kRadixThreads / kLanes;
  __shared__ u32 places[kWarps][kDigits];
  // From a place in the ordered tile to that in the row.
  __shared__ u32 shifts[kDigits];
  extern __shared__ __align__(16) u8 memory[];
  Entry* ordered = reinterpret_cast<Entry*>(memory);
  const Segment segment(pass.segments, pass.sort.length);
  u32 next_place = first_place(pass, segment);
  for (u32 tile = segment.begin; tile < segment.end; tile += kRadixThreads * kTileItems) {
    const u32 first = tile + warp() * kLanes * kTileItems + lane();
    // What lies past the end has the last digit, and so ranks after all else.
    Entry items[kTileItems];
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j) {
      const u32 i = first + j * kLanes;
      items[j] = i < segment.end ? load_for_pass<Order>(pass, segment.row, i) : Entry::last();
    }
    u32* own_places = places[warp()];
    for (u32 digit = lane(); digit < kDigits; digit += kLanes) own_places[digit] = 0;
    u32 ranks[kTileItems];
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j) {
      const u32 digit = digit_of(items[j], pass.shift);
      const u32 peers = lanes_with(digit);
      __syncwarp();
      ranks[j] = own_places[digit] + __popc(peers & ((1U << lane()) - 1));
      __syncwarp();
      if (peers >> lane() == 1) own_places[digit] = ranks[j] + 1;
    }
    __syncthreads();
    u32 total = 0;
    for (u32 w = 0; w < kWarps && threadIdx.x < kDigits; ++w) total += places[w][threadIdx.x];
    u32 in_tile = block_offset(total);
    if (threadIdx.x < kDigits) {
      shifts[threadIdx.x] = next_place - in_tile;
      next_place += total;
#pragma unroll
      for (u32 w = 0; w < kWarps; ++w) {
        const u32 count = places[w][threadIdx.x];
        places[w][threadIdx.x] = in_tile;
        in_tile += count;
      }
    }
    __syncthreads();
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j)
      ordered[own_places[digit_of(items[j], pass.shift)] + ranks[j]] = items[j];
    __syncthreads();
#pragma unroll
    for (u32 j = 0; j < kTileItems; ++j) {
      const u32 i = j * kRadixThreads + threadIdx.x;
      if (tile + i >= segment.end) continue;
      const Entry item = ordered[i];
      const u32 place = shifts[digit_of(item, pass.shift)] + i;
      if (pass.to == nullptr) {
        Order::store(pass.sort, segment.row, place, item);
      } else {
        static_cast<Entry*>(pass.to)[u64(segment.row) * pass.sort.length + place] = item;
      }
    }
  }
}

}  // namespace primitives
