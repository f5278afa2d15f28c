#pragma once

#include <netrun/tensor.h>

#include <optional>
#include <string>
#include <vector>

#include "ir/extent.h"

namespace netrun::ir {

/// Where each element of a tensor lies. It covers the public formats and the inner layouts, which outnumber
/// them. The default is row-major.
struct Layout {
  /// Logical axes from outermost to innermost; empty means in order.
  std::vector<int> order;
  /// This axis is cut into vectors of `lanes`. The vectors take its place in `order`; lanes are innermost.
  int vector_axis = -1;
  int lanes = 1;
  /// This axis is stored with its extent rounded up to a multiple of `row_multiple`.
  int row_axis = -1;
  int row_multiple = 1;

  bool operator==(const Layout&) const = default;
};

/// Nothing if the format does not suit the shape, such as a rank too low for it.
std::optional<Layout> layout_of(Format format, Type type, const Shape& shape);
/// Axis 1 innermost, padded to a multiple of `lanes`.
Layout channels_last(int rank, int lanes);
/// Row-major, with the last axis padded to a multiple of `lanes`.
Layout padded_rows(int rank, int lanes);

/// In logical axis order, counting vectors as TensorRT does.
std::vector<Extent> vector_strides(const Layout& layout, const Shape& shape);
/// In scalars.
Extent element_offset(const Layout& layout, const Shape& shape, std::span<const Extent> subscripts);
/// In scalars, padding included.
Extent storage_size(const Layout& layout, const Shape& shape);
/// Scalars between neighbours on each axis; nothing for a blocked layout, which has no such strides.
std::optional<std::vector<Extent>> scalar_strides(const Layout& layout, const Shape& shape);
/// Whether both put every element at the same offset and have the same size.
bool same_storage(const Layout& a, const Layout& b, const Shape& shape);

/// The name of the public format that equals it, otherwise a short description.
std::string describe(const Layout& layout, Type type, const Shape& shape);

}  // namespace netrun::ir
