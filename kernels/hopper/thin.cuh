// A product with few columns whose rows come through generated code, such as a 1x1 convolution of a gated
// tensor, and perhaps a second product of its result. A thread block keeps its columns' weights in shared
// memory, and each thread computes its own part of the rows straight into the registers that `mma` reads.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/mma.cuh"
#include "kernels/hopper/tma.cuh"

namespace hopper {

/// `Source` is a tail that ignores its sums.
template <class Element, ThinGeometry kGeometry, class Source, class First, class Second>
class Thin {
 public:
  __device__ Thin(int rows, const Source& source, const First& first, const Second& second, char* memory)
      : rows_(rows), source_(source), first_(first), second_(second), memory_(memory) {}

  __device__ void run(const char* weights, const char* second_weights) {
    allow_next_step();
    if (threadIdx.x == 0) load_weights(weights, second_weights);
    if constexpr (kGeometry.exchanges()) {
#pragma unroll
      for (int round = 0; round < kRounds; ++round)
        first_columns_[round] = load_column(first_, locate(round).run);
    }
    second_column_ = load_column(second_, second_run());
    __syncthreads();
    wait_for_previous_step();

#pragma unroll 1
    for (u32 block = blockIdx.x / kColumnBlocks; block < row_blocks(); block += gridDim.x / kColumnBlocks) {
      // From the last rows, which the step before has just left in L2.
      const u32 first_row = (row_blocks() - 1 - block) * kGrid.rows();
      if constexpr (kGeometry.exchanges()) {
        run_together(first_row);
      } else {
        run_alone(first_row + warp_ * kGrid.warp_rows());
      }
    }
  }

 private:
  using Sums = TileSums[kGeometry.grid.row_tiles][kGeometry.grid.column_tiles];

  static constexpr WarpGrid kGrid = kGeometry.grid;
  static constexpr bool kHasSecond = kGeometry.second_columns > 0;
  static constexpr int kColumnBlocks = kGeometry.column_blocks();
  static constexpr int kThreads = kGeometry.warps() * kWarpThreads;
  static constexpr int kHalves = 2 * kGrid.row_tiles;
  static constexpr int kOwnSpans = pieces(kGeometry.spans(), kGeometry.depth_warps);
  static constexpr int kSpanRuns = kSpanChannels / kRunColumns;
  /// The runs of a block's result, which its threads finish in rounds after an exchange.
  static constexpr int kRuns = kGrid.rows() * kGeometry.block_columns() / kTileRun;
  static constexpr int kRounds = pieces(kRuns, kThreads);

  struct Place {
    u32 row, run;
  };

  /// A geometry of no rows leaves them to the argument.
  __device__ int row_count() const { return kGeometry.rows > 0 ? kGeometry.rows : rows_; }
  __device__ u32 row_blocks() const { return pieces(row_count(), kGrid.rows()); }
  __device__ static u32 column_block() { return blockIdx.x % kColumnBlocks; }
  __device__ static u32 first_run() {
    return kHasSecond ? 0 : column_block() * kGrid.column_tiles * kTileRuns;
  }
  __device__ u32 second_run() const {
    return (column_block() * kGeometry.warps() + warp_) * kTileRuns + tile_run();
  }
  /// Exchanged sums lie as [half of a row tile][column tile][lane].
  __device__ static Place locate(int round) {
    const u32 piece = (threadIdx.x + round * kThreads) / kWarpThreads;
    return {piece / kGrid.column_tiles * 8 + tile_row(0),
            first_run() + piece % kGrid.column_tiles * kTileRuns + tile_run()};
  }

  __device__ Barrier weights_arrived() const { return {shared_address(memory_)}; }
  __device__ const char* first_weights() const { return memory_ + kCopyAlignment; }
  __device__ const char* second_weights() const { return first_weights() + kGeometry.weight_bytes(); }
  __device__ TileRun* partials() const {
    return reinterpret_cast<TileRun*>(memory_ + kGeometry.partials_offset());
  }
  __device__ Element* hidden() const {
    return reinterpret_cast<Element*>(memory_ + kGeometry.hidden_offset());
  }

  __device__ void load_weights(const char* first, const char* second) const {
    constexpr u32 kBytes = kGeometry.weight_bytes();
    constexpr u32 kSecondBytes = kGeometry.second_weight_bytes();
    weights_arrived().init(1);
    publish_barriers();
    weights_arrived().arrive_and_expect(kBytes + kSecondBytes);
    load_bytes(shared_address(first_weights()), first + (kHasSecond ? 0 : column_block() * kBytes), kBytes,
               weights_arrived());
    if (kHasSecond)
      load_bytes(shared_address(second_weights()), second + column_block() * kSecondBytes, kSecondBytes,
                 weights_arrived());
  }

  /// Adds this warp's spans of the rows from `first_row` on.
  __device__ void multiply(Sums& sums, u32 first_row) const {
    u32 rows[kHalves];
#pragma unroll
    for (int half = 0; half < kHalves; ++half)
      rows[half] = min(first_row + half * 8 + tile_row(0), row_count() - 1);
    const u32 first_span = warp_ % kGeometry.depth_warps;
#pragma unroll 1
    for (int nth = 0; nth + kGeometry.batch <= kOwnSpans; nth += kGeometry.batch) {
      multiply_batch<kGeometry.batch>(sums, rows, first_span + nth * kGeometry.depth_warps);
    }
    if constexpr (constexpr int kRest = kOwnSpans % kGeometry.batch; kRest > 0) {
      multiply_batch<kRest>(sums, rows, first_span + (kOwnSpans - kRest) * kGeometry.depth_warps);
    }
  }

