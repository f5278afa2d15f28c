#include "ir/layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace netrun::ir {
namespace {

constexpr int dla_row_bytes = 64;

std::vector<int> axis_order(const Layout& layout, std::size_t rank) {
  if (!layout.order.empty()) return layout.order;
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// With its padding, counting vectors.
Extent stored_extent(const Layout& layout, const Shape& shape, int axis) {
  Extent extent = shape[axis];
  if (axis == layout.row_axis) extent = ceil_div(extent, layout.row_multiple) * layout.row_multiple;
  return axis == layout.vector_axis ? ceil_div(extent, layout.lanes) : extent;
}

Layout blocked(int axis, int lanes) {
  return lanes > 1 ? Layout{.vector_axis = axis, .lanes = lanes} : Layout{};
}

Layout with_innermost(int axis, int rank, int lanes) {
  Layout layout = blocked(axis, lanes);
  if (axis < rank - 1) {
    layout.order = axis_order(layout, rank);
    std::rotate(layout.order.begin() + axis, layout.order.begin() + axis + 1, layout.order.end());
  }
  return layout;
}

std::optional<Layout> dla_hwc4(Type type, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  const Extent& channels = shape[rank - 3];
  if (channels != 1 && channels != 3 && channels != 4) return std::nullopt;
  Layout layout = with_innermost(rank - 3, rank, channels == 1 ? 1 : 4);
  layout.row_axis = rank - 1;
  layout.row_multiple = dla_row_bytes / (layout.lanes * static_cast<int>(size_of(type)));
  return layout;
}

}  // namespace

std::optional<Layout> layout_of(Format format, Type type, const Shape& shape) {
  if (format == Format::linear) return Layout{};
  const int rank = static_cast<int>(shape.size());
  const bool has_depth = format == Format::dhwc8 || format == Format::cdhw32 || format == Format::dhwc;
  const int channels = rank - (has_depth ? 4 : 3);
  if (channels < 0) return std::nullopt;
  switch (format) {
    case Format::chw2:
      return blocked(channels, 2);
    case Format::chw4:
      return blocked(channels, 4);
    case Format::chw16:
      return blocked(channels, 16);
    case Format::chw32:
    case Format::cdhw32:
      return blocked(channels, 32);
    case Format::hwc:
    case Format::dhwc:
      return with_innermost(channels, rank, 1);
    case Format::hwc8:
    case Format::dhwc8:
      return with_innermost(channels, rank, 8);
    case Format::hwc16:
      return with_innermost(channels, rank, 16);
    case Format::dla_linear:
      return padded_rows(rank, dla_row_bytes / static_cast<int>(size_of(type)));
    case Format::dla_hwc4:
      return dla_hwc4(type, shape);
    case Format::linear:
      break;
  }
  return Layout{};
}

Layout channels_last(int rank, int lanes) { return rank < 2 ? Layout{} : with_innermost(1, rank, lanes); }

Layout padded_rows(int rank, int lanes) {
  return rank > 0 && lanes > 1 ? Layout{.row_axis = rank - 1, .row_multiple = lanes} : Layout{};
}

std::vector<Extent> vector_strides(const Layout& layout, const Shape& shape) {
  const std::vector<int> order = axis_order(layout, shape.size());
  std::vector<Extent> strides(shape.size());
  Extent stride = 1;
  for (std::size_t level = order.size(); level-- > 0;) {
    strides[order[level]] = stride;
    stride = stride * stored_extent(layout, shape, order[level]);
  }
  return strides;
}

Extent element_offset(const Layout& layout, const Shape& shape, std::span<const Extent> subscripts) {
  const auto scalars = scalar_strides(layout, shape);
  const std::vector<Extent> strides = scalars ? *scalars : vector_strides(layout, shape);
  Extent offset;
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
    const bool in_vectors = !scalars && axis == layout.vector_axis;
    offset =
        offset + strides[axis] * (in_vectors ? floor_div(subscripts[axis], layout.lanes) : subscripts[axis]);
  }
  return scalars ? offset : offset * layout.lanes + floor_mod(subscripts[layout.vector_axis], layout.lanes);
}

Extent storage_size(const Layout& layout, const Shape& shape) {
  Extent size = layout.vector_axis < 0 ? 1 : layout.lanes;
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis)
    size = size * stored_extent(layout, shape, axis);
  return size;
}

std::optional<std::vector<Extent>> scalar_strides(const Layout& layout, const Shape& shape) {
  std::vector<Extent> strides = vector_strides(layout, shape);
  if (layout.vector_axis < 0 || layout.lanes == 1) return strides;
  if (axis_order(layout, shape.size()).back() != layout.vector_axis) return std::nullopt;
  for (Extent& stride : strides) stride = stride * layout.lanes;
  strides[layout.vector_axis] = 1;
  return strides;
}

bool same_storage(const Layout& a, const Layout& b, const Shape& shape) {
  if (a == b) return true;
  const std::vector<Symbol> indices = make_indices(shape);
  const std::vector<Extent> subscripts(indices.begin(), indices.end());
  return storage_size(a, shape) == storage_size(b, shape) &&
         element_offset(a, shape, subscripts) == element_offset(b, shape, subscripts);
}

std::string describe(const Layout& layout, Type type, const Shape& shape) {
  for (int number = 0; number <= static_cast<int>(Format::dhwc); ++number) {
    const auto format = static_cast<Format>(number);
    if (layout_of(format, type, shape) == layout) return std::string(to_string(format));
  }
  std::vector<std::string> axes;
  for (const int axis : axis_order(layout, shape.size())) {
    axes.push_back(std::to_string(axis));
    if (axis == layout.row_axis) axes.back() += fmt::format(" padded to {}", layout.row_multiple);
    if (axis == layout.vector_axis) axes.back() += fmt::format(":{}", layout.lanes);
  }
  return fmt::format("axes({})", fmt::join(axes, ", "));
}

}  // namespace netrun::ir
