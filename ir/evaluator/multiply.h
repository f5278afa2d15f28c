#pragma once

#include <cstdint>

namespace netrun::ir::evaluator {

struct MatrixSizes {
  std::int64_t batch = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 1;
};

/// Adds a[batch, rows, depth] times b[batch, depth, columns] to result[batch, rows, columns], on all cores.
void multiply_matrices(const MatrixSizes& sizes, const float* a, const float* b, float* result);
/// The same, exactly, where each element is an integer no larger than 255 in magnitude.
void multiply_matrices(const MatrixSizes& sizes, const float* a, const float* b, std::int32_t* result);

}  // namespace netrun::ir::evaluator
