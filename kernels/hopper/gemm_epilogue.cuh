// The two ways in which `gemm` finishes a tile. Each loads what the generated code needs when it is made,
// which is before the product starts if the registers allow.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/gemm_plan.cuh"

namespace hopper {

template <class Config>
using TileSums = Sums<Config::kColumns, typename Config::Sum>[Config::kSlabs];

/// The row within its tile of one of this thread's `2 * kSlabs` rows.
template <class Config>
__device__ u32 tile_row(int nth) {
  const u32 group = threadIdx.x / kGroupThreads % Config::kGroups;
  return (group * Config::kSlabs + nth / 2) * kSlabRows + fragment_row(nth % 2);
}

/// Each thread finishes the sums in its own registers.
template <class Config, class Fused>
class DirectEpilogue {
 public:
  __device__ DirectEpilogue(const Fused& fused, const GemmWork<Config>& work, const Tile& tile)
      : fused_(fused),
        tile_(tile),
        rows_(work.rows()),
        columns_(fused, tile.first_column / kRunColumns, Config::kRuns) {
#pragma unroll
    for (int nth = 0; nth < kOwnRows; ++nth) {
      result_rows_[nth] = work.result_row(tile.first_row + tile_row<Config>(nth));
      if constexpr (Config::kHalo) settle(result_rows_[nth]);
    }
    wait_for_previous_step();
#pragma unroll
    for (int nth = 0; nth < kOwnRows; ++nth) {
#pragma unroll
      for (int chunk = 0; chunk < Config::kChunks; ++chunk) {
        elements_[nth][chunk] = load_element(fused, result_rows_[nth], rows_, run(chunk));
      }
    }
  }

  __device__ void finish_tile(const TileSums<Config>& sums) const {
#pragma unroll
    for (int chunk = 0; chunk < Config::kChunks; ++chunk) {
      const auto per_column = columns_.of_chunk(chunk);
#pragma unroll
      for (int nth = 0; nth < kOwnRows; ++nth) {
        if (result_rows_[nth] >= rows_) continue;
        finish(fused_, result_rows_[nth], run(chunk), fragment_sums(sums[nth / 2], chunk, nth % 2),
               per_column, elements_[nth][chunk]);
      }
    }
  }

  __device__ void await_loads() const {
    if constexpr (sizeof(typename Fused::PerElement) % sizeof(u32) == 0) {
      u32 words[sizeof(elements_) / sizeof(u32)];
      memcpy(words, elements_, sizeof(words));
      u32 all = 0;
#pragma unroll
      for (const u32 word : words) all ^= word;
      settle(all);
    }
  }

 private:
  static constexpr int kOwnRows = 2 * Config::kSlabs;

  __device__ u32 run(int chunk) const { return tile_.first_column / kRunColumns + fragment_run(chunk); }

  const Fused& fused_;
  Tile tile_;
  u32 rows_;
  ColumnConstants<Fused> columns_;
  u32 result_rows_[kOwnRows];
  typename Fused::PerElement elements_[kOwnRows][Config::kChunks];
};

/// Each block of the cluster owns a strip of the tile's rows. All send it their partial sums for that strip,
/// and it adds them in a fixed order, so the result has the same bits on every run.
template <class Config, class Fused>
class SplitEpilogue {
 public:
  __device__ SplitEpilogue(const Fused& fused, const GemmWork<Config>& work, const Tile& tile,
                           const GemmMemory<Config>& memory)
      : fused_(fused),
        memory_(memory),
        tile_(tile),
        rows_(work.rows()),
        per_column_(fused.load_column(min(run(), fused.runs - 1))) {
#pragma unroll
    for (int nth = 0; nth < kOwnRows; ++nth) {
      const u32 owner = tile_row<Config>(nth) / kStripRows;
      const u32 first_item = tile_row<Config>(nth) % kStripRows * Config::kRuns + fragment_run(0);
      destinations_[nth] = in_block(shared_address(slot(rank(), 0, first_item)), owner);
      arrivals_[nth] = {in_block(memory.partials_arrived().address, owner)};
      settle(destinations_[nth], arrivals_[nth].address, run());
    }
#pragma unroll
    for (int nth = 0; nth < kOwnItems; ++nth) {
      result_rows_[nth] = work.result_row(tile.first_row + rank() * kStripRows + item(nth) / Config::kRuns);
      settle(result_rows_[nth]);
    }
    cluster_wait();
    wait_for_previous_step();
#pragma unroll
    for (int nth = 0; nth < kOwnItems; ++nth)
      elements_[nth] = load_element(fused, result_rows_[nth], rows_, run());
  }

