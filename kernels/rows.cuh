// A team of threads takes a row through several reductions and then writes its results, so that only the
// first pass waits for memory. Where a thread's share is one batch of loads and the team lies in a warp, the
// compiler keeps the row in registers; otherwise the later passes find it in the cache.
//
// A *place* is what a thread handles at once: neighbours in one row, or the same element of neighbouring
// rows.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/elements.cuh"
#include "kernels/team.cuh"

/// One value for all the lanes of a place.
template <class T>
struct Uniform {
  T value;

  __device__ T operator[](int) const { return value; }
};

/// `Members` threads, `Stride` apart in a block of `Threads`, share each row; or so many in each of a
/// cluster's `Blocks`, which keeps few enough long rows open for the cache to hold them. The counts of rows
/// and places are literals, except in a general kernel. A pass is `Whole` if its places fill the last batch.
template <int Members, int Stride, int Threads, int Blocks>
class RowTeam {
 public:
  /// Waits for all of the cluster's blocks, and for what they have written to each other.
  __device__ static void meet() {
    if constexpr (Blocks > 1) asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
  }

  /// Threads past the last row repeat it, so that every thread takes part in the reductions.
  __device__ static u32 row(u32 rows) { return min(own_row(), rows - 1); }

  /// Of `places` terms, in batches of `Batch` for each member. The lanes are separate rows unless `Along`.
  template <int Batch, bool Whole, bool Along, class T, class Term, class Combine>
  __device__ static auto reduce(u32 places, T identity, Term term, Combine combine) {
    decltype(term(0)) partial;
    constexpr int lanes = sizeof(partial) / sizeof(T);
#pragma unroll
    for (T& total : partial.lanes) total = identity;
#pragma unroll 1
    for (u32 first = 0; first < places; first += Batch * all_members) {
#pragma unroll
      for (int nth = 0; nth < Batch; ++nth) {
        const u32 place = first + nth * all_members + member();
        const auto terms = term(clamped<Whole>(place, places));
#pragma unroll
        for (int i = 0; i < lanes; ++i)
          partial[i] = exists<Whole>(place, places) ? combine(partial[i], terms[i]) : partial[i];
      }
    }
    const auto totals =
        to_all_members(reduce_team<Along ? 1 : lanes, Members, Stride, Threads>(partial, combine), combine);
    if constexpr (Along) {
      return Uniform<T>{totals[0]};
    } else {
      return totals;
    }
  }

  /// A batch is computed before any of it is stored, since loads cannot pass a store.
  template <int Batch, bool Whole, class Compute, class Store>
  __device__ static void finish(u32 rows, u32 places, Compute compute, Store store) {
#pragma unroll 1
    for (u32 first = 0; first < places; first += Batch * all_members) {
      decltype(compute(0)) results[Batch];
#pragma unroll
      for (int nth = 0; nth < Batch; ++nth)
        results[nth] = compute(clamped<Whole>(first + nth * all_members + member(), places));
#pragma unroll
      for (int nth = 0; nth < Batch; ++nth) {
        const u32 place = first + nth * all_members + member();
        if (exists<Whole>(place, places) && own_row() < rows) store(place, results[nth]);
      }
    }
  }

 private:
  static constexpr int span = Members * Stride;
  static constexpr int all_members = Members * Blocks;
  static_assert(Blocks == 1 || span == Threads);

  __device__ static u32 member() { return blockIdx.x % Blocks * Members + threadIdx.x / Stride % Members; }
  __device__ static u32 own_row() {
    return (blockIdx.x / Blocks * (Threads / span) + threadIdx.x / span) * Stride + threadIdx.x % Stride;
  }

  template <bool Whole>
  __device__ static bool exists(u32 place, u32 places) {
    return Whole || place < places;
  }
  template <bool Whole>
  __device__ static u32 clamped(u32 place, u32 places) {
    return exists<Whole>(place, places) ? place : places - 1;
  }

  /// Within a warp every member has the totals already. Each `Combine` gets an array of its own.
  template <class Totals, class Combine>
  __device__ static Totals to_all_members(const Totals& totals, Combine combine) {
    if constexpr (Blocks > 1) {
      return over_cluster(totals, combine);
    } else if constexpr (span <= 32) {
      return totals;
    } else {
      __shared__ Totals of_teams[Threads / span][Stride];
      Totals& shared = of_teams[threadIdx.x / span][threadIdx.x % Stride];
      if (member() == 0) shared = totals;
      __syncthreads();
      return shared;
    }
  }

  /// Each block sends its totals to all, and all combine them in the same order.
  template <class T, int N, class Combine>
  __device__ static Vector<T, N> over_cluster(const Vector<T, N>& own, Combine combine) {
    __shared__ Vector<T, N> by_block[Blocks][Stride];
    if (threadIdx.x < Stride) {
#pragma unroll
      for (u32 block = 0; block < Blocks; ++block) {
        Vector<T, N>* slot;
        asm("mapa.u64 %0, %1, %2;"
            : "=l"(slot)
            : "l"(&by_block[blockIdx.x % Blocks][threadIdx.x]), "r"(block));
        *slot = own;
      }
    }
    meet();
    Vector<T, N> totals = by_block[0][threadIdx.x % Stride];
#pragma unroll
    for (int block = 1; block < Blocks; ++block) {
#pragma unroll
      for (int i = 0; i < N; ++i) totals[i] = combine(totals[i], by_block[block][threadIdx.x % Stride][i]);
    }
    return totals;
  }
};
