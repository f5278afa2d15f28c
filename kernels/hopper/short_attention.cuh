// Attention for when there is too little work to fill the GPU, so that only latency counts. A thread block
// takes a few tiles of 16 queries, and each of its warps 32 of the keys. Operands go from memory straight
// into the registers of warp-wide products, and the warps' results meet in shared memory.
//
// A lane loads neighbouring channels at once, which is not the order that `mma` has them in. For queries and
// keys that changes nothing, as both are shuffled alike. For values it leaves the lane neighbouring columns.
//
// `Config` is as in attention.cuh, with `kRowTiles` and `kWarps` for a tiling, and the elements between the
// rows of each operand in `kQueryStride`, `kKeyStride` and `kValueStride`. Its operands are not packed.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/attention_softmax.cuh"

namespace hopper {

template <class Config>
class ShortAttention {
 public:
  __device__ ShortAttention(const ShortAttentionArguments& arguments, char* shared_memory)
      : arguments_(arguments),
        all_(extents_of<Config>(arguments.extents)),
        batch_(blockIdx.x / query_blocks() / Config::kHeads),
        head_(blockIdx.x / query_blocks() % Config::kHeads),
        query_(blockIdx.x % query_blocks() * kRows + lane_index() / 4),
        warp_(warp_index()),
        partials_(reinterpret_cast<float4*>(shared_memory)),
        summaries_(reinterpret_cast<float2*>(partials_ + kParts * kWarps * 2 * kWarpThreads)) {}

  template <class... Tail>
  __device__ void run(const Tail&... tail) {
    if (batch_ >= all_.batch) return wait_for_previous_step();
    const u32 quad = lane_index() / 4;
    const u32 member = lane_index() % 4;
    const u32 first_key = warp_ * kShortKeys;
    const Element* queries =
        start_of(arguments_.queries) + query_ * Config::kQueryStride + member * kRunColumns;
    const Element* keys =
        start_of(arguments_.keys) + (first_key + quad) * Config::kKeyStride + member * kRunColumns;
    const Element* values =
        start_of(arguments_.values) + (first_key + 2 * member) * Config::kValueStride + quad * kPiece;
    const auto* mask = head_start<const typename Config::Mask>(arguments_.mask, batch_, head_);
    const ResultRow<Config> output(arguments_.output, batch_, head_, query_);
    settle(as_word(queries), as_word(keys), as_word(values), as_word(mask), output.as_word());
    wait_for_previous_step();

    load_queries_and_keys(queries, keys);
    const TileMask<Config, kShortKeys> tile_mask(mask, arguments_.mask.row_stride, query_, first_key,
                                                 all_.keys, arguments_.extents);
    load_values(values);
#pragma unroll
    for (int tile = 0; tile < Config::kRowTiles; ++tile)
      attend(tile, tile_mask.moved_down(tile * kShortRows));
    __syncthreads();
#pragma unroll
    for (int first = 0; first < kParts; first += kWarps) {
      if (kParts % kWarps == 0 || first + warp_ < kParts) combine(first + warp_, output, tail...);
    }
  }

 private:
  using Element = typename Config::Element;
  using Softmax = RunningSoftmax<Config>;
  static constexpr int kRows = Config::kRowTiles * kShortRows;
  static constexpr int kWarps = Config::kWarps;
  static constexpr int kChunks = pieces(Config::kSize, kChunkColumns);
  /// A lane loads a piece of a row of values, and eight lanes a strip.
  static constexpr int kPiece = Config::kValueSize % kBlockChannels == 0 ? 8 : 4;
  static constexpr int kStrips = pieces(Config::kValueSize, 8 * kPiece);
  /// A part of the result is a run for each lane, in eight rows.
  static constexpr int kStripParts = kPiece / 4;
  static constexpr int kRowParts = kStrips * kStripParts;
  static constexpr int kParts = 2 * Config::kRowTiles * kRowParts;

  __device__ u32 query_blocks() const { return pieces(all_.queries, kRows); }
  __device__ static u32 as_word(const void* pointer) { return reinterpret_cast<u64>(pointer); }

  __device__ const Element* start_of(const RepeatedRows& source) const {
    return head_start<const Element>(source.rows, batch_ / source.batch_repeat, head_ / source.head_repeat);
  }

  template <int kWords>
  __device__ static Vector<u32, kWords> load_words(bool wanted, const Element* from) {
    return load_if<kWords>(wanted, reinterpret_cast<const u32*>(from));
  }

  __device__ bool has_key(u32 key) const {
    return Config::kKeys == kWarps * kShortKeys || warp_ * kShortKeys + key < all_.keys;
  }
  __device__ bool has_query(int row) const {
    return (Config::kQueries > 0 && Config::kQueries % kRows == 0) || query_ + row < all_.queries;
  }

  __device__ void load_queries_and_keys(const Element* queries, const Element* keys) {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const int column = chunk * kChunkColumns;
      const bool inside = column + lane_index() % 4 * kRunColumns < Config::kSize;
#pragma unroll
      for (int row = 0; row < kRows; row += 8)
        queries_[row / 8][chunk] =
            load_words<4>(inside && has_query(row), queries + row * Config::kQueryStride + column);
#pragma unroll
      for (int key = 0; key < kShortKeys; key += 8) {
        keys_[key / 8][chunk] = load_words<4>(inside && has_key(key + lane_index() / 4),
                                              keys + key * Config::kKeyStride + column);
      }
    }
  }

