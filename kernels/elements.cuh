// All that the emitter's statements need: element types, their arithmetic, and moving runs of them.
#pragma once

#include "kernels/arithmetic.cuh"
#include "kernels/conversions.cuh"
#include "kernels/instructions.cuh"
#include "kernels/types.cuh"

// Emitted statements may define a value that nothing uses.
#pragma nv_diag_suppress declared_but_not_referenced

/// A built-in type of this size. The compiler moves it whole, whereas it may split a `Vector` into lanes.
template <int Bytes>
__device__ inline auto word_of_size() {
  if constexpr (Bytes == 16) {
    return uint4{};
  } else if constexpr (Bytes == 8) {
    return uint2{};
  } else if constexpr (Bytes == 4) {
    return u32{};
  } else if constexpr (Bytes == 2) {
    return u16{};
  } else {
    return u8{};
  }
}

/// One access of at most 16 bytes, aligned to its size.
template <int N, class T>
__device__ inline Vector<T, N> load_run(const T* from) {
  using Word = decltype(word_of_size<sizeof(T) * N>());
  const Word word = *reinterpret_cast<const Word*>(from);
  return bit_cast<Vector<T, N>>(word);
}

template <class T, int N>
__device__ inline void store_run(T* to, const Vector<T, N>& run) {
  using Word = decltype(word_of_size<sizeof(T) * N>());
  *reinterpret_cast<Word*>(to) = bit_cast<Word>(run);
}