  template <int kCount>
  __device__ void multiply_batch(Sums& sums, const u32 (&rows)[kHalves], u32 first_span) const {
    constexpr bool kOverhangs = kOwnSpans * kGeometry.depth_warps * kSpanChannels > kGeometry.depth;
    const auto run_of = [&](int nth) {
      return (first_span + nth * kGeometry.depth_warps) * kSpanRuns + tile_run();
    };
    typename Source::PerColumn per_column[kCount];
    typename Source::PerElement per_element[kCount][kHalves];
#pragma unroll
    for (int nth = 0; nth < kCount; ++nth) {
      per_column[nth] = load_column(source_, run_of(nth));
#pragma unroll
      for (int half = 0; half < kHalves; ++half)
        per_element[nth][half] = load_element(source_, rows[half], kNoRow, run_of(nth));
    }
    weights_arrived().wait(0);
#pragma unroll
    for (int nth = 0; nth < kCount; ++nth) {
      RegisterTile steps[2][kGrid.row_tiles];
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        const Run values = compute_run(source_, rows[half], run_of(nth), Run{}, per_column[nth],
                                       per_element[nth][half], Source::kLanes == 1);
        const auto words = bit_cast<Vector<u32, 4>>(cast_lanes<Element, kRunColumns>(values));
        // Whole runs are cheaper to clear once they are narrow.
        const bool is_real = !kOverhangs || run_of(nth) * kRunColumns < kGeometry.depth;
#pragma unroll
        for (int i = 0; i < 4; ++i)
          steps[i / 2][half / 2].words[i % 2 * 2 + half % 2] = is_real ? words[i] : 0;
      }
      const u32 span = min(first_span + nth * kGeometry.depth_warps, kGeometry.spans() - 1);
#pragma unroll
      for (int step = 0; step < 2; ++step) {
        multiply_step<Element>(sums, steps[step], first_weights() + (2 * span + step) * kTileBytes,
                               2 * kGeometry.spans());
      }
    }
  }

  __device__ void run_alone(u32 first_row) const {
    Sums sums = {};
    multiply(sums, first_row);
    finish_tiles(first_, sums, first_run(), [&](int tile, int half) {
      const u32 row = first_row + tile * kTileSide + tile_row(half);
      return row < row_count() ? row : kNoRow;
    });
  }

  /// Several warps' sums are added in shared memory, in a fixed order.
  __device__ void run_together(u32 first_row) const {
    typename First::PerElement per_element[kRounds];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      per_element[round] =
          load_element(first_, first_row + locate(round).row, row_count(), locate(round).run);
    }
    const u32 row_warp = warp_ / kGeometry.depth_warps;
    Sums sums = {};
    multiply(sums, first_row + row_warp * kGrid.warp_rows());
    TileRun* own = partials() + warp_ % kGeometry.depth_warps * kRuns + row_warp * (kRuns / kGrid.row_warps) +
                   lane_index();
#pragma unroll
    for (int piece = 0; piece < kHalves * kGrid.column_tiles; ++piece) {
      const int half = piece / kGrid.column_tiles;
      if (half * 8 + tile_row(0) < row_count()) {
        store_run(own[piece * kWarpThreads].lanes,
                  sums[half / 2][piece % kGrid.column_tiles].halves[half % 2]);
      }
    }
    __syncthreads();
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const u32 item = threadIdx.x + round * kThreads;
      const auto [row, run] = locate(round);
      if (item >= kRuns || first_row + row >= row_count()) continue;
      const TileRun total = add_runs({}, partials() + item, kGeometry.depth_warps, kRuns);
      if constexpr (kHasSecond) {
        const TileRun values =
            compute_run(first_, first_row + row, run, total, first_columns_[round], per_element[round], true);
        store_run(hidden() + row * kGeometry.hidden_pitch() + run * kTileRun,
                  cast_lanes<Element, kTileRun>(values));
      } else {
        finish(first_, first_row + row, run, total, first_columns_[round], per_element[round]);
      }
    }
    __syncthreads();
    if constexpr (kHasSecond) run_second(first_row);
  }

  __device__ void run_second(u32 first_row) const {
    TileSums sums[1][1] = {};
    multiply_shared<kGrid.column_tiles>(sums, hidden(), kGeometry.hidden_pitch(),
                                        second_weights() + warp_ * kGrid.column_tiles * kTileBytes, 0, 1);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 row = first_row + tile_row(half);
      if (row >= row_count()) continue;
      finish(second_, row, second_run(), sums[0][0].halves[half], second_column_,
             load_element(second_, row, kNoRow, second_run()));
    }
  }

  int rows_;
  const Source& source_;
  const First& first_;
  const Second& second_;
  char* memory_;
  const u32 warp_ = warp_index();
  typename First::PerColumn first_columns_[kRounds];
  typename Second::PerColumn second_column_;
};

template <class Element, ThinGeometry kGeometry, class Source, class First, class Second>
__device__ void thin(const char* weights, const char* second_weights, int rows, const Source& source,
                     const First& first, const Second& second) {
  extern __shared__ __align__(kCopyAlignment) char shared_memory[];
  Thin<Element, kGeometry, Source, First, Second>(rows, source, first, second, shared_memory)
      .run(weights, second_weights);
}

}  // namespace hopper
