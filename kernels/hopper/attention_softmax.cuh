// What both attention kernels do to a tile of scores between two products. A thread has two rows, and of
// every eight keys two: score i lies in row `half_of(i)`, at key `key_of(i)` of the tile.
#pragma once

#include "kernels/hopper/attention_arguments.cuh"
#include "kernels/hopper/fragment.cuh"

namespace hopper {

constexpr f32 kLog2e = 1.44269504F;
/// Minus infinity, which NVRTC has no name for.
constexpr f32 kHidden = __builtin_bit_cast(f32, 0xFF800000U);
/// As `ir::replacing_entry`.
constexpr f32 kReplacingEntry = -1e25F;

__device__ inline f32 biased(f32 score, f32 scale, f32 bias) {
  return bias <= kReplacingEntry ? bias : score * scale + bias;
}

__device__ constexpr int pieces(int count, int piece) { return (count + piece - 1) / piece; }

template <class Config>
__device__ AttentionExtents extents_of(const AttentionExtents& given) {
  return {Config::kBatch > 0 ? Config::kBatch : given.batch,
          Config::kQueries > 0 ? Config::kQueries : given.queries,
          Config::kKeys > 0 ? Config::kKeys : given.keys};
}

template <class T>
__device__ T* head_start(const HeadRows& rows, u32 batch, u32 head) {
  return static_cast<T*>(rows.address) + batch * rows.batch_stride + head * rows.head_stride;
}

__device__ constexpr int half_of(int i) { return i / 2 % 2; }
__device__ inline int key_of(int i) { return i / 4 * 8 + i % 2 + static_cast<int>(lane_index() % 4 * 2); }

/// Applies the mask, causality and the end of the keys to `kWidth` keys. It is made before their scores
/// are ready, so that its loads have time.
template <class Config, int kWidth>
class TileMask {
 public:
  /// `mask` points at the head's entries, and `query` is this thread's upper row.
  __device__ TileMask(const typename Config::Mask* mask, i64 row_stride, int query, int first_key, int keys,
                      const AttentionExtents& given = {})
      : all_(extents_of<Config>(given)),
        mask_(mask),
        row_stride_(row_stride),
        query_(query),
        first_key_(first_key),
        keys_(keys) {
    if constexpr (kByKey) {
#pragma unroll
      for (int word = 0; word < kWords; ++word) entries_[word] = entry(0, word * kWarpThreads + lane_index());
    }
  }

  __device__ TileMask moved_down(int rows) const {
    TileMask moved = *this;
    moved.query_ += rows;
    return moved;
  }

  __device__ void apply(Sums<kWidth>& scores, f32 scale) const {
    if constexpr (kByKey && Config::kAdditive) {
      apply_biases(scores, scale);
    } else if constexpr (kByKey) {
      apply_bits(scores);
    } else if constexpr (Config::kMasked) {
      apply_entries(scores, scale);
    }
    if (first_key_ + kWidth > visible_keys(0)) apply_limits(scores);
  }

 private:
  /// With an entry for each key, as padding has, a lane loads one of every 32 for the whole warp.
  static constexpr bool kByKey = Config::kMasked && !Config::kMaskByQuery;
  static constexpr int kWords = kWidth / kWarpThreads;

  __device__ typename Config::Mask entry(int half, int key) const {
    const i64 row = Config::kMaskByQuery ? min(query_ + 8 * half, all_.queries - 1) * row_stride_ : 0;
    return mask_[row + min(first_key_ + key, keys_ - 1) * Config::kMaskKeyStride];
  }

  __device__ int visible_keys(int half) const {
    if constexpr (!Config::kCausal) return keys_;
    return min(query_ + 8 * half + 1 + all_.keys - all_.queries, keys_);
  }

  __device__ void apply_biases(Sums<kWidth>& scores, f32 scale) const {
#pragma unroll
    for (int i = 0; i < kWidth / 2; i += 4) {
#pragma unroll
      for (int key = i; key < i + 2; ++key) {
        const f32 bias = __shfl_sync(~0U, cast_to<f32>(entries_[i / 16]), key_of(key % 16));
        scores[key] = biased(scores[key], scale, bias);
        scores[key + 2] = biased(scores[key + 2], scale, bias);
      }
    }
  }

  /// Costs nothing in a tile where all are true.
  __device__ void apply_bits(Sums<kWidth>& scores) const {
    bool all = true;
#pragma unroll
    for (int word = 0; word < kWords; ++word) all = all && entries_[word];
    if (__all_sync(~0U, all)) return;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      const u32 bits = __ballot_sync(~0U, entries_[word]) >> key_of(0);
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        if ((bits >> (i / 4 * 8 + i % 2) & 1) == 0) scores[16 * word + i] = kHidden;
      }
    }
  }

  __device__ void apply_entries(Sums<kWidth>& scores, f32 scale) const {
#pragma unroll
    for (int i = 0; i < kWidth / 2; ++i) {
      const auto found = entry(half_of(i), key_of(i));
      if constexpr (Config::kAdditive) {
        scores[i] = biased(scores[i], scale, cast_to<f32>(found));
      } else {
        scores[i] = found ? scores[i] : kHidden;
      }
    }
  }

  __device__ void apply_limits(Sums<kWidth>& scores) const {
    // Otherwise only the last keys of the last tile can be missing.
    constexpr int kFirst =
        Config::kCausal || Config::kPacked || Config::kKeys == 0 ? 0 : (kWidth - kChunkColumns) / 2;
#pragma unroll
    for (int i = kFirst; i < kWidth / 2; ++i) {
      if (first_key_ + key_of(i) >= visible_keys(half_of(i))) scores[i] = kHidden;
    }
  }

  AttentionExtents all_;
  const typename Config::Mask* mask_;
  i64 row_stride_;
  int query_;
  int first_key_;
  int keys_;
  typename Config::Mask entries_[kWords];
};

