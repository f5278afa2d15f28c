// Two products in a row, where the first has a short K and many columns, as a bottleneck's last convolution
// and the next one's first do. Apart, both wait on memory for the wide tensor between them. Here each part
// of it is finished in registers, stored if others need it, and multiplied again from there.
#pragma once

#include "kernels/hopper/gemm_loader.cuh"
#include "kernels/hopper/pair_geometry.cuh"

namespace hopper {

template <class Element, PairGeometry kGeometry, class First, class Second>
class GemmPair {
 public:
  __device__ GemmPair(const PairArguments& arguments, const First& first, const Second& second, char* memory)
      : arguments_(arguments), first_(first), second_(second), base_(uniform(shared_address(memory))) {}

  __device__ void run() const {
    allow_next_step();
    if (threadIdx.x < kStages) {
      full(threadIdx.x).init(1);
      empty(threadIdx.x).init(kWarps);
    }
    publish_barriers();
    __syncthreads();
    wait_for_previous_step();

    const u32 warp = warp_index();
    if (warp >= kWarps) {
      give_up_registers<kLoaderRegisters>();
      if (warp == kWarps && elect_one()) load();
    } else {
      take_registers<kRegisters>();
      multiply(warp / kGroupWarps);
    }
  }

 private:
  static constexpr int kRows = PairGeometry::kRows;
  static constexpr int kWarps = PairGeometry::kGroups * kGroupWarps;
  static constexpr int kRegisters = 232;
  // The stages of the input are numbered first, then those of the weights.
  static constexpr int kInputStages = PairGeometry::kInputStages;
  static constexpr int kStages = kInputStages + kGeometry.weight_stages;
  static constexpr int kPartColumns = kGeometry.part_columns;
  static constexpr int kPartChunks = kPartColumns / kChunkColumns;
  static constexpr int kPartRuns = kPartColumns / kRunColumns;
  static constexpr int kRunWords = kRunColumns * sizeof(Element) / sizeof(u32);
  static constexpr int kPartBytes = kPartColumns * kBlockBytes;

  using Sum = typename Operands<Element>::Sum;
  using PartSums = Sums<kPartColumns, Sum>;
  using Totals = Sums<kGeometry.columns, Sum>;
  /// What the first tail reads for one part, by half and chunk.
  using Elements = typename First::PerElement[2][kPartChunks];

  __device__ Barrier full(int stage) const { return {base_ + 16 * stage}; }
  __device__ Barrier empty(int stage) const { return {base_ + 16 * stage + 8}; }
  __device__ u32 input(int stage) const { return base_ + kBarrierBytes + stage * kGeometry.input_bytes(); }
  __device__ u32 weights(int slot) const { return input(kInputStages) + slot * kGeometry.weight_bytes(); }

  __device__ u32 tiles() const { return (arguments_.rows + kRows - 1) / kRows; }
  /// Past the last tile, it stays there.
  __device__ u32 first_row(u32 number) const {
    const u32 tile = min(number, tiles() - 1);
    return (arguments_.backwards ? tiles() - 1 - tile : tile) * kRows;
  }

  __device__ Barrier claim(int stage, u32 parity, u32 bytes) const {
    empty(stage).wait(parity ^ 1);
    full(stage).arrive_and_expect(bytes);
    return full(stage);
  }

  __device__ void load() const {
    Stage stage(0, kInputStages);
    Stage slot(0, kGeometry.weight_stages);
#pragma unroll 1
    for (u32 number = blockIdx.x; number < tiles(); number += gridDim.x, stage.advance(kInputStages)) {
      InputCursor<Element, kGeometry.spatial_axes> cursor(arguments_.sources, first_row(number), 0);
      const Barrier arrived = claim(stage.index, stage.parity, kGeometry.input_bytes());
#pragma unroll 1
      for (int block = 0; block < kGeometry.blocks; ++block) {
        if (block > 0) cursor.advance();
        cursor.load(input(stage.index) + block * kRows * kBlockBytes, arrived);
      }
#pragma unroll 1
      for (int part = 0; part < kGeometry.parts; ++part, slot.advance(kGeometry.weight_stages))
        load_weights(part, slot);
    }
  }

  __device__ void load_weights(int part, const Stage& slot) const {
    constexpr int kSecondBytes = kGeometry.columns * kBlockBytes;
    const Barrier arrived = claim(kInputStages + slot.index, slot.parity, kGeometry.weight_bytes());
#pragma unroll
    for (int block = 0; block < kGeometry.blocks; ++block) {
      load_bytes(weights(slot.index) + block * kPartBytes,
                 arguments_.first_weights + (block * kGeometry.parts + part) * kPartBytes, kPartBytes,
                 arrived);
    }
    load_bytes(weights(slot.index) + kGeometry.blocks * kPartBytes,
               arguments_.second_weights + part * kSecondBytes, kSecondBytes, arrived);
  }

