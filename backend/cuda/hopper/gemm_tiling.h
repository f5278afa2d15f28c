#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/cuda/target.h"
#include "kernels/hopper/arguments.cuh"

// The ways to spread a product over `kernels/hopper/gemm.cuh`, and what each should cost.

namespace netrun::backend::cuda {

struct GemmProblem {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// Of the input. With a halo, each meets `halo_taps` blocks of weights and a stage has `halo_rows` more
  /// rows.
  std::int64_t blocks = 0;
  int halo_taps = 1;
  int halo_rows = 0;
  /// Of each block, those that hold channels.
  int steps = 0;
  /// The tensor cores keep too few bits to add up a long K.
  bool has_short_sums = false;
  /// f32, which does without the tensor cores.
  bool is_exact = false;
  bool is_matmul = false;
  /// Of `hopper::Bands`, or 0.
  int band_columns = 0;
  /// Of the inputs as they lie in memory, however often windows read them.
  double input_bytes = 0;
  /// As in `FusedCode`.
  int column_registers = 0;
  int element_registers = 0;
  double element_bytes = 0;
  double element_operations = 0;
  /// What an epilogue of another kind needs.
  int scratch_bytes = 0;
  int least_registers = 0;

  bool has_halo() const { return halo_taps > 1; }
};

using hopper::Sharing;

/// What is compiled in; see `hopper::GemmConfig`.
struct TileShape {
  int slabs = 1;
  int columns = 0;
  int groups = 1;
  int teams = 1;
  int split = 1;
  Sharing sharing = Sharing::none;

  int rows() const;
  int sharers(Sharing operand) const { return sharing == operand ? 2 : 1; }
  int cluster() const { return sharing == Sharing::none ? split : 2; }
  int warpgroups() const { return groups * teams; }
};

struct GemmTiling {
  TileShape shape;
  bool segmented = false;
  bool is_exact = false;
  int halo_taps = 1;
  /// For `setmaxnreg`, or 0.
  int registers = 0;
  int threads = 0;
  /// How many thread blocks the registers of a multiprocessor must hold.
  int blocks_per_multiprocessor = 1;

  std::int64_t row_tiles = 0;
  std::int64_t column_tiles = 0;
  /// Thread blocks, or clusters, that share out the tiles.
  std::int64_t workers = 0;
  /// With the blocks that only hold a place.
  std::int64_t grid = 0;
  int stage_rows = 0;
  int stages = 0;
  /// Only with a halo.
  int weight_stages = 0;
  bool resident_weights = false;
  /// A multiprocessor's shared memory is cut into `share` equal places, of which this step takes
  /// `own_places`.
  int share = 1;
  int own_places = 1;
  std::size_t shared_bytes = 0;
  double estimated_us = 0;

  bool has_halo() const { return halo_taps > 1; }
  /// Of one load of the input.
  int box_rows() const { return stage_rows / shape.sharers(Sharing::input); }
  std::string name() const;
};

/// The promising ones, best first, over the forms that one product can take.
std::vector<GemmTiling> gemm_tilings(std::span<const GemmProblem> forms, const Target& target);

std::vector<GemmTiling> tilings_of_shape(const GemmProblem& problem, const TileShape& shape,
                                         const Target& target);

/// The same compiled kernel in the same places of a multiprocessor, for another number of rows.
std::optional<GemmTiling> refit_tiling(GemmTiling tiling, const GemmProblem& problem, const Target& target);

double estimate_us(const GemmProblem& problem, const GemmTiling& tiling, const Target& target);

}  // namespace netrun::backend::cuda
