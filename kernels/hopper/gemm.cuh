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

template <class Config, class Fused>
__device__ void multiply_tiles(const GemmArguments& arguments, const Fused& fused,
                               const GemmMemory<Config>& memory, u32 warp) {
  const GemmWork<Config> work(arguments);
  const u32 team = Config::kTeams > 1 ? warp / Config::kTeamWarps : 0;
  const u32 group_offset = warp / kGroupWarps % Config::kGroups * (Config::kInputBytes / Config::kGroups);
  const int blocks = work.blocks();
  u32 turn_parity = team == 0 ? 1 : 0;

#pragma unroll 1
  for (u32 nth = team; work.has_tile(nth); nth += Config::kTeams, turn_parity ^= 1) {
    Stage stage(nth * blocks, arguments.stages);
    const auto epilogue = start_epilogue(fused, work.tile(nth), arguments.rows, memory);
    memory.weights_arrived().wait(0);
    // Besides keeping the tensor cores to one team, this stops a team from mistaking an earlier phase of
    // a stage's barrier for its own.
    if constexpr (Config::kTeams > 1) memory.turn(team).wait(turn_parity);

    TileSums<Config> sums;
    int previous = 0;
#pragma unroll 1
    for (int block = 0; block < blocks; ++block) {
      const SharedTile input(memory.input(stage.index) + group_offset);
      const SharedTile weights(memory.weights(arguments.resident_weights ? block : stage.index));
      memory.full(stage.index).wait(stage.parity);
      multiply_block<Config>(sums, input, weights, block > 0);
      wgmma_wait<1>();
      if (block > 0) memory.empty(previous).arrive_once_per_warp();
      previous = stage.index;
      stage.advance(arguments.stages);
    }
    if constexpr (Config::kTeams > 1) memory.turn((team + 1) % Config::kTeams).arrive_once_per_warp();
    wgmma_wait<0>();
#pragma unroll
    for (auto& slab : sums) pin(slab);
    memory.empty(previous).arrive_once_per_warp();
    epilogue.finish_tile(sums);
  }
}

template <class Config, class Fused>
__device__ void gemm(const GemmArguments& arguments, const Fused& fused) {
  constexpr int kLoaderWarp = Config::kTeams * Config::kTeamWarps;
  extern __shared__ __align__(kBarrierBytes) char shared_memory[];

  allow_next_step();
  const GemmMemory<Config> memory(shared_memory, arguments.stages);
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
