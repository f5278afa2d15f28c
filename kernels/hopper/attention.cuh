// softmax(q k^T * scale + mask) v, with the scores never leaving registers. An item of work is a tile of one
// head's queries. One warp loads; each warpgroup takes a slab of the queries past all tiles of keys. While
// one works out weights, the tensor cores serve the others on the multiprocessor.
//
// `Config` is generated. It has the types `Element` and `Mask`, the extents `kBatch`, `kHeads`, `kQueries`,
// `kKeys`, `kSize` and `kValueSize`, the flags `kPacked`, `kCausal`, `kMasked`, `kAdditive` and
// `kMaskByQuery`, with `kMaskKeyStride`, and the tiling: `kGroups`, `kTileKeys`, `kStages`, `kQueryStages`,
// and `kRegisters` as in `GemmConfig`. A `Tail`, if there is one, is as in fragment.cuh.
// A `kBatch`, `kQueries` or `kKeys` of 0 is left to the arguments; `kOneTile` says whether one holds all
// keys.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/attention_softmax.cuh"
#include "kernels/hopper/gemm_plan.cuh"
#include "kernels/hopper/tma.cuh"

namespace hopper {

template <class Config>
struct AttentionItem {
  static constexpr int kRows = Config::kGroups * kSlabRows;

  __device__ static u32 count(const AttentionArguments& arguments) {
    const AttentionExtents all = extents_of<Config>(arguments.extents);
    return all.batch * Config::kHeads * pieces(all.queries, kRows);
  }

  AttentionExtents all;
  u32 batch;
  u32 head;
  int first_query;
  /// Among packed rows, the sentence's first.
  int start = 0;
  int queries = all.queries;
  int keys = all.keys;

  /// Items that run together share their keys, unless they differ in length. Then each thread block should
  /// get its share of every kind, and the longest causal ones go first.
  __device__ AttentionItem(u32 number, const AttentionArguments& arguments)
      : all(extents_of<Config>(arguments.extents)) {
    const u32 all_heads = all.batch * Config::kHeads;
    const u32 query_tiles = pieces(all.queries, kRows);
    constexpr bool kUneven = Config::kCausal || Config::kPacked;
    if (Config::kCausal || arguments.backwards) number = count(arguments) - 1 - number;
    const u32 nth_head = kUneven ? number % all_heads : number / query_tiles;
    batch = nth_head / Config::kHeads;
    head = nth_head % Config::kHeads;
    first_query = (kUneven ? number / all_heads : number % query_tiles) * kRows;
    if constexpr (Config::kPacked) {
      wait_for_previous_step();
      start = arguments.starts[batch];
      queries = keys = arguments.starts[batch + 1] - start;
    }
  }

  __device__ bool is_empty() const { return Config::kPacked && first_query >= queries; }

  __device__ int key_tiles() const {
    const int visible = first_query + kRows + all.keys - all.queries;
    return pieces(Config::kCausal ? min(max(visible, 1), keys) : keys, Config::kTileKeys);
  }
};

/// Barriers, then queries, then the stages' keys and values. Each tile is cut into blocks of 64 channels.
template <class Config>
class AttentionMemory {
 public:
  static constexpr int kKeyBlocks = pieces(Config::kSize, kBlockChannels);
  static constexpr int kValueBlocks = pieces(Config::kValueSize, kBlockChannels);
  static constexpr int kQueryBlockBytes = AttentionItem<Config>::kRows * kBlockBytes;
  static constexpr int kKeyBlockBytes = Config::kTileKeys * kBlockBytes;

  __device__ explicit AttentionMemory(char* memory) : base_(shared_address(memory)) {}

  __device__ Barrier queries_full(int stage) const { return barrier(0, stage); }
  __device__ Barrier keys_full(int stage) const { return barrier(1, stage); }
  __device__ Barrier values_full(int stage) const { return barrier(2, stage); }
  __device__ Barrier queries_empty(int stage) const { return barrier(kFullKinds, stage); }
  __device__ Barrier empty(int stage) const { return barrier(kFullKinds + 1, stage); }

