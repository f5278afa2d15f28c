// Scatters without float atomics: the updates of one element are joined in their order, by one thread at a
// time. `T` is the stored type, and `Total` the one that accumulates.
#pragma once

#include "kernels/primitives/joins.cuh"

namespace primitives {

template <class To, class From>
__device__ inline To held_as(From value) {
  if constexpr (is_same<To, From>) {
    return value;
  } else {
    return cast_to<To>(value);
  }
}

/// The position that an element of the index names, or `length` after a fault.
__device__ inline u32 target_at(const ScatterArguments& scatter, u64 place) {
  i64 position = scatter.index[place];
  if (scatter.wraps && position < 0) position += scatter.length;
  if (u64(position) < scatter.length) return u32(position);
  *scatter.fault.flag = scatter.fault.code;
  return scatter.length;
}

/// The element of the updates that this thread stands for.
struct Update {
  __device__ explicit Update(const ScatterArguments& scatter) {
    const u32 rest = u32(thread_in_grid()) / scatter.inner;
    inner = u32(thread_in_grid()) % scatter.inner;
    number = rest % scatter.count;
    outer = rest / scatter.count;
    index_outer = scatter.index_outer == 1 ? 0 : outer;
    index_inner = scatter.index_inner == 1 ? 0 : inner;
  }

  /// In a tensor [outer, length, inner].
  __device__ u64 place(u32 along, u32 length, u32 inners) const {
    return (u64(outer) * length + along) * inners + inner;
  }

