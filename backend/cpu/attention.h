#pragma once

#include <array>
#include <cstdint>

namespace netrun::backend::cpu {

/// Attention in f32, on dense tensors. The scores of a few queries at a time stay in the cache.
struct DenseAttention {
  /// [batch, heads, queries, size]
  const float* queries = nullptr;
  /// [batch, heads, size, keys]
  const float* keys = nullptr;
  /// [batch, heads, keys, value_size]
  const float* values = nullptr;
  /// Null, or rows of `key_count` values to add, of which -inf hides a key.
  const float* mask = nullptr;
  /// [batch, heads, queries, value_size]
  float* output = nullptr;

  std::int64_t batch = 0;
  std::int64_t heads = 0;
  std::int64_t query_count = 0;
  std::int64_t key_count = 0;
  std::int64_t size = 0;
  std::int64_t value_size = 0;
  /// By item, head and query.
  std::array<std::int64_t, 3> mask_strides{};
  bool causal = false;
  float scale = 1;
};

/// On all cores.
void attend(const DenseAttention& attention);

}  // namespace netrun::backend::cpu