  __device__ void finish_tile(const TileSums<Config>& sums) const {
    scatter(sums);
    // Every block waits, since none may end while others still send to it.
    memory_.partials_arrived().wait(0);
#pragma unroll
    for (int nth = 0; nth < kOwnItems; ++nth) {
      if (item(nth) >= kStripItems || result_rows_[nth] >= rows_) continue;
      finish(fused_, result_rows_[nth], run(), gather(item(nth)), per_column_, elements_[nth]);
    }
  }

 private:
  static constexpr int kOwnRows = 2 * Config::kSlabs;
  using Sum = typename Config::Sum;
  using Run = Vector<Sum, kRunColumns>;
  // An item is one run of one row of the strip.
  static constexpr int kThreads = Config::kGroups * kGroupThreads;
  static constexpr int kStripRows = Config::kRows / Config::kSplit;
  static constexpr int kStripItems = kStripRows * Config::kRuns;
  static constexpr int kOwnItems = (kStripItems + kThreads - 1) / kThreads;
  static_assert(kThreads % Config::kRuns == 0, "a thread's items share their columns");

  __device__ static u32 rank() { return blockIdx.x % Config::kSplit; }
  __device__ static u32 item(int nth) { return threadIdx.x + nth * kThreads; }
  __device__ u32 run() const { return tile_.first_column / kRunColumns + threadIdx.x % Config::kRuns; }

  /// The two halves of a run lie apart, so that neighbouring lanes use different banks.
  __device__ const uint4* slot(u32 sender, int half, u32 item) const {
    return memory_.scratch() + (2 * sender + half) * kStripItems + item;
  }

  __device__ void scatter(const TileSums<Config>& sums) const {
#pragma unroll
    for (int nth = 0; nth < kOwnRows; ++nth) {
#pragma unroll
      for (int chunk = 0; chunk < Config::kChunks; ++chunk) {
        const Run partial = fragment_sums(sums[nth / 2], chunk, nth % 2);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const u32 offset = (half * kStripItems + chunk * kChunkRuns) * sizeof(uint4);
          send(destinations_[nth] + offset, &partial[4 * half], arrivals_[nth]);
        }
      }
    }
  }

  __device__ Run gather(u32 item) const {
    Run total;
#pragma unroll
    for (int sender = 0; sender < Config::kSplit; ++sender) {
      const uint4 halves[] = {*slot(sender, 0, item), *slot(sender, 1, item)};
      const Run partial = bit_cast<Run>(halves);
#pragma unroll
      for (int i = 0; i < kRunColumns; ++i) total[i] = sender == 0 ? partial[i] : total[i] + partial[i];
    }
    return total;
  }

  const Fused& fused_;
  const GemmMemory<Config>& memory_;
  Tile tile_;
  u32 rows_;
  typename Fused::PerColumn per_column_;
  typename Fused::PerElement elements_[kOwnItems];
  u32 result_rows_[kOwnItems];
  u32 destinations_[kOwnRows];
  Barrier arrivals_[kOwnRows];
};

template <class Config, class Fused>
__device__ auto start_epilogue(const Fused& fused, const GemmWork<Config>& work, const Tile& tile,
                               const GemmMemory<Config>& memory) {
  if constexpr (Config::kSplit > 1) {
    return SplitEpilogue<Config, Fused>(fused, work, tile, memory);
  } else {
    return DirectEpilogue<Config, Fused>(fused, work, tile);
  }
}

}  // namespace hopper