  u32 outer;
  u32 number;
  u32 inner;
  u32 index_outer;
  u32 index_inner;
};

/// Each update looks at all the others of its line, and the first for each element applies them all.
template <class T, class Total, class Join>
__device__ inline void scatter_few(const ScatterArguments& scatter) {
  const Update own(scatter);
  if (own.outer >= scatter.outer) return;
  const auto target_of = [&](u32 number) {
    return target_at(scatter,
                     (u64(own.index_outer) * scatter.count + number) * scatter.index_inner + own.index_inner);
  };
  const u32 target = target_of(own.number);
  if (target == scatter.length) return;
  T& element = static_cast<T*>(scatter.result)[own.place(target, scatter.length, scatter.inner)];
  const T* updates = static_cast<const T*>(scatter.updates);
  if constexpr (is_same<Join, Replace>) {
    const T update = updates[own.place(own.number, scatter.count, scatter.inner)];
    for (u32 later = own.number + 1; later < scatter.count; ++later) {
      if (target_of(later) == target) return;
    }
    element = update;
  } else {
    Total total = held_as<Total>(element);
    for (u32 other = 0; other < scatter.count; ++other) {
      if (target_of(other) != target) continue;
      if (other < own.number) return;
      total = Join::join(total, held_as<Total>(updates[own.place(other, scatter.count, scatter.inner)]));
    }
    element = held_as<T>(total);
  }
}

/// A block holds one line in shared memory. Updates bid for their elements, and the earliest bid wins a
/// round.
template <class T, class Total, class Join>
__device__ inline void scatter_lines(const ScatterArguments& scatter) {
  constexpr u32 kNobody = ~0U;
  extern __shared__ __align__(16) u8 memory[];
  Total* line = reinterpret_cast<Total*>(memory);
  u32* bids = reinterpret_cast<u32*>(memory + (scatter.length * sizeof(Total) + 3) / 4 * 4);
  const u64 start = u64(blockIdx.x) * scatter.length;
  const u64 first_update = u64(blockIdx.x) * scatter.count;
  const auto target_of = [&](u32 number) {
    return number < scatter.count ? target_at(scatter, (scatter.index_outer == 1 ? 0 : first_update) + number)
                                  : scatter.length;
  };
  const auto update_of = [&](u32 number) {
    return number < scatter.count
               ? held_as<Total>(static_cast<const T*>(scatter.updates)[first_update + number])
               : Total();
  };
  u32 next_target = target_of(threadIdx.x);
  Total next_update = update_of(threadIdx.x);
#pragma unroll 4
  for (u32 i = threadIdx.x; i < scatter.length; i += blockDim.x) {
    line[i] = held_as<Total>(static_cast<const T*>(scatter.data)[start + i]);
    bids[i] = kNobody;
  }
  __syncthreads();
  for (u32 first = 0; first < scatter.count; first += blockDim.x) {
    const u32 target = next_target;
    const Total update = next_update;
    next_target = target_of(first + blockDim.x + threadIdx.x);
    next_update = update_of(first + blockDim.x + threadIdx.x);
    bool waits = target < scatter.length;
    do {
      if (waits) atomicMin(&bids[target], threadIdx.x);
      __syncthreads();
      if (waits && atomicCAS(&bids[target], threadIdx.x, kNobody) == threadIdx.x) {
        line[target] = Join::join(line[target], update);
        waits = false;
      }
    } while (__syncthreads_or(waits));
  }
  for (u32 i = threadIdx.x; i < scatter.length; i += blockDim.x)
    static_cast<T*>(scatter.result)[start + i] = held_as<T>(line[i]);
}

/// Makes rows of the index's lines, to be sorted.
__device__ inline void list_targets(const ScatterArguments& scatter) {
  const u32 place = u32(thread_in_grid());
  const u32 rest = place / scatter.index_inner;
  const u64 outer = rest / scatter.count;
  if (outer >= scatter.index_outer) return;
  const u64 row = outer * scatter.index_inner + place % scatter.index_inner;
  scatter.targets[row * scatter.count + rest % scatter.count] = target_at(scatter, place);
}

/// Once they are sorted, the updates of an element are a run, and the run's first thread applies them.
template <class T, class Total, class Join>
__device__ inline void scatter_sorted(const ScatterArguments& scatter) {
  const Update own(scatter);
  if (own.outer >= scatter.outer) return;
  const u64 row = (u64(own.index_outer) * scatter.index_inner + own.index_inner) * scatter.count;
  const u32* targets = scatter.targets + row;
  const u32 target = targets[own.number];
  if (target == scatter.length) return;
  T& element = static_cast<T*>(scatter.result)[own.place(target, scatter.length, scatter.inner)];
  const auto update_at = [&](u32 rank) {
    return static_cast<const T*>(
        scatter.updates)[own.place(u32(scatter.order[row + rank]), scatter.count, scatter.inner)];
  };
  if constexpr (is_same<Join, Replace>) {
    if (own.number + 1 == scatter.count || targets[own.number + 1] != target) element = update_at(own.number);
  } else if (own.number == 0 || targets[own.number - 1] != target) {
    Total total = held_as<Total>(element);
    for (u32 rank = own.number; rank < scatter.count && targets[rank] == target; ++rank)
      total = Join::join(total, held_as<Total>(update_at(rank)));
    element = held_as<T>(total);
  }
}

/// A thread for each 16 bytes. As a kernel, unlike a copy node, it overlaps its neighbours in a graph.
__device__ inline void copy(const CopyArguments& bytes) {
  const u64 start = thread_in_grid() * sizeof(uint4);
  if (start + sizeof(uint4) <= bytes.bytes) {
    static_cast<uint4*>(bytes.to)[thread_in_grid()] = static_cast<const uint4*>(bytes.from)[thread_in_grid()];
    return;
  }
  for (u64 i = start; i < bytes.bytes; ++i)
    static_cast<u8*>(bytes.to)[i] = static_cast<const u8*>(bytes.from)[i];
}

__device__ inline void check(const AssertionArguments& assertion) {
  *assertion.copy = *assertion.condition;
  // What follows a failed assertion may well fault too, but so may this one after another.
  if (!*assertion.condition && *assertion.fault.flag == 0) *assertion.fault.flag = assertion.fault.code;
}

}  // namespace primitives
