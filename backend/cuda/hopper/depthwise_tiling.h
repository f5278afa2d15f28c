#pragma once

#include <string>
#include <vector>

#include "backend/cuda/target.h"
#include "kernels/hopper/mma_geometry.cuh"

namespace netrun::backend::cuda {

struct DepthwiseProblem {
  /// With no tiling yet.
  hopper::DepthwiseGeometry geometry;
  int images = 0;
  /// For one element of each tail.
  double expand_instructions = 0;
  double filter_instructions = 0;
  double project_instructions = 0;
  /// All that the step reads and writes.
  double bytes = 0;
};

struct DepthwiseTiling {
  hopper::DepthwiseGeometry geometry;
  int blocks_per_multiprocessor = 1;
  double estimated_us = 0;

  std::string name() const;
};

/// A few promising tilings that differ in kind, best first.
std::vector<DepthwiseTiling> depthwise_tilings(const DepthwiseProblem& problem, const Target& target);

/// The same compiled kernel for the extents of `problem`.
DepthwiseTiling refit_tiling(const DepthwiseTiling& tiling, const DepthwiseProblem& problem,
                             const Target& target);

}  // namespace netrun::backend::cuda
