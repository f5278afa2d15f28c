// Self-attention over a short sequence as the epilogue of its projections. A tile of `gemm` is one sequence's
// rows by one head's queries, keys and values, which then never reach global memory.
//
// Sums have their columns shuffled (`fragment.cuh`), and stay so here. Queries and keys are shuffled alike,
// which leaves their products as they are, and the result comes out shuffled as any product's does.
#pragma once

#include "kernels/hopper/attention_softmax.cuh"
#include "kernels/hopper/gemm.cuh"

namespace hopper {

/// `Heads` is an attention kernel's `Config`. It also says where a head's runs lie among the projection's
/// columns: `kHeadStride` apart, from `kQueryStart`, `kKeyStart` and `kValueStart`.
template <class Heads, class Gemm>
struct ProjectedConfig : Gemm {
  static constexpr int kRowPitch = Heads::kQueries;
  static constexpr bool kReusesSums = true;
  /// Holds the keys and the values.
  static constexpr int kScratchBytes = 2 * Gemm::kRows * kBlockBytes;

  static_assert(Gemm::kColumns == 3 * Heads::kSize && Gemm::kSlabs * Gemm::kTeams * Gemm::kSplit == 1);
};

/// Stands in for `gemm`'s generated code, and numbers runs as the tiles do.
template <class Heads, class Projection, class Store>
struct Attending {
  using PerColumn = typename Projection::PerColumn;
  static constexpr u32 kHeadRuns = Heads::kSize / kRunColumns;
  static constexpr u32 runs = Heads::kHeads * 3 * kHeadRuns;

  __device__ static u32 projected_run(u32 head, u32 part, u32 run) {
    const u32 start = part == 0 ? Heads::kQueryStart : part == 1 ? Heads::kKeyStart : Heads::kValueStart;
    return (start + head * Heads::kHeadStride) / kRunColumns + run;
  }

  __device__ PerColumn load_column(u32 run) const {
    return projection.load_column(projected_run(run / kHeadRuns / 3, run / kHeadRuns % 3, run % kHeadRuns));
  }

  const ProjectedAttentionArguments& arguments;
  const Projection& projection;
  Store store;
};

template <class Config, class Heads, class Projection, class Store>
class AttentionEpilogue {
 public:
  using Fused = Attending<Heads, Projection, Store>;

