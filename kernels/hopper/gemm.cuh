// Convolution and matmul against constant weights, as one implicit matrix product: a row for each output
// position, a column for each output channel. One warp loads; teams of warpgroups multiply and finish.
//
// Small problems want one small tile for each thread block, K split over a cluster, and little enough shared
// memory that the next step can load its weights beside this one. Large ones want big tiles, persistent
// blocks and several teams. Sizes are arguments, so layers with the same tiling and tail share a kernel.
#pragma once

#include "kernels/hopper/gemm_epilogue.cuh"
#include "kernels/hopper/gemm_loader.cuh"

namespace hopper {

template <class Config>
__device__ void multiply_block(TileSums<Config>& sums, SharedTile input, SharedTile weights,
                               bool accumulate) {
  wgmma_fence();
#pragma unroll
  for (int step = 0; step < kBlockSteps; ++step) {
#pragma unroll
    for (int slab = 0; slab < Config::kSlabs; ++slab) {
      wgmma<typename Config::Element>(sums[slab], input.at(slab * kSlabRows, step), weights.at(0, step),
                                      accumulate || step > 0);
    }
  }
  wgmma_commit();
}

/// A warpgroup's walk through the stages of one tile. A stage is released one batch of wgmmas late, so that
/// the tensor cores never wait for that.
template <class Config>
class TileProduct {
 public:
  __device__ TileProduct(const GemmArguments& arguments, const GemmMemory<Config>& memory, u32 nth, u32 group)
      : arguments_(arguments),
        memory_(memory),
        work_(arguments),
        stage_(nth * work_.blocks(), arguments.stages),
        slot_(nth * work_.blocks() * work_.taps(), Config::kHalo ? arguments.halo.weight_stages : 1),
        first_row_(group * Config::kSlabs * kSlabRows) {}

  __device__ void start(TileSums<Config>& sums) {
    int done = 0;
#pragma unroll 1
    for (int block = 0; block < work_.blocks(); ++block) {
      memory_.full(stage_.index).wait(stage_.parity);
#pragma unroll 1
      for (int tap = 0; tap < work_.taps(); ++tap, ++done) {
        if (work_.has_weight_ring()) memory_.weights_full(slot_.index).wait(slot_.parity);
        multiply_block<Config>(sums, input(tap), weights(done), done > 0);
        wgmma_wait<1>();
        if (done > 0) release(tap == 0);
        last_slot_ = slot_.index;
        if constexpr (Config::kHalo) slot_.advance(arguments_.halo.weight_stages);
      }
      last_stage_ = stage_.index;
      stage_.advance(arguments_.stages);
    }
  }

  __device__ void complete(TileSums<Config>& sums) const {
    wgmma_wait<0>();
#pragma unroll
    for (auto& slab : sums) pin(slab);
    release(true);
  }

 private:
  /// The swizzle is a function of the address, so a tile may start at any row.
  __device__ SharedTile input(int tap) const {
    const u32 row = first_row_ + (Config::kHalo ? arguments_.halo.tap_rows[tap] : 0);
    return SharedTile(memory_.input(stage_.index) + row * kBlockBytes);
  }

  __device__ SharedTile weights(int block) const {
    const int streamed = Config::kHalo ? slot_.index : stage_.index;
    return SharedTile(memory_.weights(arguments_.resident_weights ? block : streamed));
  }

  __device__ void release(bool input_too) const {
    if (work_.has_weight_ring()) memory_.weights_empty(last_slot_).arrive_once_per_warp();
    if (input_too) memory_.empty(last_stage_).arrive_once_per_warp();
  }

  const GemmArguments& arguments_;
  const GemmMemory<Config>& memory_;
  GemmWork<Config> work_;
  Stage stage_;
  Stage slot_;
  u32 first_row_;
  int last_stage_ = 0;
  int last_slot_ = 0;
};

template <class Config, class Fused>
__device__ void multiply_tiles(const GemmArguments& arguments, const Fused& fused,
                               const GemmMemory<Config>& memory, u32 warp) {
  const GemmWork<Config> work(arguments);
  const u32 team = Config::kTeams > 1 ? warp / Config::kTeamWarps : 0;
  u32 turn_parity = team == 0 ? 1 : 0;

#pragma unroll 1
  for (u32 nth = team; work.has_tile(nth); nth += Config::kTeams, turn_parity ^= 1) {
    TileProduct<Config> product(arguments, memory, nth, warp / kGroupWarps % Config::kGroups);
    const auto epilogue = start_epilogue(fused, work, work.tile(nth), memory);
    memory.weights_resident().wait(0);
    // Besides keeping the tensor cores to one team, this stops a team from mistaking an earlier phase of
    // a stage's barrier for its own.
    if constexpr (Config::kTeams > 1) memory.turn(team).wait(turn_parity);
    TileSums<Config> sums;
    product.start(sums);
    if constexpr (Config::kTeams > 1) memory.turn((team + 1) % Config::kTeams).arrive_once_per_warp();
    product.complete(sums);
    epilogue.finish_tile(sums);
  }
}

template <class Config, class Fused>
__device__ void gemm(const GemmArguments& arguments, const Fused& fused) {
  constexpr int kLoaderWarp = Config::kTeams * Config::kTeamWarps;
  extern __shared__ __align__(kBarrierBytes) char shared_memory[];

  allow_next_step();
  if (blockIdx.x / Config::kSplit >= arguments.workers) return wait_for_previous_step();
  const GemmMemory<Config> memory(shared_memory, arguments);
  memory.init_barriers();
  if constexpr (Config::kSplit > 1) cluster_arrive();

  const u32 warp = warp_index();
  if (warp >= kLoaderWarp) {
    if constexpr (Config::kRegisters > 0) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kLoaderRegisters));
    }
    if (warp == kLoaderWarp) GemmLoader<Config>(arguments, memory).run();
  } else {
    if constexpr (Config::kRegisters > 0) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Config::kRegisters));
    }
    multiply_tiles(arguments, fused, memory, warp);
  }
}

}  // namespace hopper
