#include "backend/cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ir/calls.h"
#include "ir/evaluator/multiply.h"
#include "ir/evaluator/rows.h"
#include "ir/parallel.h"

namespace netrun::backend::cpu {
namespace {

/// Enough to repay the way that a product copies its right operand.
constexpr std::int64_t most_block_queries = 144;
constexpr float hidden = -HUGE_VALF;

/// Scales and masks a row of scores, and moves their largest to 0.
[[gnu::target_clones("arch=x86-64-v3", "default")]] void centre_scores(float* scores, const float* mask,
                                                                       std::int64_t count, float scale) {
  float peak = hidden;
#pragma omp simd reduction(max : peak)
  for (std::int64_t key = 0; key < count; ++key) {
    const float score = (scores[key] * scale) + mask[key];
    scores[key] = mask[key] <= static_cast<float>(ir::replacing_entry) ? mask[key] : score;
    peak = scores[key] > peak ? scores[key] : peak;
  }
  const float origin = peak == hidden ? 0 : peak;
#pragma omp simd
  for (std::int64_t key = 0; key < count; ++key) scores[key] -= origin;
}

/// Comes before the product with the values, whose sums might otherwise overflow. A row that sees no key
/// stays 0.
[[gnu::target_clones("arch=x86-64-v3", "default")]] void normalize(float* weights, std::int64_t count) {
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (std::int64_t key = 0; key < count; ++key) total += weights[key];
  const float factor = total == 0 ? 1 : 1 / total;
#pragma omp simd
  for (std::int64_t key = 0; key < count; ++key) weights[key] *= factor;
}

/// `head` counts through the whole batch.
void attend_block(const DenseAttention& all, std::int64_t head, std::int64_t first, std::int64_t rows) {
  static const ir::evaluator::RowFunction exponential = ir::evaluator::row_function(ir::Op::exp, Type::f32);
  const std::int64_t keys = all.key_count;
  const std::int64_t first_row = (head * all.query_count) + first;
  // After the scores comes a row of zeros, for want of a mask.
  std::vector<float> scores((rows + 1) * keys);
  ir::evaluator::multiply_matrices({.rows = rows, .columns = keys, .depth = all.size},
                                   all.queries + (first_row * all.size), all.keys + (head * all.size * keys),
                                   scores.data());
  for (std::int64_t query = first; query < first + rows; ++query) {
    const auto& [item_stride, head_stride, query_stride] = all.mask_strides;
    const std::int64_t mask_row =
        (head / all.heads * item_stride) + (head % all.heads * head_stride) + (query * query_stride);
    const std::int64_t visible =
        all.causal ? std::clamp<std::int64_t>(query + 1 + keys - all.query_count, 0, keys) : keys;
    float* row = &scores[(query - first) * keys];
    centre_scores(row, all.mask != nullptr ? all.mask + mask_row : &scores[rows * keys], visible, all.scale);
    exponential(row, row, row, static_cast<int>(visible));
    normalize(row, visible);
    std::fill(row + visible, row + keys, 0.0F);
  }
  float* result = all.output + (first_row * all.value_size);
  std::fill_n(result, rows * all.value_size, 0.0F);
  ir::evaluator::multiply_matrices({.rows = rows, .columns = all.value_size, .depth = keys}, scores.data(),
                                   all.values + (head * keys * all.value_size), result);
}

}  // namespace

void attend(const DenseAttention& attention) {
  const std::int64_t blocks = (attention.query_count + most_block_queries - 1) / most_block_queries;
  ir::parallel_for(attention.batch * attention.heads * blocks, [&](std::int64_t job) {
    const auto start_of = [&](std::int64_t block) { return block * attention.query_count / blocks; };
    attend_block(attention, job / blocks, start_of(job % blocks),
                 start_of((job % blocks) + 1) - start_of(job % blocks));
  });
}

}  // namespace netrun::backend::cpu