  __device__ AttentionEpilogue(const Fused& fused, const Tile& tile, const GemmMemory<Config>& memory)
      : fused_(fused),
        keys_(shared_address(memory.scratch())),
        batch_(tile.first_row / Heads::kQueries),
        head_(tile.first_column / Config::kColumns),
        columns_(fused, tile.first_column / kRunColumns, Config::kRuns),
        mask_(wait_for_mask()) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int chunk = 0; chunk < Config::kChunks; ++chunk)
        elements_[half][chunk] = fused.projection.load_element(row(half), run(chunk));
    }
  }

  __device__ void finish_tile(const TileSums<Config>& sums) const {
    RegisterTile queries[kSteps];
    // The other warpgroup may still be reading the last tile's keys and values.
    meet();
    hand_out(sums[0], queries);
    publish_shared_memory();
    meet();

    Sums<kKeys> scores = {};
#pragma unroll
    for (RegisterTile& tile : queries) pin(tile);
    pin(scores);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      wgmma<Element>(scores, queries[step], SharedTile(keys_).at(0, step), step > 0);
    wgmma_complete(scores);

    RunningSoftmax<Heads> softmax(fused_.arguments.scale);
    mask_.apply(scores, fused_.arguments.scale);
    softmax.weigh(scores);
    RegisterTile weights[kKeys / kStepChannels];
    pack_weights<Element>(scores, weights);

    Sums<Heads::kSize> results = {};
    const SharedTile values = SharedTile(keys_ + kPartBytes).with_blocks_apart(kPartBytes);
    pin(results);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kKeys / kStepChannels; ++step)
      wgmma<Element, true>(results, weights[step], values.at(step * kStepChannels, 0), step > 0);
    wgmma_complete(results);
    store(results, softmax);
  }

 private:
  using Element = typename Heads::Element;
  using Words = Vector<u32, kRunColumns / 2>;
  static constexpr int kKeys = pieces(Heads::kKeys, kChunkColumns) * kChunkColumns;
  static constexpr int kSteps = Heads::kSize / kStepChannels;
  static constexpr int kPartChunks = Heads::kSize / kChunkColumns;
  static constexpr int kPartBytes = Config::kRows * kBlockBytes;

  __device__ static void meet() { sync_threads<Config::kGroups * kGroupThreads>(); }

  __device__ static u32 token(int half) { return tile_row<Config>(half); }
  /// A tile is taller than its sequence, and the last of a pair of tiles may have none.
  __device__ bool is_real(int half) const { return token(half) < Heads::kQueries && batch_ < Heads::kBatch; }
  __device__ u32 row(int half) const { return is_real(half) ? batch_ * Heads::kQueries + token(half) : 0; }
  __device__ u32 run(int chunk) const {
    return Fused::projected_run(head_, chunk / kPartChunks, fragment_run(chunk % kPartChunks));
  }

  __device__ TileMask<Heads, kKeys> wait_for_mask() const {
    const HeadRows& rows = fused_.arguments.mask;
    wait_for_previous_step();
    return {head_start<const typename Heads::Mask>(rows, min(batch_, Heads::kBatch - 1), head_),
            rows.row_stride, static_cast<int>(token(0)), 0, Heads::kKeys};
  }

  /// Finishes the projections. Queries stay in registers; keys and values go to shared memory.
  __device__ void hand_out(const Sums<Config::kColumns, typename Config::Sum>& sums,
                           RegisterTile (&queries)[kSteps]) const {
#pragma unroll
    for (int chunk = 0; chunk < Config::kChunks; ++chunk) {
      const auto per_column = columns_.of_chunk(chunk);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        // Zeros past the sequence, since even a weight of 0 would let a NaN through.
        Words words{};
        if (is_real(half)) {
          words = bit_cast<Words>(cast_lanes<Element, kRunColumns>(fused_.projection.compute(
              row(half), run(chunk), fragment_sums(sums, chunk, half), per_column, elements_[half][chunk])));
        }
        if (chunk < kPartChunks) {
          set_operand(queries, chunk, half, words);
        } else {
          store_matrices(chunk / kPartChunks - 1, chunk % kPartChunks, half, words);
        }
      }
    }
  }

  /// A warp's eight rows of one chunk, swizzled as wgmma reads them.
  __device__ void store_matrices(int part, int chunk, int half, const Words& words) const {
    const u32 row = token(half) / 8 * 8 + lane_index() % 8;
    const u32 piece = (chunk * kChunkRuns + lane_index() / 8) ^ (row % 8);
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     keys_ + part * kPartBytes + row * kBlockBytes + piece * 16),
                 "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
  }

  __device__ void store(const Sums<Heads::kSize>& results, const RunningSoftmax<Heads>& softmax) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const f32 factor = normalizer(softmax.total(half));
      if (!is_real(half)) continue;
      const ResultRow<Heads> result(fused_.arguments.output, batch_, head_, token(half));
#pragma unroll
      for (int chunk = 0; chunk < kPartChunks; ++chunk) {
        Run values = fragment_sums(results, chunk, half);
#pragma unroll
        for (f32& value : values.lanes) value *= factor;
        fused_.store(result, fragment_run(chunk) * kRunColumns, cast_lanes<Element, kRunColumns>(values));
      }
    }
  }

  const Fused& fused_;
  u32 keys_;
  int batch_;
  u32 head_;
  ColumnConstants<Fused> columns_;
  TileMask<Heads, kKeys> mask_;
  typename Projection::PerElement elements_[2][Config::kChunks];
};

template <class Config, class Heads, class Projection, class Store>
__device__ auto start_epilogue(const Attending<Heads, Projection, Store>& fused,
                               const GemmWork<Config>& /*work*/, const Tile& tile,
                               const GemmMemory<Config>& memory) {
  return AttentionEpilogue<Config, Heads, Projection, Store>(fused, tile, memory);
}

template <class Heads, class Gemm, class Projection, class... Tail>
__device__ void projected_attention(const GemmArguments& product,
                                    const ProjectedAttentionArguments& arguments,
                                    const Projection& projection, const Tail&... tail) {
  const auto store = [&](const ResultRow<Heads>& row, u32 column, const auto& values) {
    row.store(column, values, tail...);
  };
  gemm<ProjectedConfig<Heads, Gemm>>(
      product, Attending<Heads, Projection, decltype(store)>{arguments, projection, store});
}

}  // namespace hopper
