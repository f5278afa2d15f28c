// Products by single warps, for matrices too narrow for wgmma, and the generated code between such products.
//
// A tile of weights is 16 bytes for each lane, which are its operands of two `mma`s. Its columns are shuffled
// so that the lane's sums are a run of four true columns, in two rows. The tails are as in `fragment.cuh`.
#pragma once

#include "kernels/hopper/fragment.cuh"
#include "kernels/hopper/mma_geometry.cuh"

namespace hopper {

using TileRun = Vector<f32, kTileRun>;
constexpr int kTileRuns = kTileSide / kTileRun;

struct TileSums {
  TileRun halves[2];
};

/// The row of a lane's upper (0) or lower (1) half, and its run, within a tile.
__device__ inline u32 tile_row(int half) { return lane_index() / kTileRuns + 8 * half; }
__device__ inline u32 tile_run() { return lane_index() % kTileRuns; }

template <class Element>
__device__ void mma(TileSums& sums, const RegisterTile& a, const uint4& b) {
  multiply_tile<Element>(&sums.halves[0][0], &sums.halves[1][0], a, b.x, b.y);
  multiply_tile<Element>(&sums.halves[0][2], &sums.halves[1][2], a, b.z, b.w);
}

/// Adds one step of K. The weights of neighbouring columns lie `apart` tiles apart, in shared memory.
template <class Element, int kRows, int kColumns>
__device__ void multiply_step(TileSums (&sums)[kRows][kColumns], const RegisterTile (&a)[kRows],
                              const char* weights, int apart) {
#pragma unroll
  for (int column = 0; column < kColumns; ++column) {
    const uint4 b = reinterpret_cast<const uint4*>(weights + column * apart * kTileBytes)[lane_index()];
#pragma unroll
    for (int row = 0; row < kRows; ++row) mma<Element>(sums[row][column], a[row], b);
  }
}

/// Adds the product of rows in shared memory, `pitch` elements apart, with weights whose tiles lie so many
/// apart from column to column and from step to step.
template <int kSteps, class Element, int kRows, int kColumns>
__device__ void multiply_shared(TileSums (&sums)[kRows][kColumns], const Element* rows, int pitch,
                                const char* weights, int columns_apart, int steps_apart) {
  const u32 address = shared_address(rows + lane_index() % kTileSide * pitch + lane_index() / kTileSide * 8);
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    RegisterTile a[kRows];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      a[row] = load_register_tile(address + (row * pitch + step) * kTileSide * sizeof(Element));
    }
    multiply_step<Element>(sums, a, weights + step * steps_apart * kTileBytes, columns_apart);
  }
}

/// Stands in for the tail of a missing stage.
struct NoTail : FusedArguments {
  struct PerColumn {};
  __device__ PerColumn load_column(u32) const { return {}; }
};

template <class Fused>
__device__ typename Fused::PerColumn load_column(const Fused& fused, u32 run) {
  return fused.load_column(min(run, fused.runs - 1));
}

/// Keeps the loads of `loaded` above this point. The assembler otherwise sinks each into the branch that uses
/// it.
template <class Loaded>
__device__ void settle_loads(const Loaded& loaded) {
  u32 words[sizeof(Loaded) / sizeof(u32)];
  memcpy(words, &loaded, sizeof(words));
  u32 mixed = 0;
  // No load is narrower than two words.
#pragma unroll
  for (int i = 0; i < sizeof(Loaded) / sizeof(u32); i += 2) mixed ^= words[i];
  settle(mixed);
}

/// A run of a tail's results that stay on the chip. Columns past the last are zero, to add nothing later.
template <class Fused, int kCount>
__device__ Vector<f32, kCount> compute_run(const Fused& fused, u32 row, u32 run,
                                           const Vector<f32, kCount>& sums,
                                           const typename Fused::PerColumn& per_column,
                                           const typename Fused::PerElement& per_element, bool may_overhang) {
  constexpr int kPieces = kCount / Fused::kLanes;
  Vector<f32, kCount> results;
#pragma unroll
  for (int piece = 0; piece < kPieces; ++piece) {
    const u32 at = run * kPieces + piece;
    const auto part = cast_lanes<f32, Fused::kLanes>(sums, piece * Fused::kLanes);
    const auto values = fused.compute(row, min(at, fused.runs - 1), part, per_column, per_element);
#pragma unroll
    for (int i = 0; i < Fused::kLanes; ++i) {
      results[piece * Fused::kLanes + i] = may_overhang && at >= fused.runs ? 0.0F : values[i];
    }
  }
  return results;
}

/// Stores a warp's tiles through their tail. `row_of(tile, half)` gives `kNoRow` outside the result.
constexpr u32 kNoRow = ~0U;
template <class Fused, int kRows, int kColumns, class RowOf>
__device__ void finish_tiles(const Fused& fused, const TileSums (&sums)[kRows][kColumns], u32 first_run,
                             RowOf row_of) {
  // A few columns at a time, so that their loads are in flight together but take few registers.
  constexpr int kBatch = kRows > 4 ? 1 : 4 / kRows;
#pragma unroll
  for (int first = 0; first < kColumns; first += kBatch) {
    typename Fused::PerColumn per_column[kBatch];
    typename Fused::PerElement per_element[kBatch][2 * kRows] = {};
#pragma unroll
    for (int i = 0; i < kBatch && first + i < kColumns; ++i) {
      const u32 run = min(first_run + (first + i) * kTileRuns + tile_run(), fused.runs - 1);
      per_column[i] = fused.load_column(run);
#pragma unroll
      for (int half = 0; half < 2 * kRows; ++half) {
        const u32 row = row_of(half / 2, half % 2);
        per_element[i][half] = fused.load_element(row == kNoRow ? 0 : row, run);
      }
    }
    if constexpr (sizeof(typename Fused::PerElement) > 1) settle_loads(per_element);
#pragma unroll
    for (int half = 0; half < 2 * kRows; ++half) {
      const u32 row = row_of(half / 2, half % 2);
      if (row == kNoRow) continue;
#pragma unroll
      for (int i = 0; i < kBatch && first + i < kColumns; ++i) {
        finish(fused, row, first_run + (first + i) * kTileRuns + tile_run(),
               sums[half / 2][first + i].halves[half % 2], per_column[i], per_element[i][half]);
      }
    }
  }
}

/// Adds `count` runs that lie `apart` runs apart, in a fixed order.
__device__ inline TileRun add_runs(TileRun total, const TileRun* runs, int count, int apart) {
#pragma unroll
  for (int nth = 0; nth < count; ++nth) {
    const TileRun run = load_run<kTileRun>(runs[nth * apart].lanes);
#pragma unroll
    for (int i = 0; i < kTileRun; ++i) total[i] += run[i];
  }
  return total;
}

}  // namespace hopper
