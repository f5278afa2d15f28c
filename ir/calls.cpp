#include "ir/calls.h"

#include <algorithm>
#include <cmath>

namespace netrun::ir {
namespace {

const Call* call_of(const Node& node, std::string_view layer, std::size_t inputs) {
  const bool matches = is_call_of(node, layer) && node.inputs.size() == inputs && node.outputs.size() == 1;
  return matches ? node.as<Call>() : nullptr;
}

template <class T>
const T* attribute(const Call& call, const std::string& name) {
  const auto found = call.attributes.find(name);
  return found == call.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

/// The tensor that a call was given for a parameter.
std::optional<ValueId> argument(const Node& node, std::string_view parameter) {
  const auto* call = node.as<Call>();
  for (std::size_t i = 0; call != nullptr && i < node.inputs.size(); ++i) {
    if (call->definition->inputs[i].name == parameter) return node.inputs[i];
  }
  return std::nullopt;
}

bool is_constant(const Shape& shape) { return std::ranges::none_of(shape, &Extent::uses_dimensions); }

WindowExtents window_extents(const Graph& graph, const Node& node) {
  const Shape& input = graph.values[node.inputs[0]].shape;
  const Shape& output = graph.values[node.outputs[0]].shape;
  return {{input.begin() + 2, input.end()},
          {output.begin() + 2, output.end()},
          *attribute<Shape>(*node.as<Call>(), "pre_pad")};
}

/// Nothing unless each list has an entry for every axis after the first two, and the taps are fixed.
std::optional<std::vector<WindowAxis>> window_axes(const Call& call, const Shape& input, const Shape& output,
                                                   const Shape& window) {
  if (input.size() != window.size() + 2 || output.size() != input.size()) return std::nullopt;
  const auto* stride = attribute<Shape>(call, "stride");
  const auto* dilation = attribute<Shape>(call, "dilation");
  const auto* pre_pad = attribute<Shape>(call, "pre_pad");
  for (const Shape* list : {stride, dilation, pre_pad}) {
    if (list == nullptr || list->size() != window.size()) return std::nullopt;
  }
  if (!is_constant(window) || !is_constant(*stride) || !is_constant(*dilation)) return std::nullopt;
  std::vector<WindowAxis> axes;
  for (std::size_t i = 0; i < window.size(); ++i) {
    axes.push_back({.input = input[i + 2].typical(),
                    .output = output[i + 2].typical(),
                    .window = window[i].value(),
                    .stride = (*stride)[i].value(),
                    .dilation = (*dilation)[i].value(),
                    .pre_pad = (*pre_pad)[i].typical()});
  }
  return axes;
}

}  // namespace

void WindowExtents::resize(std::span<WindowAxis> axes, const Dims& dims) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    axes[i].input = inputs[i].at(dims);
    axes[i].output = outputs[i].at(dims);
    axes[i].pre_pad = pre_pads[i].at(dims);
  }
}

bool is_call_of(const Node& node, std::string_view layer) {
  const auto* call = node.as<Call>();
  return call != nullptr && call->layer == layer;
}

std::optional<Conv> as_conv(const Graph& graph, const Node& node) {
  const Call* call = call_of(node, "conv", 2);
  if (call == nullptr) return std::nullopt;
  const Shape& input = graph.values[node.inputs[0]].shape;
  const Shape& kernel = graph.values[node.inputs[1]].shape;
  const auto* groups = attribute<Extent>(*call, "groups");
  if (groups == nullptr || kernel.size() < 2) return std::nullopt;
  auto axes =
      window_axes(*call, input, graph.values[node.outputs[0]].shape, {kernel.begin() + 2, kernel.end()});
  if (!axes || !is_constant({input[1], kernel[0], *groups})) return std::nullopt;
  return Conv{.input = node.inputs[0],
              .kernel = node.inputs[1],
              .output = node.outputs[0],
              .batch = input[0].typical(),
              .in_channels = input[1].value(),
              .out_channels = kernel[0].value(),
              .groups = groups->value(),
              .axes = std::move(*axes),
              .extents = window_extents(graph, node)};
}