/// Combines the values of the four lanes that share a row.
template <class Combine>
__device__ f32 across_row(f32 value, Combine combine) {
  value = combine(value, __shfl_xor_sync(~0U, value, 1));
  return combine(value, __shfl_xor_sync(~0U, value, 2));
}

/// The softmax of two rows, a tile of keys at a time.
template <class Config>
class RunningSoftmax {
 public:
  /// An additive mask has scaled the scores already.
  __device__ explicit RunningSoftmax(f32 scale) : factor_(Config::kAdditive ? kLog2e : scale * kLog2e) {}

  /// Turns scores into weights, relative to the largest score so far.
  template <int kCount>
  __device__ void weigh(f32 (&scores)[kCount]) {
    f32 peaks[4] = {peaks_[0], kHidden, peaks_[1], kHidden};
#pragma unroll
    for (int i = 0; i < kCount; ++i) peaks[i % 4] = fmaxf(peaks[i % 4], scores[i]);
    f32 origins[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const f32 peak =
          across_row(fmaxf(peaks[2 * half], peaks[2 * half + 1]), [](f32 a, f32 b) { return fmaxf(a, b); });
      origins[half] = origin_for(peak);
      decays_[half] = relative(peaks_[half], peak);
      peaks_[half] = peak;
      totals_[half] *= decays_[half];
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const f32 origin = origins[half_of(i)];
      // An additive mask may be so large that its products with the factor would not cancel.
      scores[i] = power_of_two(Config::kAdditive ? (scores[i] - origin) * factor_
                                                 : fmaf(scores[i], factor_, -origin * factor_));
      totals_[half_of(i)] += scores[i];
    }
    // The compiler would otherwise put off these sums, and keep every weight until then.
    settle(bit_cast<u32>(totals_[0]), bit_cast<u32>(totals_[1]));
  }

  /// What the last tile did to the weights of those before it.
  __device__ f32 decay(int half) const { return decays_[half]; }

  __device__ f32 peak(int half) const { return peaks_[half]; }
  __device__ f32 total(int half) const {
    return across_row(totals_[half], [](f32 a, f32 b) { return a + b; });
  }

  /// The weight of `score` in a row whose largest is `peak`.
  __device__ f32 relative(f32 score, f32 peak) const {
    return power_of_two((score - origin_for(peak)) * factor_);
  }

 private:
  __device__ static f32 origin_for(f32 peak) { return peak == kHidden ? 0 : peak; }

  f32 factor_;
  f32 peaks_[2] = {kHidden, kHidden};
  f32 totals_[2] = {0, 0};
  f32 decays_[2];
};

/// What makes a row's weights add up to 1. A row that saw no key has only weights of 0.
__device__ inline f32 normalizer(f32 total) { return total == 0 ? 0 : __fdividef(1, total); }

/// One query's row of the result. It goes to memory, or through the generated `Tail` if there is one.
template <class Config>
class ResultRow {
 public:
  using Element = typename Config::Element;

  __device__ ResultRow(const HeadRows& rows, u32 batch, u32 head, u32 query)
      : address_(static_cast<Element*>(rows.address)),
        offset_(batch * rows.batch_stride + head * rows.head_stride + query * rows.row_stride) {}

  __device__ u32 as_word() const { return offset_; }

  __device__ ResultRow moved_by(i64 elements) const {
    ResultRow moved = *this;
    moved.offset_ += elements;
    return moved;
  }

  template <int kCount>
  __device__ void store(u32 column, const Vector<Element, kCount>& values) const {
    store_run(address_ + offset_ + column, values);
  }

  template <int kCount, class Tail>
  __device__ void store(u32 column, const Vector<Element, kCount>& values, const Tail& tail) const {
    constexpr u32 kWidth = Tail::runs * kCount;
    const u32 row = offset_ / kWidth;
    const u32 run = (static_cast<u32>(offset_ % kWidth) + column) / kCount;
    finish(tail, row, run, cast_lanes<f32, kCount>(values), tail.load_column(run),
           tail.load_element(row, run));
  }

 private:
  Element* address_;
  u64 offset_;
};

template <class Element>
__device__ u32 pack(f32 first, f32 second) {
  return bit_cast<u32>(cast_pair<Element>(first, second));
}

/// Sums lie in registers just as the left operand of the next product must.
template <class Element, int kSteps>
__device__ void pack_weights(const Sums<kSteps * kStepChannels>& weights, RegisterTile (&packed)[kSteps]) {
#pragma unroll
  for (int i = 0; i < 4 * kSteps; ++i) {
    u32& word = packed[i / 4].words[i % 4];
    word = pack<Element>(weights[2 * i], weights[2 * i + 1]);
    // Not to sink in among the wgmmas that read them.
    asm volatile("" : "+r"(word));
  }
}

}  // namespace hopper
