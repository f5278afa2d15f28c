#include "ir/evaluator/multiply.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ir/parallel.h"

namespace netrun::ir::evaluator {
namespace {

using Vector [[gnu::vector_size(32)]] = float;

// A tile's totals fill 12 of AVX2's 16 registers.
constexpr int tile_rows = 6;
constexpr std::int64_t tile_columns = 16;
// A strip of `b` fits the first-level cache. Totalling each strip apart also keeps long sums accurate, and
// those of bytes exact, since f32 holds every integer up to 256 * 255 * 255.
constexpr std::int64_t strip_depth = 256;
constexpr std::int64_t job_rows = std::int64_t{32} * tile_rows;
constexpr std::int64_t job_columns = 4 * tile_columns;

struct alignas(sizeof(Vector)) TileRow {
  Vector left;
  Vector right;
};
using Tile = std::array<TileRow, tile_rows>;
using Strip = std::array<TileRow, strip_depth>;

[[gnu::target_clones("arch=x86-64-v3", "default")]] void multiply_tile(
    const std::array<const float*, tile_rows>& a, const Strip& b, std::int64_t depth, Tile& tile) {
  Tile totals{};
  for (std::int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 6
    for (int row = 0; row < tile_rows; ++row) {
      totals[row].left += a[row][k] * b[k].left;
      totals[row].right += a[row][k] * b[k].right;
    }
  }
  tile = totals;
}

/// Part of a product, whose matrices keep the whole one's strides.
template <class Total>
struct Part {
  const float* a = nullptr;
  const float* b = nullptr;
  Total* result = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
};

/// `part` has at most `tile_columns` and `strip_depth`.
template <class Total>
void multiply_strip(const MatrixSizes& whole, const Part<Total>& part) {
  Strip strip;
  for (std::int64_t k = 0; k < part.depth; ++k) {
    const float* row = part.b + (k * whole.columns);
    if (part.columns == tile_columns) {
      std::memcpy(&strip[k], row, sizeof(TileRow));
    } else {
      strip[k] = TileRow{};
      std::memcpy(&strip[k], row, part.columns * sizeof(float));
    }
  }
  for (std::int64_t first = 0; first < part.rows; first += tile_rows) {
    const std::int64_t rows = std::min<std::int64_t>(tile_rows, part.rows - first);
    // A short tile repeats its last row.
    std::array<const float*, tile_rows> a{};
    for (int row = 0; row < tile_rows; ++row) {
      a[row] = part.a + ((first + std::min<std::int64_t>(row, rows - 1)) * whole.depth);
    }
    Tile tile;
    multiply_tile(a, strip, part.depth, tile);
    for (int row = 0; row < rows; ++row) {
      const auto* totals = reinterpret_cast<const float*>(&tile[row]);
      Total* result = part.result + ((first + row) * whole.columns);
#pragma omp simd
      for (std::int64_t column = 0; column < part.columns; ++column)
        result[column] += static_cast<Total>(totals[column]);
    }
  }
}

template <class Total>
void multiply(const MatrixSizes& sizes, const float* a, const float* b, Total* result) {
  const std::int64_t down = (sizes.rows + job_rows - 1) / job_rows;
  const std::int64_t across = (sizes.columns + job_columns - 1) / job_columns;
  parallel_for(sizes.batch * down * across, [&](std::int64_t job) {
    const std::int64_t item = job / (down * across);
    const std::int64_t row = job / across % down * job_rows;
    const std::int64_t first_column = job % across * job_columns;
    const std::int64_t end_column = std::min(sizes.columns, first_column + job_columns);
    for (std::int64_t k = 0; k < sizes.depth; k += strip_depth) {
      for (std::int64_t column = first_column; column < end_column; column += tile_columns) {
        multiply_strip<Total>(sizes,
                              {.a = a + (((item * sizes.rows) + row) * sizes.depth) + k,
                               .b = b + (((item * sizes.depth) + k) * sizes.columns) + column,
                               .result = result + (((item * sizes.rows) + row) * sizes.columns) + column,
                               .rows = std::min(job_rows, sizes.rows - row),
                               .columns = std::min(tile_columns, end_column - column),
                               .depth = std::min(strip_depth, sizes.depth - k)});
      }
    }
  });
}

}  // namespace

void multiply_matrices(const MatrixSizes& sizes, const float* a, const float* b, float* result) {
  multiply(sizes, a, b, result);
}

void multiply_matrices(const MatrixSizes& sizes, const float* a, const float* b, std::int32_t* result) {
  multiply(sizes, a, b, result);
}

}  // namespace netrun::ir::evaluator
