#include "ir/calls.h"

namespace netrun::ir {
namespace {

const Call* call_of(const Node& node, std::string_view layer, std::size_t inputs) {
  const auto* call = node.as<Call>();
  const bool matches =
      call != nullptr && call->layer == layer && node.inputs.size() == inputs && node.outputs.size() == 1;
  return matches ? call : nullptr;
}

template <class T>
const T* attribute(const Call& call, const std::string& name) {
  const auto found = call.attributes.find(name);
  return found == call.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

/// Nothing unless each list has an entry for every axis after the first two.
std::optional<std::vector<WindowAxis>> window_axes(const Call& call, const Shape& input, const Shape& output,
                                                   const Shape& window) {
  if (input.size() != window.size() + 2 || output.size() != input.size()) return std::nullopt;
  const auto* stride = attribute<Shape>(call, "stride");
  const auto* dilation = attribute<Shape>(call, "dilation");
  const auto* pre_pad = attribute<Shape>(call, "pre_pad");
  for (const Shape* list : {stride, dilation, pre_pad}) {
    if (list == nullptr || list->size() != window.size()) return std::nullopt;
  }
  std::vector<WindowAxis> axes;
  for (std::size_t i = 0; i < window.size(); ++i) {
    axes.push_back({.input = input[i + 2].value(),
                    .output = output[i + 2].value(),
                    .window = window[i].value(),
                    .stride = (*stride)[i].value(),
                    .dilation = (*dilation)[i].value(),
                    .pre_pad = (*pre_pad)[i].value()});
  }
  return axes;
}

}  // namespace

std::optional<Conv> as_conv(const Graph& graph, const Node& node) {
  const Call* call = call_of(node, "conv", 2);
  if (call == nullptr) return std::nullopt;
  const Shape& input = graph.values[node.inputs[0]].shape;
  const Shape& kernel = graph.values[node.inputs[1]].shape;
  const auto* groups = attribute<Extent>(*call, "groups");
  if (groups == nullptr || kernel.size() < 2) return std::nullopt;
  auto axes =
      window_axes(*call, input, graph.values[node.outputs[0]].shape, {kernel.begin() + 2, kernel.end()});
  if (!axes) return std::nullopt;
  return Conv{.input = node.inputs[0],
              .kernel = node.inputs[1],
              .output = node.outputs[0],
              .batch = input[0].value(),
              .in_channels = input[1].value(),
              .out_channels = kernel[0].value(),
              .groups = groups->value(),
              .axes = std::move(*axes)};
}

std::optional<MaxPool> as_max_pool(const Graph& graph, const Node& node) {
  const Call* call = call_of(node, "max_pool", 1);
  const Shape* window = call == nullptr ? nullptr : attribute<Shape>(*call, "window");
  if (window == nullptr) return std::nullopt;
  auto axes =
      window_axes(*call, graph.values[node.inputs[0]].shape, graph.values[node.outputs[0]].shape, *window);
  if (!axes) return std::nullopt;
  return MaxPool{.input = node.inputs[0], .output = node.outputs[0], .axes = std::move(*axes)};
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
                .m = a[a.size() - 2].value(),
                .n = b[b.size() - (transpose_b ? 2 : 1)].value(),
                .k = a.back().value(),
                .transpose_b = transpose_b};
}

}  // namespace netrun::ir
