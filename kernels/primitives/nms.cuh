// Greedy suppression, a block for each group, which takes the boxes a chunk at a time. All threads find which
// of a chunk are still alive and which of those would suppress which, and one warp then walks through them.
// `suppress` tests boxes as it goes, which suits few survivors. `sweep` looks up what the whole GPU has
// tested.
#pragma once

#include "kernels/primitives/joins.cuh"

namespace primitives {

/// The threads that share the tests of one box.
inline constexpr u32 kHelpers = kNmsThreads / kChunk;

/// Whether the intersection over the union is above `most`. No operations are fused, so that the CPU agrees.
__device__ inline bool overlaps(float4 a, float4 b, f32 most) {
  const f32 width = fminf(a.z, b.z) - fmaxf(a.x, b.x);
  const f32 height = fminf(a.w, b.w) - fmaxf(a.y, b.y);
  if (!(width > 0 && height > 0)) return 0 > most;
  const f32 shared = __fmul_rn(width, height);
  const f32 both = __fadd_rn(__fmul_rn(a.z - a.x, a.w - a.y), __fmul_rn(b.z - b.x, b.w - b.y));
  const f32 whole = __fsub_rn(both, shared);
  // Only a close call is worth the division.
  const f32 bound = most * whole;
  if (fabsf(shared - bound) > 0x1p-16F * shared && whole > 0x1p-60F) return shared > bound;
  return __fdiv_rn(shared, whole) > most;
}

struct Chunk {
  float4 boxes[kChunk];
  i64 classes[kChunk];
  /// Bit j of row i: box i would suppress box j.
  u32 hides[kChunk][kChunkWords + 1];
  u32 alive[kChunkWords];
  /// The survivors' places in the chunk.
  u32 survivors[kChunk];
  u32 survivor_count;
};

/// By one warp, whose lane w holds word w of the boxes that are still alive.
__device__ inline void walk(Chunk& chunk, u32 room) {
  u32 alive = lane() < kChunkWords ? chunk.alive[lane()] : 0;
  u32 count = 0;
  for (u32 word = 0; word < kChunkWords; ++word) {
    u32 left = __shfl_sync(kAllLanes, alive, word);
    while (left != 0 && count < room) {
      const u32 box = word * kLanes + __ffs(left) - 1;
      left &= (left - 1) & ~chunk.hides[box][word];
      alive &= ~chunk.hides[box][lane() % kChunkWords];
      if (lane() == 0) chunk.survivors[count] = box;
      ++count;
    }
  }
  if (lane() == 0) chunk.survivor_count = count;
}

__device__ inline void finish_group(const NmsArguments& nms, u32 count) {
  for (u32 i = count + threadIdx.x; i < nms.limit; i += kNmsThreads)
    nms.positions[u64(blockIdx.x) * nms.limit + i] = 0;
  if (threadIdx.x == 0) nms.counts[blockIdx.x] = count;
}

template <bool HasClasses>
__device__ inline void suppress(const NmsArguments& nms) {
  __shared__ Chunk chunk;
  const u64 start = u64(blockIdx.x) * nms.length;
  const u64 kept_start = u64(blockIdx.x) * nms.limit;
  float4* kept_boxes = static_cast<float4*>(nms.kept_boxes) + kept_start;
  i64* kept_classes = nms.kept_classes + kept_start;
  const f32 most = *nms.most_overlap;
  const u32 own = threadIdx.x % kChunk;
  const u32 helper = threadIdx.x / kChunk;
  u32 count = 0;
  for (u32 first = 0; first < nms.length && count < nms.limit; first += kChunk) {
    const u64 place = start + min(first + own, nms.length - 1);
    const bool is_candidate = first + own < nms.length && nms.candidates[place];
    const float4 box = static_cast<const float4*>(nms.boxes)[place];
    const i64 label = HasClasses ? nms.classes[place] : 0;
    // This barrier also publishes the last chunk's survivors.
    if (!__syncthreads_or(is_candidate)) continue;
    const u32 candidates = __ballot_sync(kAllLanes, is_candidate);
    if (helper == 0) {
      chunk.boxes[own] = box;
      chunk.classes[own] = label;
      if (lane() == 0) chunk.alive[own / kLanes] = candidates;
    }
    bool is_hidden = false;
#pragma unroll 4
    for (u32 k = helper; k < (candidates != 0 ? count : 0); k += kHelpers)
      is_hidden |= (!HasClasses || kept_classes[k] == label) && overlaps(kept_boxes[k], box, most);
    __syncthreads();
    const u32 hidden = __ballot_sync(kAllLanes, is_hidden);
    if (lane() == 0) atomicAnd(&chunk.alive[own / kLanes], ~hidden);
    __syncthreads();

    for (u32 word = helper; word < kChunkWords; word += kHelpers) {
      u32 hides = 0;
      for (u32 left = word >= own / kLanes ? chunk.alive[word] : 0; left != 0; left &= left - 1) {
        const u32 bit = __ffs(left) - 1;
        const u32 other = word * kLanes + bit;
        hides |=
            u32((!HasClasses || chunk.classes[other] == label) && overlaps(box, chunk.boxes[other], most))
            << bit;
      }
      chunk.hides[own][word] = hides;
    }
    __syncthreads();
    if (warp() == 0) walk(chunk, nms.limit - count);
    __syncthreads();
    if (threadIdx.x < chunk.survivor_count) {
      const u32 survivor = chunk.survivors[threadIdx.x];
      kept_boxes[count + threadIdx.x] = chunk.boxes[survivor];
      if (HasClasses) kept_classes[count + threadIdx.x] = chunk.classes[survivor];
      nms.positions[kept_start + count + threadIdx.x] = first + survivor;
    }
    count += chunk.survivor_count;
  }
  finish_group(nms, count);
}

/// A block for each two chunks of a group, and a thread for each box of the earlier one.
template <bool HasClasses>
__device__ inline void test_pairs(const NmsArguments& nms) {
  __shared__ float4 boxes[kChunk];
  __shared__ i64 classes[kChunk];
  const u32 later = blockIdx.x % nms.chunks;
  const u32 earlier = blockIdx.x / nms.chunks % nms.chunks;
  if (later < earlier) return;
  const u64 start = u64(blockIdx.x / nms.chunks / nms.chunks) * nms.length;
  const u64 own = start + min(earlier * kChunk + threadIdx.x, nms.length - 1);
  const u64 other = start + min(later * kChunk + threadIdx.x, nms.length - 1);
  boxes[threadIdx.x] = static_cast<const float4*>(nms.boxes)[other];
  if (HasClasses) classes[threadIdx.x] = nms.classes[other];
  if (!__syncthreads_or(nms.candidates[other])) return;
  if (earlier * kChunk + threadIdx.x >= nms.length || !nms.candidates[own]) return;

  const float4 box = static_cast<const float4*>(nms.boxes)[own];
  const i64 label = HasClasses ? nms.classes[own] : 0;
  const f32 most = *nms.most_overlap;
  for (u32 word = 0; word < kChunkWords; ++word) {
    u32 hides = 0;
#pragma unroll 4
    for (u32 bit = 0; bit < kLanes; ++bit) {
      const u32 i = word * kLanes + bit;
      hides |= u32((!HasClasses || classes[i] == label) && overlaps(box, boxes[i], most)) << bit;
    }
    nms.pairs[(own * nms.chunks + later) * kChunkWords + word] = hides;
  }
}

/// Follows `test_pairs`. What that left unwritten concerns no candidate.
__device__ inline void sweep(const NmsArguments& nms) {
  __shared__ Chunk chunk;
  // A bit for each box.
  extern __shared__ u32 suppressed[];
  const u32 words = nms.chunks * kChunkWords;
  const u64 start = u64(blockIdx.x) * nms.length;
  for (u32 word = threadIdx.x; word < words; word += kNmsThreads) suppressed[word] = 0;
  u32 count = 0;
  for (u32 first = 0; first < nms.length && count < nms.limit; first += kChunk) {
    const u32* rows = nms.pairs + (start + first) * words;
    const u32 first_word = first / kLanes;
    const bool is_candidate =
        threadIdx.x < min(kChunk, nms.length - first) && nms.candidates[start + first + threadIdx.x];
#pragma unroll
    for (u32 i = threadIdx.x; i < kChunk * kChunkWords; i += kNmsThreads) {
      const u32 box = i / kChunkWords;
      if (first + box < nms.length)
        chunk.hides[box][i % kChunkWords] = rows[box * words + first_word + i % kChunkWords];
    }
    __syncthreads();
    const u32 candidates = __ballot_sync(kAllLanes, is_candidate);
    if (lane() == 0 && warp() < kChunkWords)
      chunk.alive[warp()] = candidates & ~suppressed[first_word + warp()];
    __syncthreads();
    if (warp() == 0) walk(chunk, nms.limit - count);
    __syncthreads();

    const u32 survivors = chunk.survivor_count;
    if (threadIdx.x < survivors)
      nms.positions[u64(blockIdx.x) * nms.limit + count + threadIdx.x] = first + chunk.survivors[threadIdx.x];
    count += survivors;
    for (u32 word = first_word + kChunkWords + threadIdx.x % kChunk; word < words; word += kChunk) {
      u32 hidden = 0;
#pragma unroll 8
      for (u32 k = threadIdx.x / kChunk; k < survivors; k += kHelpers)
        hidden |= rows[chunk.survivors[k] * words + word];
      atomicOr(&suppressed[word], hidden);
    }
  }
  finish_group(nms, count);
}

}  // namespace primitives
