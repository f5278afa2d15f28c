// Greedy suppression, a block for each group. It takes the boxes a chunk at a time: all threads test the
// chunk against the survivors so far and against itself, and one warp then walks through what is left of it.
#pragma once

#include "kernels/primitives/joins.cuh"

namespace primitives {

inline constexpr u32 kChunk = 256;
inline constexpr u32 kChunkWords = kChunk / kLanes;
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
  for (u32 i = count + threadIdx.x; i < nms.limit; i += kNmsThreads) nms.positions[kept_start + i] = 0;
  if (threadIdx.x == 0) nms.counts[blockIdx.x] = count;
}

}  // namespace primitives
