#include "backend/cuda/claims.h"

#include <algorithm>

#include "backend/cuda/hopper/attention.h"
#include "backend/cuda/hopper/norm.h"
#include "backend/cuda/last_axis.h"
#include "ir/calls.h"
#include "ir/packed_rows.h"
#include "ir/slices.h"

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

/// Tokens outside heads, as the projections on either side have them, so that the views between cost nothing.
CallLayouts attention_layouts(const ir::Node& call) {
  const ir::Layout by_token{.order = {0, 2, 1, 3}};
  CallLayouts layouts{.inputs = {by_token, by_token, by_token}, .output = by_token};
  layouts.inputs.resize(call.inputs.size());
  return layouts;
}

/// Those of the matmul or the norm before it.
CallLayouts live_rows_layouts(const ir::Graph& graph, const ir::Node& call) {
  CallLayouts layouts = layouts_by(ir::padded_rows, graph, call);
  layouts.inputs.back() = {};
  return layouts;
}

bool is_norm_part(const ir::Graph& graph, const ir::Node& call) {
  return is_fusable_norm(graph, call) || ir::as_row_statistics(call) || ir::as_row_moments(graph, call);
}

/// Whether each part would start at an aligned address, in a type that our own convolutions take.
bool can_lie_in_place(const ir::Graph& graph, const ir::Node& concatenation) {
  const Type type = graph.values[concatenation.outputs[0]].type;
  const auto fills_vectors = [&](ir::ValueId part) {
    return graph.values[part].shape[1].value() * size_of(type) % row_alignment == 0;
  };
  return size_of(type) == 2 &&
         std::all_of(concatenation.inputs.begin(), concatenation.inputs.end() - 1, fills_vectors);
}

/// Whether `value` is a convolution's result, perhaps after formulas that keep its shape.
bool follows_convolution(const ir::Graph& graph, ir::ValueId value) {
  const ir::Uses uses(graph);
  while (uses.producer(value) >= 0) {
    const ir::Node& node = graph.nodes[uses.producer(value)];
    if (node.as<ir::Formula>() == nullptr) return ir::as_conv(graph, node) || ir::is_concatenation(node);
    const auto main = std::ranges::find_if(node.inputs, [&](ir::ValueId input) {
      return graph.values[input].shape == graph.values[value].shape;
    });
    if (main == node.inputs.end()) return false;
    value = *main;
  }
  return false;
}

}  // namespace

std::optional<CallLayouts> claim_call(const ir::Graph& graph, const ir::Node& call, const Target& target) {
  if (ir::as_live_rows(call)) return live_rows_layouts(graph, call);
  if (is_last_axis_call(graph, call)) return CallLayouts{.inputs = {ir::Layout{}}};
  if (call.outputs.size() != 1) return std::nullopt;
  const Type type = graph.values[call.outputs[0]].type;
  const bool sums_bytes = target.is_hopper() && type == Type::i32 && !call.inputs.empty() &&
                          graph.values[call.inputs[0]].type == Type::i8;
  if (!sums_bytes && type != Type::f32 && type != Type::f16 && type != Type::bf16) return std::nullopt;
  if (ir::as_matmul(graph, call)) return layouts_by(ir::padded_rows, graph, call);
  if (ir::as_conv(graph, call)) return layouts_by(ir::channels_last, graph, call);
  if (target.is_hopper() && ir::is_concatenation(call) && can_lie_in_place(graph, call))
    return layouts_by(ir::channels_last, graph, call);
  if (target.is_hopper() && is_fusable_attention(graph, call)) return attention_layouts(call);
  if (target.is_hopper() && is_norm_part(graph, call))
    return CallLayouts{.inputs = std::vector<ir::Layout>(call.inputs.size())};
  // Elsewhere a pool is better off as a formula, which reads whatever layout it is given.
  if (const auto pool = ir::as_max_pool(graph, call); pool && follows_convolution(graph, pool->input)) {
    return layouts_by(ir::channels_last, graph, call);
  }
  return std::nullopt;
}

}  // namespace netrun::backend::cuda