std::optional<MaxPool> as_max_pool(const Graph& graph, const Node& node) {
  const Call* call = call_of(node, "max_pool", 1);
  const Shape* window = call == nullptr ? nullptr : attribute<Shape>(*call, "window");
  if (window == nullptr) return std::nullopt;
  auto axes =
      window_axes(*call, graph.values[node.inputs[0]].shape, graph.values[node.outputs[0]].shape, *window);
  if (!axes) return std::nullopt;
  return MaxPool{.input = node.inputs[0],
                 .output = node.outputs[0],
                 .axes = std::move(*axes),
                 .extents = window_extents(graph, node)};
}

std::optional<Matmul> as_matmul(const Graph& graph, const Node& node) {
  const Call* call = call_of(node, "matmul", 2);
  if (call == nullptr) return std::nullopt;
  const Shape& a = graph.values[node.inputs[0]].shape;
  const Shape& b = graph.values[node.inputs[1]].shape;
  if (a.size() < 2 || b.size() < 2) return std::nullopt;
  const auto* transposed = attribute<bool>(*call, "transpose_b");
  const bool transpose_b = transposed != nullptr && *transposed;
  return Matmul{.a = node.inputs[0],
                .b = node.inputs[1],
                .output = node.outputs[0],
                .m = a[a.size() - 2].typical(),
                .n = b[b.size() - (transpose_b ? 2 : 1)].typical(),
                .k = a.back().typical(),
                .transpose_b = transpose_b};
}

std::optional<Attention> as_attention(const Graph& graph, const Node& node) {
  const std::optional<ValueId> mask = argument(node, "mask");
  const Call* call = call_of(node, "attention", mask ? 4 : 3);
  const bool* causal = call == nullptr ? nullptr : attribute<bool>(*call, "causal");
  if (causal == nullptr) return std::nullopt;
  const auto* scale = attribute<double>(*call, "scale");
  if (scale == nullptr && call->attributes.contains("scale")) return std::nullopt;
  const auto size = graph.values[node.inputs[0]].shape.back().constant();
  if (!size) return std::nullopt;
  return Attention{.queries = node.inputs[0],
                   .keys = node.inputs[1],
                   .values = node.inputs[2],
                   .mask = mask,
                   .output = node.outputs[0],
                   .causal = *causal,
                   .scale = scale != nullptr ? *scale : 1 / std::sqrt(static_cast<double>(*size))};
}

std::optional<LayerNorm> as_layer_norm(const Graph& graph, const Node& node) {
  const std::optional<ValueId> gain = argument(node, "gain");
  const std::optional<ValueId> bias = argument(node, "bias");
  const Call* call = call_of(node, "layer_norm", 1 + (gain ? 1 : 0) + (bias ? 1 : 0));
  const double* epsilon = call == nullptr ? nullptr : attribute<double>(*call, "eps");
  if (epsilon == nullptr || graph.values[node.inputs[0]].shape.empty()) return std::nullopt;
  if (node.inputs.size() > 1 && graph.values[node.inputs[1]].shape.size() != 1) return std::nullopt;
  return LayerNorm{
      .input = node.inputs[0], .gain = gain, .bias = bias, .output = node.outputs[0], .epsilon = *epsilon};
}

std::optional<RowStatistics> as_row_statistics(const Node& node) {
  if (call_of(node, "row_statistics", 1) == nullptr) return std::nullopt;
  return RowStatistics{.input = node.inputs[0], .output = node.outputs[0]};
}

std::optional<RowMoments> as_row_moments(const Graph& graph, const Node& node) {
  const Call* call = call_of(node, "row_moments", 1);
  const double* epsilon = call == nullptr ? nullptr : attribute<double>(*call, "eps");
  if (epsilon == nullptr) return std::nullopt;
  const Shape& shape = graph.values[node.inputs[0]].shape;
  return RowMoments{.statistics = node.inputs[0],
                    .output = node.outputs[0],
                    .chunks = shape.at(shape.size() - 2).value(),
                    .epsilon = *epsilon};
}

}  // namespace netrun::ir
