#include "backend/cuda/hopper/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ranges>

#include "backend/cuda/driver.h"
#include "backend/cuda/hopper/weights.h"
#include "ir/slices.h"

namespace netrun::backend::cuda {
namespace {

constexpr int row_alignment = 16;
constexpr std::int64_t largest_stride = 8;
/// In one tiled load; an im2col load takes more.
constexpr int most_matrix_rows = 256;
constexpr std::int64_t largest_coordinate = std::int64_t{1} << 30;

/// The box of window corners starts at -pre_pad, and ends this far beyond the input's last position.
std::int64_t upper_corner(const ir::WindowAxis& axis) {
  return axis.overhang() - (axis.window - 1) * axis.dilation;
}

/// Corners and tap offsets share 16 bits among the axes.
bool fits_im2col(const ir::WindowAxis& axis, std::size_t axes) {
  const std::int64_t span = std::int64_t{1} << (16 / axes);
  const auto is_corner = [&](std::int64_t corner) { return -span / 2 <= corner && corner < span / 2; };
  return axis.stride <= largest_stride && is_corner(-axis.pre_pad) && is_corner(upper_corner(axis)) &&
         (axis.window - 1) * axis.dilation < span;
}

std::uint64_t pixel_bytes(const Factor& factor) {
  if (factor.pitch > 0) return factor.pitch * factor.weights.element_bytes();
  return (factor.input_channels() * factor.weights.element_bytes() + row_alignment - 1) / row_alignment *
         row_alignment;
}

/// Most elements are moved as bits. TF32 is rounded on the way, since wgmma would cut its last bits off.
CUtensorMapDataType map_type(const Weights& weights) {
  if (weights.is_tf32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  constexpr std::array types{CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
                             CU_TENSOR_MAP_DATA_TYPE_FLOAT32};
  return types.at(weights.element_bytes() / 2);
}

hopper::TensorMap as_argument(const CUtensorMap& map) {
  hopper::TensorMap copy{};
  static_assert(sizeof(map) == sizeof(copy));
  std::memcpy(&copy, &map, sizeof(map));
  return copy;
}

/// The box is one thick on the axes that it leaves out.
hopper::TensorMap box_map(void* address, CUtensorMapDataType type, std::span<const std::uint64_t> extents,
                          std::span<const std::uint64_t> pitches, std::span<const int> box,
                          CUtensorMapSwizzle swizzle) {
  const std::vector<cuuint32_t> steps(extents.size(), 1);
  std::vector<cuuint32_t> sizes = steps;
  std::ranges::copy(box, sizes.begin());
  CUtensorMap map;
  check(
      driver().cuTensorMapEncodeTiled(&map, type, extents.size(), address, extents.data(), pitches.data(),
                                      sizes.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "describe a tensor to the GPU");
  return as_argument(map);
}

hopper::TensorMap matrix_map(const Factor& factor, void* address, int tile_rows) {
  const std::array extents{static_cast<std::uint64_t>(factor.input_channels()),
                           static_cast<std::uint64_t>(factor.input_positions())};
  return box_map(address, map_type(factor.weights), extents, std::array{pixel_bytes(factor)},
                 std::array{block_channels(factor.weights), tile_rows}, CU_TENSOR_MAP_SWIZZLE_128B);
}

hopper::TensorMap window_map(const Factor& factor, void* address, int tile_rows) {
  std::vector<cuuint64_t> extents{static_cast<cuuint64_t>(factor.input_channels())};
  std::vector<cuuint64_t> pitches{pixel_bytes(factor)};
  std::vector<cuuint32_t> steps{1};
  std::vector<int> lower;
  std::vector<int> upper;
  for (const ir::WindowAxis& axis : std::views::reverse(factor.axes)) {
    extents.push_back(axis.input);
    pitches.push_back(pitches.back() * axis.input);
    steps.push_back(axis.stride);
    lower.push_back(static_cast<int>(-axis.pre_pad));
    upper.push_back(static_cast<int>(upper_corner(axis)));
  }
  extents.push_back(factor.images);
  steps.push_back(1);
  CUtensorMap map;
  check(driver().cuTensorMapEncodeIm2col(
            &map, map_type(factor.weights), extents.size(), address, extents.data(), pitches.data(),
            lower.data(), upper.data(), block_channels(factor.weights), tile_rows, steps.data(),
            CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a convolution's input to the GPU");
  return as_argument(map);
}

}  // namespace

hopper::TensorMap tiled_map(void* address, std::span<const std::uint64_t> extents,
                            std::span<const std::uint64_t> pitches, int tile_rows) {
  return box_map(address, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, extents, pitches,
                 std::array{hopper::kBlockChannels, tile_rows}, CU_TENSOR_MAP_SWIZZLE_128B);
}

bool can_load(const ir::Graph& region, const Factor& factor) {
  const ir::Value& input = region.values[factor.input];
  const int rank = static_cast<int>(input.shape.size());
  const int aligned_channels = row_alignment / factor.weights.element_bytes();
  const ir::Layout wanted = factor.axes.empty() ? ir::padded_rows(rank, aligned_channels)
                                                : ir::channels_last(rank, aligned_channels);
  return ir::same_storage(compact(input.layout), wanted, input.shape) &&
         factor.pitch == slice_pitch(input.layout) && is_within_limits(factor);
}

bool is_within_limits(const Factor& factor) {
  const auto fits = [&](const ir::WindowAxis& axis) { return fits_im2col(axis, factor.axes.size()); };
  const std::int64_t positions = factor.input_positions();
  return factor.axes.size() <= hopper::kMaxSpatialAxes && 0 < positions && positions < largest_coordinate &&
         factor.rows() <= largest_coordinate && std::ranges::all_of(factor.axes, fits);
}

std::optional<std::vector<Factor>> loadable_at(std::span<const Factor> factors, const ir::Dims& dims) {
  std::vector<Factor> sized;
  sized.reserve(factors.size());
  for (const Factor& factor : factors) {
    if (!is_within_limits(sized.emplace_back(factor.at(dims)))) return std::nullopt;
  }
  return sized;
}

hopper::WindowAxis to_device(const ir::WindowAxis& axis) {
  return {static_cast<int>(axis.output), static_cast<int>(axis.window), static_cast<int>(axis.stride),
          static_cast<int>(axis.dilation), static_cast<int>(axis.pre_pad)};
}

hopper::Source make_source(const Factor& factor, void* address, int tile_rows) {
  hopper::Source source{.channels = static_cast<int>(factor.weights.channels),
                        .blocks = static_cast<int>(block_count(factor.weights)),
                        .windowed = factor.is_windowed() || tile_rows > most_matrix_rows};
  source.map = (source.windowed ? window_map : matrix_map)(factor, address, tile_rows);
  std::ranges::transform(factor.axes.rbegin(), factor.axes.rend(), source.axes, to_device);
  return source;
}

std::string initializer(const hopper::WindowAxis& axis) {
  return fmt::format("{{{}, {}, {}, {}, {}}}", axis.output, axis.window, axis.stride, axis.dilation,
                     axis.pre_pad);
}

hopper::TensorMap patch_map(const Factor& factor, void* address, const std::array<int, 3>& box) {
  const auto height = static_cast<cuuint64_t>(factor.axes[0].input);
  const auto width = static_cast<cuuint64_t>(factor.axes[1].input);
  const std::array<cuuint64_t, 4> extents{static_cast<cuuint64_t>(factor.input_channels()), width, height,
                                          static_cast<cuuint64_t>(factor.images)};
  const cuuint64_t pitch = pixel_bytes(factor);
  const std::array<cuuint64_t, 3> pitches{pitch, pitch * width, pitch * width * height};
  return box_map(address, map_type(factor.weights), extents, pitches, box, CU_TENSOR_MAP_SWIZZLE_NONE);
}

}  // namespace netrun::backend::cuda
