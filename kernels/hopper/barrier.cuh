// Shared-memory addresses, transaction barriers and clusters.
#pragma once

#include "kernels/elements.cuh"
#include "kernels/hopper/arguments.cuh"

namespace hopper {

__device__ inline u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ inline u32 lane_index() { return threadIdx.x % kWarpThreads; }

/// For a value that is equal across the warp. The compiler then knows so, and keeps it rather than working
/// it out again inside a loop.
__device__ inline u32 uniform(u32 value) { return __shfl_sync(~0U, value, 0); }

__device__ inline u32 warp_index() { return uniform(threadIdx.x / kWarpThreads); }

/// True in one lane of a converged warp.
__device__ inline bool elect_one() {
  u32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

/// Makes `values` be computed by this point. The assembler otherwise sinks arithmetic down to its first use,
/// past a wait that could have hidden it; it only respects a side effect, so this has a harmless one.
template <class... Values>
__device__ void settle(Values... values) {
  asm volatile("{.reg .pred p; setp.eq.u32 p, %0, 0x9e3779b9; @p nanosleep.u32 0;}" ::"r"(
      (static_cast<u32>(values) ^ ...)));
}

/// A whole warpgroup changes how many registers each of its threads has.
template <int kRegisters>
__device__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
__device__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

/// An mbarrier. A phase ends once all its arrivals and all its expected bytes have come.
struct Barrier {
  u32 address;

  __device__ void init(u32 arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  __device__ void arrive_once_per_warp() const {
    if (lane_index() == 0) arrive();
  }
  __device__ void arrive_and_expect(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  /// Until the phase of this parity has ended. On a fresh barrier, parity 1 passes at once.
  __device__ void wait(u32 parity) const {
    asm volatile(
        "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}" ::"r"(
            address),
        "r"(parity)
        : "memory");
  }
};

/// Makes initialised barriers visible to the copy engine and to the cluster.
__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/// Makes this thread's ordinary stores to shared memory visible to wgmma, once a barrier has passed.
__device__ inline void publish_shared_memory() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// A barrier over the block's first `kThreads` threads.
template <int kThreads>
__device__ void sync_threads() {
  asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
}

/// The two halves of a barrier over the cluster's threads, which shows that every block is running.
__device__ inline void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// The same shared address in another block of the cluster.
__device__ inline u32 in_block(u32 address, u32 rank) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

/// Every warp arrives once on this barrier in each of the cluster's `kBlocks` blocks.
template <int kBlocks>
__device__ void arrive_in_each_block(Barrier barrier) {
  if constexpr (kBlocks == 1) {
    barrier.arrive_once_per_warp();
  } else if (lane_index() < kBlocks) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(barrier.address, lane_index()))
                 : "memory");
  }
}

/// Stores four sums in another block, and counts their bytes on its barrier.
template <class Sum>
__device__ void send(u32 to, const Sum* values, Barrier arrived) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
          to),
      "r"(bit_cast<u32>(values[0])), "r"(bit_cast<u32>(values[1])), "r"(bit_cast<u32>(values[2])),
      "r"(bit_cast<u32>(values[3])), "r"(arrived.address)
      : "memory");
}

}  // namespace hopper
