#include "backend/cuda/hopper/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/parallel.h"
#include "kernels/hopper/arguments.cuh"

namespace netrun::backend::cuda {
namespace {

using hopper::kBlockBytes;

/// A tile may hang over the last column, and so read on into the next block, or past the last.
constexpr std::int64_t widest_tile = 256;

std::int64_t blocks_in_tap(const Weights& weights) {
  return (weights.channels + block_channels(weights) - 1) / block_channels(weights);
}

/// A thread's run of eight goes where wgmma gives it to that thread, or takes it from there: in pieces of
/// `piece` neighbours, between those of the other three threads.
std::int64_t slot_of(std::int64_t position, std::int64_t piece) {
  const std::int64_t thread = position / 8 % 4;
  const std::int64_t nth = position % 8 / piece;
  return position / hopper::kChunkColumns * hopper::kChunkColumns + (4 * nth + thread) * piece +
         position % piece;
}

std::uint32_t nearest_tf32(std::uint32_t bits) {
  constexpr std::uint32_t dropped = 0x1FFF;
  return std::isfinite(std::bit_cast<float>(bits)) ? (bits + dropped / 2 + 1) & ~dropped : bits;
}

template <class Bits>
void pack_column(const Weights& weights, std::int64_t column, std::int64_t block_bytes,
                 std::byte* first_block) {
  constexpr std::int64_t channels = kBlockBytes / sizeof(Bits);
  const Bits* from = weights.tensor.elements<Bits>().data() +
                     (weights.columns.empty() ? column : weights.columns[column]) * weights.column_stride;
  const std::int64_t block_size = block_bytes / sizeof(Bits);
  const std::int64_t slot = slot_of(column, 2);
  const std::int64_t swizzle = slot % 8 * (channels / 8);
  const std::optional<hopper::Bands>& bands = weights.bands;
  const std::int64_t depth = bands ? bands->group_channels : weights.channels;
  const std::int64_t first = bands ? column / bands->group_columns * depth - bands->first_channel(column) : 0;
  for (std::int64_t tap = 0; tap < weights.taps; ++tap) {
    Bits* row =
        reinterpret_cast<Bits*>(first_block) + tap * blocks_in_tap(weights) * block_size + slot * channels;
    for (std::int64_t channel = 0; channel < depth; ++channel) {
      const std::int64_t place = weights.follows_sums ? slot_of(channel, 4 / sizeof(Bits)) : first + channel;
      const Bits weight = from[channel * weights.channel_stride + tap];
      row[place / channels * block_size + (place % channels ^ swizzle)] =
          sizeof(Bits) == sizeof(float) && weights.is_tf32 ? nearest_tf32(weight) : weight;
    }
  }
}

}  // namespace

std::int64_t block_count(const Weights& weights) { return weights.taps * blocks_in_tap(weights); }

int block_channels(const Weights& weights) { return kBlockBytes / weights.element_bytes(); }

int used_steps(const Product& product) {
  constexpr int step_bytes = kBlockBytes / hopper::kBlockSteps;
  std::int64_t bytes = 0;
  for (const Factor& factor : product.factors)
    bytes = std::max(bytes, factor.weights.channels * factor.weights.element_bytes());
  return static_cast<int>(std::min<std::int64_t>(bytes + step_bytes - 1, kBlockBytes) / step_bytes);
}

std::int64_t padded_columns(std::int64_t columns) {
  return (columns + hopper::kChunkColumns - 1) / hopper::kChunkColumns * hopper::kChunkColumns;
}

Tensor pack_weights(const std::vector<Weights>& factors, std::int64_t columns) {
  const std::int64_t block_bytes = padded_columns(columns) * kBlockBytes;
  std::int64_t blocks = 0;
  for (const Weights& weights : factors) blocks += block_count(weights);
  Tensor packed(Type::u8, {blocks * block_bytes + widest_tile * kBlockBytes});
  std::byte* to = packed.elements<std::byte>().data();
  for (const Weights& weights : factors) {
    constexpr std::array packers{pack_column<std::uint8_t>, pack_column<std::uint16_t>,
                                 pack_column<std::uint32_t>};
    const auto pack = packers.at(weights.element_bytes() / 2);
    ir::parallel_for(columns, hopper::kChunkColumns, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t column = begin; column < end; ++column) pack(weights, column, block_bytes, to);
    });
    to += block_count(weights) * block_bytes;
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
    if (weights.is_tf32) packing.recipe += " as TF32";
    if (weights.bands) packing.recipe += fmt::format(" in groups of {}", weights.bands->group_columns);
    for (const std::int64_t column : weights.columns) packing.recipe += fmt::format(" {}", column);
  }
  packing.pack = [factors, columns = product.columns] { return pack_weights(factors, columns); };
  return packing;
}

Packing rearranged_packing(const Product& product, std::string_view order, std::int64_t depth,
                           std::function<std::int64_t(std::int64_t channel, std::int64_t tap)> place) {
  const Weights& weights = product.factors[0].weights;
  const auto pack = [weights, depth, place = std::move(place), columns = product.columns] {
    const Tensor matrix(Type::u16, {columns, depth});
    const std::span from = weights.tensor.elements<std::uint16_t>();
    for (std::int64_t i = 0; i < std::ssize(from); ++i) {
      const std::int64_t k = place(i / weights.taps % weights.channels, i % weights.taps);
      matrix.elements<std::uint16_t>()[i / weights.column_stride * depth + k] = from[i];
    }
    return pack_weights({{matrix, depth, 1, depth, 1}}, columns);
  };
  return {{weights.tensor}, fmt::format("wgmma {}x{} as {}", weights.channels, weights.taps, order), pack};
}

}  // namespace netrun::backend::cuda