  __device__ u32 queries(int stage) const {
    return base_ + kBarrierBytes + stage * kKeyBlocks * kQueryBlockBytes;
  }
  __device__ u32 keys(int stage) const {
    return queries(Config::kQueryStages) + stage * (kKeyBlocks + kValueBlocks) * kKeyBlockBytes;
  }
  __device__ u32 values(int stage) const { return keys(stage) + kKeyBlocks * kKeyBlockBytes; }

  /// Called by the whole thread block.
  __device__ void init_barriers() const {
    const u32 kind = threadIdx.x / kSlots;
    if (kind < kKinds)
      barrier(kind, threadIdx.x % kSlots).init(kind < kFullKinds ? 1 : Config::kGroups * kGroupWarps);
    publish_barriers();
    __syncthreads();
  }

 private:
  static constexpr int kFullKinds = 3;
  static constexpr int kKinds = 5;
  static constexpr int kSlots =
      Config::kStages > Config::kQueryStages ? Config::kStages : Config::kQueryStages;
  static_assert(kKinds * kSlots * sizeof(u64) <= kBarrierBytes);

  __device__ Barrier barrier(u32 kind, u32 stage) const {
    return {base_ + (kind * kSlots + stage) * static_cast<u32>(sizeof(u64))};
  }

  u32 base_;
};

/// One head of a source. The map of a packed one has a window of `all.keys` rows that ends at each row. In
/// the window that ends with the sentence, whatever comes after it is out of bounds, and loads as zeros.
class HeadLoader {
 public:
  template <class Config>
  __device__ HeadLoader(const HeadSource& source, const AttentionItem<Config>& item)
      : map_(source.map),
        batch_(Config::kPacked ? item.start + item.keys : item.batch / source.batch_repeat),
        head_(item.head / source.head_repeat),
        shift_(item.all.keys - item.keys) {
    settle(batch_, head_);
  }

  __device__ void load(u32 to, int blocks, int block_bytes, int first_token, Barrier arrived) const {
    arrived.arrive_and_expect(blocks * block_bytes);
#pragma unroll
    for (int block = 0; block < blocks; ++block)
      load_box(to + block * block_bytes, map_, block * kBlockChannels, shift_ + first_token, head_, batch_,
               arrived);
  }

 private:
  const TensorMap& map_;
  u32 batch_;
  u32 head_;
  int shift_;
};

template <class Config>
__device__ void load_items(const AttentionArguments& arguments, const AttentionMemory<Config>& memory) {
  using Memory = AttentionMemory<Config>;
  prefetch(arguments.queries.map);
  prefetch(arguments.keys.map);
  prefetch(arguments.values.map);
  Stage query_stage(0, Config::kQueryStages);
  Stage stage(0, Config::kStages);
#pragma unroll 1
  for (u32 number = blockIdx.x; number < AttentionItem<Config>::count(arguments); number += gridDim.x) {
    const AttentionItem<Config> item(number, arguments);
    if (item.is_empty()) continue;
    const HeadLoader queries(arguments.queries, item);
    const HeadLoader keys(arguments.keys, item);
    const HeadLoader values(arguments.values, item);
    memory.queries_empty(query_stage.index).wait(query_stage.parity ^ 1);
    wait_for_previous_step();
    queries.load(memory.queries(query_stage.index), Memory::kKeyBlocks, Memory::kQueryBlockBytes,
                 item.first_query, memory.queries_full(query_stage.index));
    query_stage.advance(Config::kQueryStages);
#pragma unroll 1
    for (int tile = 0; tile < item.key_tiles(); ++tile, stage.advance(Config::kStages)) {
      memory.empty(stage.index).wait(stage.parity ^ 1);
      keys.load(memory.keys(stage.index), Memory::kKeyBlocks, Memory::kKeyBlockBytes,
                tile * Config::kTileKeys, memory.keys_full(stage.index));
      values.load(memory.values(stage.index), Memory::kValueBlocks, Memory::kKeyBlockBytes,
                  tile * Config::kTileKeys, memory.values_full(stage.index));
    }
  }
}

/// One warpgroup's slab of one item.
template <class Config>
class AttentionSlab {
 public:
  __device__ AttentionSlab(const AttentionArguments& arguments, const AttentionMemory<Config>& memory,
                           const AttentionItem<Config>& item, u32 group)
      : arguments_(arguments),
        memory_(memory),
        item_(item),
        softmax_(arguments.scale),
        first_query_(item.first_query + group * kSlabRows) {}

