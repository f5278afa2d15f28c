// Warpgroup matrix products: sums[64, kColumns] += a[64, k] * b[kColumns, k], where k spans 32 bytes.
#pragma once

#include "kernels/hopper/arguments.cuh"
#include "kernels/hopper/barrier.cuh"

namespace hopper {

/// Describes rows of 128 swizzled bytes in shared memory, in groups of eight that are 1024 bytes apart.
struct SharedTile {
  u64 descriptor;

  __device__ explicit SharedTile(u32 address)
      : descriptor(0x4000004000010000ULL | (address & 0x3FFFF) >> 4) {}

  /// Only the low word changes, which saves a carry.
  __device__ SharedTile at(u32 row, u32 step) const {
    const u32 low = static_cast<u32>(descriptor) + row * (kBlockBytes >> 4) + step * (kStepChannels * 2 >> 4);
    SharedTile moved = *this;
    moved.descriptor = (descriptor & ~0xFFFFFFFFULL) | low;
    return moved;
  }

  /// In bytes.
  __device__ u32 distance_from(SharedTile start) const {
    return static_cast<u32>(descriptor - start.descriptor) << 4;
  }

  /// For a transposed operand, whose rows run along K and whose blocks of 64 columns lie `bytes` apart.
  __device__ SharedTile with_blocks_apart(u32 bytes) const {
    SharedTile wide = *this;
    wide.descriptor += u64{(bytes >> 4) - 1} << 16;
    return wide;
  }
};

/// A thread's part of a[64, 16], as `ldmatrix.x4` leaves it.
struct RegisterTile {
  u32 words[4];
};

/// A thread's part of the sums.
template <int kColumns, class Sum = f32>
using Sums = Sum[kColumns / 2];

/// An f32 that was rounded to 11 bits as it was loaded.
enum class tf32 : u32 {};

/// The parts of the instruction that depend on the operands' type. Its last ones scale and transpose them.
template <class T>
struct Operands {
  using Sum = f32;
  static constexpr char kTypes[] = "k16.f32.f16.f16";
  static constexpr char kWarpTypes[] = "f16.f16";
  static constexpr char kFromShared[] = ", 1, 1, 0, 0";
  static constexpr char kFromRegisters[] = ", 1, 1, 0";
  static constexpr char kTransposed[] = ", 1, 1, 1";
};
template <>
struct Operands<bf16> : Operands<f16> {
  static constexpr char kTypes[] = "k16.f32.bf16.bf16";
  static constexpr char kWarpTypes[] = "bf16.bf16";
};
template <>
struct Operands<tf32> {
  using Sum = f32;
  static constexpr char kTypes[] = "k8.f32.tf32.tf32";
  static constexpr char kFromShared[] = ", 1, 1";
};
template <>
struct Operands<fp8> {
  using Sum = f32;
  static constexpr char kTypes[] = "k32.f32.e4m3.e4m3";
  static constexpr char kFromShared[] = ", 1, 1";
  static constexpr char kFromRegisters[] = ", 1, 1";
};
template <>
struct Operands<i8> {
  using Sum = i32;
  static constexpr char kTypes[] = "k32.s32.s8.s8";
  static constexpr char kFromShared[] = " ";
  static constexpr char kFromRegisters[] = " ";
};

template <class T, bool kTransposed>
__device__ constexpr auto& register_form() {
  if constexpr (kTransposed) {
    return Operands<T>::kTransposed;
  } else {
    return Operands<T>::kFromRegisters;
  }
}

// Inline assembly takes no arrays, so each width spells out its registers. The numbers after the width are
// those of the operands that follow the sums.
// clang-format off
#define NETRUN_LIST_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NETRUN_LIST_64 NETRUN_LIST_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NETRUN_LIST_96 NETRUN_LIST_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define NETRUN_LIST_128 NETRUN_LIST_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NETRUN_LIST_160 NETRUN_LIST_128 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define NETRUN_LIST_192 NETRUN_LIST_160 ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define NETRUN_LIST_224 NETRUN_LIST_192 ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111"
#define NETRUN_LIST_256 NETRUN_LIST_224 ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define NETRUN_FOUR(as, i) as(sums[i]), as(sums[i + 1]), as(sums[i + 2]), as(sums[i + 3])
#define NETRUN_SIXTEEN(as, i) NETRUN_FOUR(as, i), NETRUN_FOUR(as, i + 4), NETRUN_FOUR(as, i + 8), NETRUN_FOUR(as, i + 12)
#define NETRUN_SUMS_32(as) NETRUN_SIXTEEN(as, 0)
#define NETRUN_SUMS_64(as) NETRUN_SUMS_32(as), NETRUN_SIXTEEN(as, 16)
#define NETRUN_SUMS_96(as) NETRUN_SUMS_64(as), NETRUN_SIXTEEN(as, 32)
#define NETRUN_SUMS_128(as) NETRUN_SUMS_96(as), NETRUN_SIXTEEN(as, 48)
#define NETRUN_SUMS_160(as) NETRUN_SUMS_128(as), NETRUN_SIXTEEN(as, 64)
#define NETRUN_SUMS_192(as) NETRUN_SUMS_160(as), NETRUN_SIXTEEN(as, 80)
#define NETRUN_SUMS_224(as) NETRUN_SUMS_192(as), NETRUN_SIXTEEN(as, 96)
#define NETRUN_SUMS_256(as) NETRUN_SUMS_224(as), NETRUN_SIXTEEN(as, 112)
#define NETRUN_TEXT(n, types, form, keep, left, right)                     \
  "{.reg .pred keep; setp.ne.b32 keep, %" #keep ", 0;"                     \
  "wgmma.mma_async.sync.aligned.m64n" #n "%" #types " {" NETRUN_LIST_##n "}, " left ", %" #right ", keep %" #form ";}"
#define NETRUN_WGMMA_OF(Sum, as, n, types, form, keep, right, a0, a1, a2, a3)                                   \
  template <class T>                                                                                            \
  __device__ void wgmma(Sums<n, Sum>& sums, SharedTile a, SharedTile b, bool accumulate) {                      \
    asm volatile(NETRUN_TEXT(n, types, form, keep, "%" #a0, right)                                              \
                 : NETRUN_SUMS_##n(as)                                                                          \
                 : "C"(Operands<T>::kTypes), "C"(Operands<T>::kFromShared), "r"(u32{accumulate}),               \
                   "l"(b.descriptor), "l"(a.descriptor));                                                       \
  }                                                                                                             \
  template <class T, bool kTransposed = false>                                                                  \
  __device__ void wgmma(Sums<n, Sum>& sums, const RegisterTile& a, SharedTile b, bool accumulate) {             \
    asm volatile(NETRUN_TEXT(n, types, form, keep, "{%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}", right)           \
                 : NETRUN_SUMS_##n(as)                                                                          \
                 : "C"(Operands<T>::kTypes), "C"(register_form<T, kTransposed>()), "r"(u32{accumulate}),        \
                   "l"(b.descriptor), "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]));      \
  }
#define NETRUN_WGMMA(...) NETRUN_WGMMA_OF(f32, "+f", __VA_ARGS__) NETRUN_WGMMA_OF(i32, "+r", __VA_ARGS__)
NETRUN_WGMMA(32, 16, 17, 18, 19, 20, 21, 22, 23)
NETRUN_WGMMA(64, 32, 33, 34, 35, 36, 37, 38, 39)
NETRUN_WGMMA(96, 48, 49, 50, 51, 52, 53, 54, 55)
NETRUN_WGMMA(128, 64, 65, 66, 67, 68, 69, 70, 71)
NETRUN_WGMMA(160, 80, 81, 82, 83, 84, 85, 86, 87)
NETRUN_WGMMA(192, 96, 97, 98, 99, 100, 101, 102, 103)
NETRUN_WGMMA(224, 112, 113, 114, 115, 116, 117, 118, 119)
NETRUN_WGMMA(256, 128, 129, 130, 131, 132, 133, 134, 135)
// clang-format on

/// Needed before a batch of wgmmas whose registers other instructions have touched.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Until at most `kPending` committed batches are unfinished.
template <int kPending>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving uses of the sums across this point, into a wgmma's flight.
template <int kCount>
__device__ void pin(f32 (&sums)[kCount]) {
#pragma unroll
  for (f32& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

template <int kCount>
__device__ void pin(i32 (&sums)[kCount]) {
#pragma unroll
  for (i32& sum : sums) asm volatile("" : "+r"(sum)::"memory");
}

__device__ inline void pin(RegisterTile& tile) {
#pragma unroll
  for (u32& word : tile.words) asm volatile("" : "+r"(word)::"memory");
}

/// Ends a batch and waits for it.
template <class Sum, int kCount>
__device__ void wgmma_complete(Sum (&sums)[kCount]) {
  wgmma_commit();
  wgmma_wait<0>();
  pin(sums);
}

/// A thread's run of a chunk, rounded and packed, is its part of the next product's left operand.
template <int kSteps, int kWords>
__device__ void set_operand(RegisterTile (&tiles)[kSteps], int chunk, int half,
                            const Vector<u32, kWords>& words) {
#pragma unroll
  for (int word = 0; word < kWords; ++word)
    tiles[(kWords * chunk + word) / 2].words[2 * (word % 2) + half] = words[word];
}

/// Lane l gives the address of row l % 16, columns 8 * (l / 16) onward, of its warp's 16 rows.
__device__ inline RegisterTile load_register_tile(u32 address) {
  RegisterTile tile;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(tile.words[0]), "=r"(tile.words[1]), "=r"(tile.words[2]), "=r"(tile.words[3])
               : "r"(address)
               : "memory");
  return tile;
}

/// By one warp: sums[16, 8] += a[16, 16] * b[16, 8]. A lane has two sums in an upper row and two in a lower.
template <class Element>
__device__ void multiply_tile(f32* upper, f32* lower, const RegisterTile& a, u32 b_low, u32 b_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.%10.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b_low), "r"(b_high),
        "C"(Operands<Element>::kWarpTypes));
}

}  // namespace hopper