  __device__ void load_elements(u32 slab_row, int part, Elements& elements) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int chunk = 0; chunk < kPartChunks; ++chunk) {
        elements[half][chunk] = load_element(first_, slab_row + fragment_row(half), arguments_.rows,
                                             part * kPartRuns + fragment_run(chunk));
      }
    }
  }

  __device__ void multiply(u32 group) const {
    const u32 group_row = group * kSlabRows;
    Stage stage(0, kInputStages);
    Stage slot(0, kGeometry.weight_stages);
    Elements elements[kGeometry.ahead];
#pragma unroll
    for (int nth = 0; nth < kGeometry.ahead; ++nth)
      load_elements(first_row(blockIdx.x) + group_row, nth, elements[nth]);

#pragma unroll 1
    for (u32 number = blockIdx.x; number < tiles(); number += gridDim.x, stage.advance(kInputStages)) {
      const u32 row = first_row(number) + group_row;
      const SharedTile rows = SharedTile(input(stage.index)).at(group_row, 0);
      Totals totals;
      full(stage.index).wait(stage.parity);
#pragma unroll 1
      for (int first_part = 0; first_part < kGeometry.parts; first_part += kGeometry.ahead) {
        const ColumnConstants<First> columns(first_, first_part * kPartRuns, kGeometry.ahead * kPartRuns);
        const int next_part = (first_part + kGeometry.ahead) % kGeometry.parts;
        const u32 next_row = next_part > 0 ? row : first_row(number + gridDim.x) + group_row;
#pragma unroll
        for (int nth = 0; nth < kGeometry.ahead; ++nth, slot.advance(kGeometry.weight_stages)) {
          const SharedTile part_weights(weights(slot.index));
          full(kInputStages + slot.index).wait(slot.parity);
          PartSums sums;
          multiply_first(sums, rows, part_weights);
          RegisterTile middle[kBlockSteps];
          finish_first(sums, row, first_part + nth, columns, nth, elements[nth], middle);
          load_elements(next_row, next_part + nth, elements[nth]);
          multiply_second(totals, middle, part_weights.at(kGeometry.blocks * kPartColumns, 0),
                          first_part + nth > 0);
          empty(kInputStages + slot.index).arrive_once_per_warp();
        }
      }
      empty(stage.index).arrive_once_per_warp();
      finish_second(totals, row);
    }
  }

  __device__ static void multiply_first(PartSums& sums, SharedTile rows, SharedTile weights) {
    wgmma_fence();
#pragma unroll
    for (int nth = 0; nth < kGeometry.blocks * kGeometry.steps; ++nth) {
      const int block = nth / kGeometry.steps;
      const int step = nth % kGeometry.steps;
      wgmma<Element>(sums, rows.at(block * kRows, step), weights.at(block * kPartColumns, step), nth > 0);
    }
    wgmma_complete(sums);
  }

  __device__ void finish_first(const PartSums& sums, u32 slab_row, int part,
                               const ColumnConstants<First>& columns, int nth, const Elements& elements,
                               RegisterTile (&middle)[kBlockSteps]) const {
#pragma unroll
    for (int chunk = 0; chunk < kPartChunks; ++chunk) {
      const auto per_column = columns.of_chunk(nth * kPartChunks + chunk);
      const u32 run = part * kPartRuns + fragment_run(chunk);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const u32 row = slab_row + fragment_row(half);
        Vector<Element, kRunColumns> values{};
        if (row < arguments_.rows) {
          values = cast_lanes<Element, kRunColumns>(
              first_.compute(row, run, fragment_sums(sums, chunk, half), per_column, elements[half][chunk]));
          if constexpr (kGeometry.stores_middle) first_.store(row, run, values);
        }
        set_operand(middle, chunk, half, bit_cast<Vector<u32, kRunWords>>(values));
      }
    }
  }

  __device__ static void multiply_second(Totals& totals, RegisterTile (&middle)[kBlockSteps],
                                         SharedTile weights, bool accumulate) {
#pragma unroll
    for (RegisterTile& tile : middle) pin(tile);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kBlockSteps; ++step)
      wgmma<Element>(totals, middle[step], weights.at(0, step), accumulate || step > 0);
    wgmma_complete(totals);
  }

  __device__ void finish_second(const Totals& totals, u32 slab_row) const {
    const ColumnConstants<Second> columns(second_, 0, kGeometry.columns / kRunColumns);
#pragma unroll
    for (int chunk = 0; chunk < kGeometry.columns / kChunkColumns; ++chunk) {
      const auto per_column = columns.of_chunk(chunk);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const u32 row = slab_row + fragment_row(half);
        if (row >= arguments_.rows) continue;
        finish(second_, row, fragment_run(chunk), fragment_sums(totals, chunk, half), per_column,
               load_element(second_, row, arguments_.rows, fragment_run(chunk)));
      }
    }
  }

  const PairArguments& arguments_;
  const First& first_;
  const Second& second_;
  u32 base_;
};

template <class Element, PairGeometry kGeometry, class First, class Second>
__device__ void gemm_pair(const PairArguments& arguments, const First& first, const Second& second) {
  extern __shared__ __align__(kBarrierBytes) char shared_memory[];
  GemmPair<Element, kGeometry, First, Second>(arguments, first, second, shared_memory).run();
}

}  // namespace hopper
