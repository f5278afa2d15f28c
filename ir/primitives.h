#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "ir/graph.h"

// The operands of each `Primitive`. All are row-major, and positions are i64.
//
// sort        x [..., n] -> values [..., k], positions [..., k]: the first k of each row in rising order, or
//             falling with `reverse`. Equal elements keep their order, and NaN is the greatest.
// scan        x -> the running results along `axis`. Narrow floats accumulate in f32.
// scatter     data, index, updates -> data, with each update joined to the element that the index names on
//             `axis`, in the order of the updates. These differ from the data on that axis alone. The index
//             is like the updates, but all axes before `axis`, or all after it, may have extent 1. With
//             `reverse`, a negative position counts from the end.
// compaction  mask [n] -> positions [limit] of the first true elements, then zeros, and their count.
// nms         boxes f32[groups, n, 4] as low and high corners, best first; a mask [groups, n] of the
//             candidates; the most overlap allowed, an f32; and perhaps classes i64[groups, n], which do not
//             suppress each other -> positions [groups, limit] of the survivors, then zeros, and counts.
// assertion   a boolean -> the same. The run reports `message` if it is false.
// store       x -> a copy, which lies in the buffer of the input that its output port aliases.

namespace netrun::ir {

std::string_view to_string(Primitive::Kind kind);
std::optional<Primitive::Kind> parse_primitive(std::string_view name);

/// Whether the node's inputs and outputs are as described above.
bool has_right_operands(const Graph& graph, const Node& node);

/// A shape seen as [outer, length, inner] around one axis.
struct Lines {
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;

  std::int64_t size() const { return outer * length * inner; }
};

Lines lines_along(std::span<const std::int64_t> shape, int axis);

/// Writes the outputs on the CPU. The first may be the first input itself for a scatter or a store. Throws an
/// `IndexFault` for an index out of range or a failed assertion.
void run_primitive(const Primitive& primitive, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs);

}  // namespace netrun::ir
