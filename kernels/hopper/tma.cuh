// Loads by the tensor memory accelerator. Each counts its bytes, zero fill included, on a barrier.
#pragma once

#include "kernels/hopper/arguments.cuh"
#include "kernels/hopper/barrier.cuh"

namespace hopper {

__device__ inline void prefetch(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

__device__ inline void prefetch_to_l2(const void* from, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

__device__ inline void load_bytes(u32 to, const void* from, u32 bytes, Barrier arrived) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
      "l"(from), "r"(bytes), "r"(arrived.address)
      : "memory");
}

/// Each of the cluster's `kBlocks` blocks loads a share of the bytes, and all get all of them.
template <int kBlocks>
__device__ void load_bytes_together(u32 to, const char* from, u32 bytes, Barrier arrived) {
  if constexpr (kBlocks == 1) {
    load_bytes(to, from, bytes, arrived);
  } else {
    const u32 share = bytes / kBlocks;
    const u32 start = blockIdx.x % kBlocks * share;
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], "
        "%2, "
        "[%3], %4;" ::"r"(to + start),
        "l"(from + start), "r"(share), "r"(arrived.address), "h"(u16{(1 << kBlocks) - 1})
        : "memory");
  }
}

__device__ inline void load_matrix(u32 to, const TensorMap& map, int column, int row, Barrier arrived) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], "
      "[%2];" ::"r"(to),
      "l"(&map), "r"(arrived.address), "r"(column), "r"(row)
      : "memory");
}

/// The same into both blocks of a cluster of two.
__device__ inline void load_matrix_for_pair(u32 to, const TensorMap& map, int column, int row,
                                            Barrier arrived) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], "
      "[%1, {%3, %4}], [%2], %5;" ::"r"(to),
      "l"(&map), "r"(arrived.address), "r"(column), "r"(row), "h"(u16{3})
      : "memory");
}

/// As `load_matrix`, from a tensor with two more axes, the inner one first.
__device__ inline void load_box(u32 to, const TensorMap& map, int column, int row, int inner, int outer,
                                Barrier arrived) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
      "[%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
      "l"(&map), "r"(arrived.address), "r"(column), "r"(row), "r"(inner), "r"(outer)
      : "memory");
}

/// One tap of consecutive windows (im2col). The first window starts at `corner`, innermost axis first.
template <int kAxes>
__device__ void load_windows(u32 to, const TensorMap& map, int channel, const int* corner, int image,
                             const int* tap, Barrier arrived) {
#define NETRUN_IM2COL(rank) \
  "cp.async.bulk.tensor." rank ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, "
#define NETRUN_COMMON "r"(to), "l"(&map), "r"(arrived.address), "r"(channel), "r"(image)
#define NETRUN_AXIS(axis) "r"(corner[axis]), "h"(static_cast<u16>(tap[axis]))
  if constexpr (kAxes == 1) {
    asm volatile(NETRUN_IM2COL("3d") "{%3, %5, %4}], [%2], {%6};" ::NETRUN_COMMON, NETRUN_AXIS(0) : "memory");
  } else if constexpr (kAxes == 2) {
    asm volatile(NETRUN_IM2COL("4d") "{%3, %5, %7, %4}], [%2], {%6, %8};" ::NETRUN_COMMON, NETRUN_AXIS(0),
                 NETRUN_AXIS(1)
                 : "memory");
  } else {
    asm volatile(NETRUN_IM2COL("5d") "{%3, %5, %7, %9, %4}], [%2], {%6, %8, %10};" ::NETRUN_COMMON,
                 NETRUN_AXIS(0), NETRUN_AXIS(1), NETRUN_AXIS(2)
                 : "memory");
  }
#undef NETRUN_IM2COL
#undef NETRUN_COMMON
#undef NETRUN_AXIS
}

}  // namespace hopper