  /// `queries` is the address of the slab's first block.
  __device__ void attend(u32 queries, Stage& stage) {
    // Where the keys are known, the last tile is only as wide as it must be.
    constexpr int kWholeTiles = (Config::kKeys - 1) / Config::kTileKeys;
    constexpr int kLastWidth =
        Config::kKeys == 0
            ? Config::kTileKeys
            : pieces(Config::kKeys - kWholeTiles * Config::kTileKeys, kChunkColumns) * kChunkColumns;
    if constexpr (!Config::kOneTile) {
#pragma unroll
      for (f32& sum : sums_) sum = 0;
      const int tiles = Config::kKeys == 0 ? item_.key_tiles() : min(item_.key_tiles(), kWholeTiles);
#pragma unroll 1
      for (int tile = 0; tile < tiles; ++tile) attend_tile<Config::kTileKeys>(queries, tile, stage);
    }
    if constexpr (Config::kOneTile || Config::kKeys > 0) {
      if (Config::kOneTile || item_.key_tiles() > kWholeTiles)
        attend_tile<kLastWidth>(queries, kWholeTiles, stage);
    }
  }

  __device__ bool has_queries() const { return Config::kGroups == 1 || first_query_ < item_.queries; }

  /// A slab past the last query only hands the stages back.
  __device__ void pass(Stage& stage) const {
#pragma unroll 1
    for (int tile = 0; tile < item_.key_tiles(); ++tile, stage.advance(Config::kStages)) {
      memory_.keys_full(stage.index).wait(stage.parity);
      memory_.empty(stage.index).arrive_once_per_warp();
    }
  }

  /// Neighbouring lanes trade pairs, so that the four of a row fill a whole sector.
  template <class... Tail>
  __device__ void store(const Tail&... tail) const {
    const bool is_odd = lane_index() % 2 == 1;
    const int first_column = (is_odd ? 8 : 0) + lane_index() % 4 / 2 * 4;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const f32 factor = normalizer(softmax_.total(half));
      const int query = first_query_ + fragment_row(half);
      const ResultRow<Config> row = result_row(query);
#pragma unroll
      for (int step = 0; step < pieces(Config::kValueSize, kStepChannels); ++step) {
        const f32* sums = &sums_[8 * step + 2 * half];
        const u32 low = pack<Element>(sums[0] * factor, sums[1] * factor);
        const u32 high = pack<Element>(sums[4] * factor, sums[5] * factor);
        const u32 traded = __shfl_xor_sync(~0U, is_odd ? low : high, 1);
        const auto run = bit_cast<Vector<Element, kAttentionRunColumns>>(is_odd ? uint2{traded, high}
                                                                                : uint2{low, traded});
        const int column = step * kStepChannels + first_column;
        if (query < item_.queries && column < Config::kValueSize) row.store(column, run, tail...);
      }
    }
  }

 private:
  using Element = typename Config::Element;
  using Item = AttentionItem<Config>;
  using Memory = AttentionMemory<Config>;
  static constexpr int kColumns = pieces(Config::kValueSize, kChunkColumns) * kChunkColumns;

  __device__ ResultRow<Config> result_row(u32 query) const {
    if constexpr (!Config::kPacked) return {arguments_.output, item_.batch, item_.head, query};
    const u32 row = item_.start + query;
    const u32 tokens = item_.all.queries;
    return {arguments_.output, row / tokens, item_.head, row % tokens};
  }

