// Convolution and matmul against constant weights, as one implicit matrix product: a row for each output
// position, a column for each output channel. One warp loads; teams of warpgroups multiply and finish.
//
// Small problems want one small tile for each thread block, K split over a cluster, and little enough shared
// memory that the next step can load its weights beside this one. Large ones want big tiles, persistent
// blocks and several teams. Sizes are arguments, so layers with the same tiling and tail share a kernel.
#pragma once

#include "kernels/hopper/exact_product.cuh"
#include "kernels/hopper/gemm_epilogue.cuh"
#include "kernels/hopper/gemm_loader.cuh"

namespace hopper {

template <class Config>
__device__ void multiply_block(TileSums<Config>& sums, SharedTile input, SharedTile weights,
                               bool accumulate) {
  if constexpr (is_same<typename Config::Element, f32>) {
    multiply_exactly<Config::kSteps>(sums, input, weights, accumulate);
  } else {
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < Config::kSteps; ++step) {
#pragma unroll
      for (int slab = 0; slab < Config::kSlabs; ++slab) {
        wgmma<typename Config::Element>(sums[slab], input.at(slab * kSlabRows, step), weights.at(0, step),
                                        accumulate || step > 0);
      }
    }
    wgmma_commit();
  }
}

/// A warpgroup's walk through the stages of one tile. A stage is released one batch of wgmmas late, so that
/// the tensor cores never wait for that. A narrow tile's batch takes as long as about 50 instructions, so
/// the loops keep their arithmetic to a minimum.
template <class Config>
class TileProduct {
 public:
  __device__ TileProduct(const GemmArguments& arguments, const GemmMemory<Config>& memory, u32 nth, u32 group)
      : arguments_(arguments),
        memory_(memory),
        work_(arguments),
        inputs_(SharedTile(memory.input(0)).at(group * Config::kSlabs * kSlabRows, 0)),
        weights_(memory.weights(0)),
        stage_(nth * work_.blocks(), arguments.stages),
        slot_(nth * work_.blocks() * work_.taps(), Config::kWeightRing ? arguments.halo.weight_stages : 1) {}

  /// Starts the sums afresh, over these blocks of K.
  __device__ void start(TileSums<Config>& sums, int first_block, int end_block) {
#pragma unroll 1
    for (int block = first_block; block < end_block; ++block) {
      const SharedTile input = inputs_.at(stage_.index * (memory_.input_bytes() / kBlockBytes), 0);
      memory_.full(stage_.index).wait(stage_.parity);
      multiply_tap(sums, input, block, 0, block > first_block);
      if (block > first_block) memory_.release(last_stage_);
      // The swizzle is a function of the address, so a tap may start at any row.
#pragma unroll 2
      for (int tap = 1; tap < work_.taps(); ++tap)
        multiply_tap(sums, input.at(arguments_.halo.tap_rows[tap], 0), block, tap, true);
      last_stage_ = stage_.index;
      stage_.advance(arguments_.stages);
    }
  }

  __device__ void complete(TileSums<Config>& sums) const {
    wgmma_wait<0>();
#pragma unroll
    for (auto& slab : sums) pin(slab);
    if constexpr (Config::kWeightRing) memory_.release_weights(last_slot_);
    memory_.release(last_stage_);
  }

  /// `meanwhile` runs after the first segment, which needs only half of the registers.
  template <class Function>
  __device__ void add_up_segments(TileSums<Config>& totals, Function meanwhile) {
    int block = min(kSegmentBlocks, work_.blocks() - 1);
    // The first wgmma ignores its sums, but unless they are set the assembler keeps them from tile to tile.
    memset(totals, 0, sizeof(totals));
    start(totals, 0, block);
    complete(totals);
    meanwhile();
    TileSums<Config> sums = {};
#pragma unroll 1
    for (; block < work_.blocks(); block += kSegmentBlocks) {
      start(sums, block, min(block + kSegmentBlocks, work_.blocks()));
      complete(sums);
#pragma unroll
      for (int slab = 0; slab < Config::kSlabs; ++slab) {
#pragma unroll
        for (int i = 0; i < Config::kColumns / 2; ++i) totals[slab][i] += sums[slab][i];
      }
    }
  }

 private:
  /// Afterwards all earlier batches have ended.
  __device__ void multiply_tap(TileSums<Config>& sums, SharedTile input, int block, int tap, bool follows) {
    int slot = Config::kHalo || arguments_.resident_weights ? block * work_.taps() + tap : stage_.index;
    if constexpr (Config::kWeightRing) {
      slot = slot_.index;
      memory_.weights_full(slot).wait(slot_.parity);
    }
    multiply_block<Config>(sums, input, weights_.at(slot * Config::kColumns, 0), follows);
    wgmma_wait<1>();
    if constexpr (Config::kWeightRing) {
      if (follows) memory_.release_weights(last_slot_);
      last_slot_ = slot;
      slot_.advance(arguments_.halo.weight_stages);
    }
  }

  const GemmArguments& arguments_;
  const GemmMemory<Config>& memory_;
  GemmWork<Config> work_;
  SharedTile inputs_;
  SharedTile weights_;
  Stage stage_;
  Stage slot_;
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
    // Besides keeping the tensor cores to one team, turns stop a team from mistaking an earlier phase of
    // a stage's barrier for its own.
    const auto take_turn = [&](auto start_product) {
      memory.weights_resident().wait(0);
      if constexpr (Config::kTeams > 1) memory.turn(team).wait(turn_parity);
      start_product();
      if constexpr (Config::kTeams > 1) memory.turn((team + 1) % Config::kTeams).arrive_once_per_warp();
    };
    TileSums<Config> sums;
    if constexpr (Config::kSegmented) {
      // There is no room to keep what the tail loads, so loading it early only brings it into the cache.
      const DirectEpilogue<Config, Fused> early(fused, work, work.tile(nth));
      take_turn([&] { product.add_up_segments(sums, [&] { early.await_loads(); }); });
      start_epilogue(fused, work, work.tile(nth), memory).finish_tile(sums);
    } else {
      if constexpr (Config::kReusesSums) memset(sums, 0, sizeof(sums));
      const auto epilogue = start_epilogue(fused, work, work.tile(nth), memory);
      take_turn([&] { product.start(sums, 0, work.blocks()); });
      product.complete(sums);
      epilogue.finish_tile(sums);
    }
  }
}

template <class Config, class Fused>
__device__ void gemm(const GemmArguments& arguments, const Fused& fused) {
  constexpr int kLoaderWarp = Config::kTeams * Config::kTeamWarps;
  extern __shared__ __align__(kBarrierBytes) char shared_memory[];

  allow_next_step();
  if (blockIdx.x / Config::kCluster >= arguments.workers) return wait_for_previous_step();
  const GemmMemory<Config> memory(shared_memory, arguments);
  memory.init_barriers();
  if constexpr (Config::kCluster > 1) cluster_arrive();

  const u32 warp = warp_index();
  if (warp >= kLoaderWarp) {
    if constexpr (Config::kRegisters > 0) give_up_registers<kLoaderRegisters>();
    if (warp == kLoaderWarp) GemmLoader<Config>(arguments, memory).run();
  } else {
    if constexpr (Config::kRegisters > 0) take_registers<Config::kRegisters>();
    multiply_tiles(arguments, fused, memory, warp);
  }
}

}  // namespace hopper
