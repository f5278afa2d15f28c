#include "backend/cuda/claims.h"

#include <algorithm>

#include "ir/calls.h"

namespace netrun::backend::cuda {
namespace {

/// Tensor cores and the copy engine want every row to start at a multiple of this.
constexpr std::size_t row_alignment = 16;

CallLayouts layouts_by(ir::Layout (*layout)(int rank, int lanes), const ir::Graph& graph,
                       const ir::Node& call) {
  const auto layout_for = [&](ir::ValueId id) {
    const ir::Value& value = graph.values[id];
    return layout(static_cast<int>(value.shape.size()),
                  static_cast<int>(row_alignment / size_of(value.type)));
  };
  CallLayouts layouts{.output = layout_for(call.outputs[0])};
  for (const ir::ValueId input : call.inputs) layouts.inputs.push_back(layout_for(input));
  return layouts;
}

/// Whether `value` is a convolution's result, perhaps after formulas that keep its shape.
bool follows_convolution(const ir::Graph& graph, ir::ValueId value) {
  const ir::Uses uses(graph);
  while (uses.producer(value) >= 0) {
    const ir::Node& node = graph.nodes[uses.producer(value)];
    if (node.as<ir::Formula>() == nullptr) return ir::as_conv(graph, node).has_value();
    const auto main = std::ranges::find_if(node.inputs, [&](ir::ValueId input) {
      return graph.values[input].shape == graph.values[value].shape;
    });
    if (main == node.inputs.end()) return false;
    value = *main;
  }
  return false;
}

}  // namespace

std::optional<CallLayouts> claim_call(const ir::Graph& graph, const ir::Node& call) {
  if (call.outputs.size() != 1) return std::nullopt;
  const Type type = graph.values[call.outputs[0]].type;
  if (type != Type::f32 && type != Type::f16 && type != Type::bf16) return std::nullopt;
  if (ir::as_matmul(graph, call)) return layouts_by(ir::padded_rows, graph, call);
  if (ir::as_conv(graph, call)) return layouts_by(ir::channels_last, graph, call);
  // Elsewhere a pool is better off as a formula, which reads whatever layout it is given.
  if (const auto pool = ir::as_max_pool(graph, call); pool && follows_convolution(graph, pool->input)) {
    return layouts_by(ir::channels_last, graph, call);
  }
  return std::nullopt;
}

}  // namespace netrun::backend::cuda