  template <int kWidth>
  __device__ void attend_tile(u32 queries, int tile, Stage& stage) {
    const auto* entries = head_start<const typename Config::Mask>(
        arguments_.mask, Config::kPacked ? 0 : item_.batch, item_.head);
    const TileMask<Config, kWidth> mask(entries + item_.start * Config::kMaskKeyStride,
                                        arguments_.mask.row_stride, first_query_ + fragment_row(0),
                                        tile * Config::kTileKeys, item_.keys, arguments_.extents);
    Sums<kWidth> scores;
    memory_.keys_full(stage.index).wait(stage.parity);
    multiply_keys(scores, queries, memory_.keys(stage.index));
    mask.apply(scores, arguments_.scale);
    softmax_.weigh(scores);
    if constexpr (!Config::kOneTile) {
#pragma unroll
      for (int i = 0; i < kColumns / 2; ++i) sums_[i] *= softmax_.decay(half_of(i));
    }
    RegisterTile weights[kWidth / kStepChannels];
    pack_weights<Element>(scores, weights);
    memory_.values_full(stage.index).wait(stage.parity);
    multiply_values(weights, memory_.values(stage.index));
    memory_.empty(stage.index).arrive_once_per_warp();
    stage.advance(Config::kStages);
  }

  template <int kCount>
  __device__ static void multiply_keys(f32 (&scores)[kCount], u32 queries, u32 keys) {
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < pieces(Config::kSize, kStepChannels); ++step) {
      const int block = step / kBlockSteps;
      wgmma<Element>(scores, SharedTile(queries).at(block * Item::kRows, step % kBlockSteps),
                     SharedTile(keys).at(block * Config::kTileKeys, step % kBlockSteps), step > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin(scores);
  }

  template <int kSteps>
  __device__ void multiply_values(const RegisterTile (&weights)[kSteps], u32 values) {
    const SharedTile tile = SharedTile(values).with_blocks_apart(Memory::kKeyBlockBytes);
    if constexpr (!Config::kOneTile) pin(sums_);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      wgmma<Element, true>(sums_, weights[step], tile.at(step * kStepChannels, 0),
                           !Config::kOneTile || step > 0);
    wgmma_commit();
    wgmma_wait<0>();
    pin(sums_);
  }

  const AttentionArguments& arguments_;
  const Memory& memory_;
  Item item_;
  RunningSoftmax<Config> softmax_;
  int first_query_;
  Sums<kColumns> sums_;
};

template <class Config, class... Tail>
__device__ void attend_items(const AttentionArguments& arguments, const AttentionMemory<Config>& memory,
                             u32 group, const Tail&... tail) {
  Stage query_stage(0, Config::kQueryStages);
  Stage stage(0, Config::kStages);
#pragma unroll 1
  for (u32 number = blockIdx.x; number < AttentionItem<Config>::count(arguments); number += gridDim.x) {
    const AttentionItem<Config> item(number, arguments);
    if (item.is_empty()) continue;
    AttentionSlab<Config> slab(arguments, memory, item, group);
    wait_for_previous_step();
    memory.queries_full(query_stage.index).wait(query_stage.parity);
    const Barrier queries_empty = memory.queries_empty(query_stage.index);
    if (slab.has_queries()) {
      slab.attend(memory.queries(query_stage.index) + group * kSlabRows * kBlockBytes, stage);
      queries_empty.arrive_once_per_warp();
      slab.store(tail...);
    } else {
      slab.pass(stage);
      queries_empty.arrive_once_per_warp();
    }
    query_stage.advance(Config::kQueryStages);
  }
}

template <class Config, class... Tail>
__device__ void attention(const AttentionArguments& arguments, const Tail&... tail) {
  extern __shared__ __align__(kBarrierBytes) char shared_memory[];

  allow_next_step();
  if (blockIdx.x >= AttentionItem<Config>::count(arguments)) return wait_for_previous_step();
  const AttentionMemory<Config> memory(shared_memory);
  memory.init_barriers();
  const u32 warp = warp_index();
  const u32 group = warp / kGroupWarps;
  if (group < Config::kGroups) {
    if constexpr (Config::kRegisters > 0) take_registers<Config::kRegisters>();
    attend_items(arguments, memory, group, tail...);
  } else {
    if constexpr (Config::kRegisters > 0) give_up_registers<kLoaderRegisters>();
    if (warp == Config::kGroups * kGroupWarps && elect_one()) load_items(arguments, memory);
  }
}

}  // namespace hopper
