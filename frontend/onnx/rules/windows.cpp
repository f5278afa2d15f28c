#include <algorithm>
#include <numeric>

#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

std::size_t spatial_axes(Operation& op) {
  if (op.input(0).rank() < 3) throw Error("its input needs a batch, channels and a spatial axis");
  return op.input(0).rank() - 2;
}

Integers per_axis(Operation& op, const char* name, std::int64_t fallback, std::size_t repeats = 1) {
  const std::size_t count = spatial_axes(op) * repeats;
  const Integers numbers = op.integers(name, Integers(count, fallback));
  if (numbers.size() != count) throw Error(fmt::format("its '{}' needs {} entries", name, count));
  return numbers;
}

/// The named arguments that stand for `pads` and `auto_pad`.
Codes padding(Operation& op) {
  const Integers pads = per_axis(op, "pads", 0, 2);
  const std::string mode = op.text("auto_pad", "NOTSET");
  if (mode == "VALID") return {};
  if (mode == "SAME_UPPER") return {named("pad_mode", word("same_upper"))};
  if (mode == "SAME_LOWER") return {named("pad_mode", word("same_lower"))};
  if (mode != "NOTSET") op.refuse(fmt::format("auto_pad = {}", mode));
  const Integers before(pads.begin(), pads.begin() + (std::ssize(pads) / 2));
  const Integers after(pads.begin() + std::ssize(before), pads.end());
  if (before == after) return {named("pad", compact(before), 0)};
  return {named("pre_pad", compact(before), 0), named("post_pad", compact(after), 0)};
}

/// `layer(x, ..., stride, PADS, dilation, more...)`.
Code window_call(Operation& op, Word layer, Codes arguments, const Codes& more) {
  std::ranges::copy(padding(op), std::back_inserter(arguments));
  arguments.push_back(named("dilation", compact(per_axis(op, "dilations", 1)), 1));
  std::ranges::copy(more, std::back_inserter(arguments));
  return call(layer, std::move(arguments));
}

Code convolution(Operation& op, Word layer, Codes more) {
  op.ignore("kernel_shape");
  more.insert(more.begin(), named("groups", op.integer("group", 1), 1));
  const Code stride = named("stride", compact(per_axis(op, "strides", 1)), 1);
  return window_call(op, layer, {op.input(0), op.input(1), op.optional_input(2), stride}, more);
}

Code conv_transpose(Operation& op) {
  return convolution(op, "deconv", {named("output_pad", compact(per_axis(op, "output_padding", 0)), 0)});
}

Code pool(Operation& op, Word layer, Codes more) {
  // As in Caffe, a last window that would start in the padding is dropped.
  if (op.flag("ceil_mode") && op.text("auto_pad", "NOTSET") == "NOTSET")
    more.push_back(named("pad_mode", word("caffe_round_up")));
  if (!op.has("kernel_shape")) throw Error("its attribute 'kernel_shape' is missing");
  const Code stride = named("stride", compact(per_axis(op, "strides", 1)));
  return window_call(op, layer, {op.input(0), compact(per_axis(op, "kernel_shape", 1)), stride}, more);
}

Code max_pool(Operation& op) {
  if (!op.wants_output(1)) op.ignore("storage_order");
  return pool(op, "max_pool", {});
}

Code average_pool(Operation& op) {
  const Codes pads = padding(op);
  const bool is_padded = std::ranges::any_of(pads, [](const Code& pad) { return !pad.parts[0].is_none(); });
  const bool excludes = !op.flag("count_include_pad");
  return pool(op, "avg_pool", {named("exclude_pad", is_padded ? Code(excludes) : Code())});
}

Rule global_pool(Word reduction) {
  return [reduction](Operation& op) {
    Integers axes(spatial_axes(op));
    std::iota(axes.begin(), axes.end(), 2);
    return call(reduction, {op.input(0), named("axes", axes), named("keep", true)});
  };
}

}  // namespace

void add_window_rules(Rules& rules) {
  rules["Conv"] = [](Operation& op) { return convolution(op, "conv", {}); };
  rules["ConvTranspose"] = conv_transpose;
  rules["MaxPool"] = max_pool;
  rules["AveragePool"] = average_pool;
  rules["GlobalAveragePool"] = global_pool("mean");
  rules["GlobalMaxPool"] = global_pool("max");
}

}  // namespace netrun::onnx
