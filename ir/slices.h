#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

// Tensors that are some of the channels of a wider one, and can lie inside it. That is how a concatenation
// costs nothing: each part is written straight to its place.

namespace netrun::ir {

/// Whether the channels are innermost and pixels lie `row_multiple` apart. What lies between them, beyond the
/// last vector's own padding, belongs to other tensors and must be left alone.
inline bool is_slice(const Layout& layout) {
  return layout.row_axis >= 0 && layout.row_axis == layout.vector_axis;
}

/// In elements; 0 for a layout that is no slice.
inline std::int64_t slice_pitch(const Layout& layout) { return is_slice(layout) ? layout.row_multiple : 0; }

/// The layout of a slice of a tensor that has `channels`, and `whole` as its layout.
Layout slice_of(Layout whole, std::int64_t channels);
/// The same layout with nothing between the pixels.
Layout compact(Layout layout);

/// Some neighbouring channels of a value.
struct ChannelRun {
  ValueId source = -1;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// If a formula only copies, cuts or joins tensors along axis 1, the runs that it consists of.
std::vector<ChannelRun> channel_runs(const Graph& graph, const Node& node);

/// "concat", which `keep_concatenations` makes: all of its inputs, joined along axis 1.
bool is_concatenation(const Node& node);

}  // namespace netrun::ir
