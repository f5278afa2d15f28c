#include "backend/cuda/hopper/weights.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/parallel.h"
#include "kernels/hopper/arguments.cuh"

namespace netrun::backend::cuda {
namespace {

using hopper::kBlockChannels;

/// A tile may hang over the last column, and so read on into the next block, or past the last.
constexpr std::int64_t widest_tile = 256;

std::int64_t blocks_in_tap(const Weights& weights) {
  return (weights.channels + kBlockChannels - 1) / kBlockChannels;
}

/// Column 8 * thread + 2 * pair + e of a chunk goes where wgmma gives it to that thread as that pair.
std::int64_t slot_of(std::int64_t column) {
  const std::int64_t thread = column / 8 % 4;
  const std::int64_t pair = column / 2 % 4;
  return column / hopper::kChunkColumns * hopper::kChunkColumns + 8 * pair + 2 * thread + column % 2;
}

void pack_column(const Weights& weights, std::int64_t column, std::int64_t block_size,
                 std::uint16_t* first_block) {
  const std::uint16_t* from =
      weights.tensor.elements<std::uint16_t>().data() + column * weights.column_stride;
  const std::int64_t slot = slot_of(column);
  const std::int64_t swizzle = slot % 8 * 8;
  for (std::int64_t tap = 0; tap < weights.taps; ++tap) {
    std::uint16_t* row = first_block + tap * blocks_in_tap(weights) * block_size + slot * kBlockChannels;
    for (std::int64_t channel = 0; channel < weights.channels; ++channel) {
      const std::int64_t place = weights.follows_sums ? slot_of(channel) : channel;
      row[place / kBlockChannels * block_size + (place % kBlockChannels ^ swizzle)] =
          from[channel * weights.channel_stride + tap];
    }
  }
}

}  // namespace

std::int64_t block_count(const Weights& weights) { return weights.taps * blocks_in_tap(weights); }

std::int64_t padded_columns(std::int64_t columns) {
  return (columns + hopper::kChunkColumns - 1) / hopper::kChunkColumns * hopper::kChunkColumns;
}

Tensor pack_weights(const std::vector<Weights>& factors, std::int64_t columns) {
  const std::int64_t block_size = padded_columns(columns) * kBlockChannels;
  std::int64_t blocks = 0;
  for (const Weights& weights : factors) blocks += block_count(weights);
  Tensor packed(Type::u16, {blocks * block_size + widest_tile * kBlockChannels});
  std::uint16_t* to = packed.elements<std::uint16_t>().data();
  for (const Weights& weights : factors) {
    ir::parallel_for(columns, hopper::kChunkColumns, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t column = begin; column < end; ++column) pack_column(weights, column, block_size, to);
    });
    to += block_count(weights) * block_size;
  }
  return packed;
}

Packing weight_packing(const Product& product) {
  Packing packing{.recipe = fmt::format("wgmma blocks of {} columns", product.columns)};
  std::vector<Weights> factors;
  for (const Factor& factor : product.factors) {
    const Weights& weights = factors.emplace_back(factor.weights);
    packing.sources.push_back(weights.tensor);
    packing.recipe += fmt::format(", {}x{} by {} {}{}", weights.channels, weights.taps, weights.column_stride,
                                  weights.channel_stride, weights.follows_sums ? " shuffled" : "");
  }
  packing.pack = [factors, columns = product.columns] { return pack_weights(factors, columns); };
  return packing;
}

}  // namespace netrun::backend::cuda