  /// Of every eight keys, the lane's two.
  __device__ void load_values(const Element* values) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const int column = strip * 8 * kPiece;
      const bool inside = column + lane_index() / 4 * kPiece < Config::kValueSize;
#pragma unroll
      for (int nth = 0; nth < kShortKeys / 4; ++nth) {
        const int key = nth / 2 * 8 + nth % 2;
        values_[nth][strip] = load_words<kPiece / 2>(inside && has_key(key + lane_index() % 4 * 2),
                                                     values + key * Config::kValueStride + column);
      }
    }
  }

  __device__ void attend(int tile, const TileMask<Config, kShortKeys>& mask) const {
    Sums<kShortKeys> scores = {};
#pragma unroll
    for (int step = 0; step < 2 * kChunks; ++step) {
      const int word = step % 2 * 2;
      const Vector<u32, 4>& upper = queries_[2 * tile][step / 2];
      const Vector<u32, 4>& lower = queries_[2 * tile + 1][step / 2];
      const RegisterTile a{{upper[word], lower[word], upper[word + 1], lower[word + 1]}};
#pragma unroll
      for (int eight = 0; eight < kShortKeys / 8; ++eight)
        multiply_tile<Element>(&scores[4 * eight], &scores[4 * eight + 2], a, keys_[eight][step / 2][word],
                               keys_[eight][step / 2][word + 1]);
    }
    mask.apply(scores, arguments_.scale);
    Softmax softmax(arguments_.scale);
    softmax.weigh(scores);
    RegisterTile weights[kShortKeys / kStepChannels];
    pack_weights<Element>(scores, weights);
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) share_strip(tile, strip, weights);
#pragma unroll
    for (int half = 0; half < 2; ++half)
      summary(2 * tile + half, warp_) = {softmax.peak(half), softmax.total(half)};
  }

  /// Weighs one strip of this warp's values, and leaves that in shared memory.
  __device__ void share_strip(int tile, int strip,
                              const RegisterTile (&weights)[kShortKeys / kStepChannels]) const {
    f32 sums[kPiece][4] = {};
#pragma unroll
    for (int step = 0; step < kShortKeys / kStepChannels; ++step) {
#pragma unroll
      for (int column = 0; column < kPiece; ++column) {
        const auto of_two_keys = [&](int nth) {
          return __byte_perm(values_[nth][strip][column / 2], values_[nth + 1][strip][column / 2],
                             column % 2 == 0 ? 0x5410 : 0x7632);
        };
        multiply_tile<Element>(sums[column], sums[column] + 2, weights[step], of_two_keys(4 * step),
                               of_two_keys(4 * step + 2));
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int column = 0; column < 2 * kPiece; column += 4) {
        const auto sum = [&](int i) { return sums[column % kPiece + i][2 * half + column / kPiece]; };
        const int part = (2 * tile + half) * kRowParts + strip * kStripParts + column / kRunColumns;
        partial(part, warp_, column / 4 % 2) = {sum(0), sum(1), sum(2), sum(3)};
      }
    }
  }

  /// Adds up what all warps have for one part, in a fixed order.
  template <class... Tail>
  __device__ void combine(u32 part, const ResultRow<Config>& output, const Tail&... tail) const {
    const u32 eight = part / kRowParts;
    f32 peak = kHidden;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) peak = fmaxf(peak, summary(eight, warp).x);
    const Softmax softmax(arguments_.scale);
    f32 total = 0;
    Run sums{};
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const f32 share = softmax.relative(summary(eight, warp).x, peak);
      total += share * summary(eight, warp).y;
      const float4 both[2] = {partial(part, warp, 0), partial(part, warp, 1)};
#pragma unroll
      for (int i = 0; i < kRunColumns; ++i) sums[i] += share * bit_cast<Run>(both)[i];
    }
    const f32 factor = normalizer(total);
#pragma unroll
    for (f32& sum : sums.lanes) sum *= factor;
    const u32 column = (part % kRowParts / kStripParts * 4 + lane_index() % 4) * 2 * kPiece +
                       part % kStripParts * kRunColumns;
    if (has_query(8 * eight) && column < Config::kValueSize)
      output.moved_by(8 * eight * arguments_.output.row_stride)
          .store(column, cast_lanes<Element, kRunColumns>(sums), tail...);
  }

  __device__ float4& partial(u32 part, u32 warp, int half_of_run) const {
    return partials_[((part * kWarps + warp) * 2 + half_of_run) * kWarpThreads + lane_index()];
  }
  /// A warp's largest score and total weight for this lane's row among the nth eight.
  __device__ float2& summary(u32 eight, u32 warp) const {
    return summaries_[(eight * kWarps + warp) * kWarpThreads + lane_index()];
  }

  const ShortAttentionArguments& arguments_;
  AttentionExtents all_;
  u32 batch_;
  u32 head_;
  /// This lane's first row.
  int query_;
  u32 warp_;
  float4* partials_;
  float2* summaries_;
  Vector<u32, 4> queries_[kRows / 8][kChunks];
  Vector<u32, 4> keys_[kShortKeys / 8][kChunks];
  Vector<u32, kPiece / 2> values_[kShortKeys / 4][kStrips];
};

template <class Config, class... Tail>
__device__ void short_attention(const ShortAttentionArguments& arguments, const Tail&... tail) {
  extern __shared__ __align__(kBarrierBytes) char shared_memory[];

  allow_next_step();
  ShortAttention<Config>(arguments, shared_memory).run(tail...);
}

}  // namespace hopper
