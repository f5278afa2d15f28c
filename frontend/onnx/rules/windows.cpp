#include <algorithm>

#include "frontend/onnx/names.h"
#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

std::size_t spatial_axes(Operation& op) {
  if (op.input(0).rank() < 3) throw Error("its input needs a batch, channels and a spatial axis");
  return op.input(0).rank() - 2;
}

Codes stated_pads(const Integers& before, const Integers& after) {
  if (before == after) return {named("pad", compact(before), 0)};
  return {named("pre_pad", compact(before), 0), named("post_pad", compact(after), 0)};
}

/// The named arguments that stand for `pads` and `auto_pad`.
Codes padding(Operation& op, std::size_t count) {
  const Integers pads = per_axis(op, "pads", 0, 2 * count);
  const std::string mode = op.text("auto_pad", "NOTSET");
  if (mode == "VALID") return {};
  if (mode == "SAME_UPPER") return {named("pad_mode", word("same_upper"))};
  if (mode == "SAME_LOWER") return {named("pad_mode", word("same_lower"))};
  if (mode != "NOTSET") op.refuse(fmt::format("auto_pad = {}", printable(mode)));
  const auto middle = pads.begin() + (std::ssize(pads) / 2);
  return stated_pads({pads.begin(), middle}, {middle, pads.end()});
}

/// `layer(arguments..., stride, pads..., dilation)`. A pool always states its stride.
Code window_call(Operation& op, Word layer, Codes arguments, const Codes& pads, std::size_t count,
                 bool is_pool = false) {
  arguments.push_back(named("stride", compact(per_axis(op, "strides", 1, count)), is_pool ? Code() : 1));
  std::ranges::copy(pads, std::back_inserter(arguments));
  arguments.push_back(named("dilation", compact(per_axis(op, "dilations", 1, count)), 1));
  return call(layer, std::move(arguments));
}

Code convolution(Operation& op, Word layer, Codes operands, const Codes& pads) {
  op.ignore("kernel_shape");
  Code code = window_call(op, layer, std::move(operands), pads, spatial_axes(op));
  if (const std::int64_t groups = op.integer("group", 1); groups != 1)
    code.parts.push_back(named("groups", groups));
  return code;
}

Code convolution(Operation& op, Word layer, Codes operands) {
  return convolution(op, layer, std::move(operands), padding(op, spatial_axes(op)));
}

/// With an `output_shape` or a SAME mode, the pads are whatever gives that size.
Codes transposed_padding(Operation& op) {
  const std::size_t count = spatial_axes(op);
  const std::string mode = op.text("auto_pad", "NOTSET");
  Integers extra = per_axis(op, "output_padding", 0, count);
  Codes pads = padding(op, count);
  if (op.has("output_shape") || mode.starts_with("SAME")) {
    const Shape kernel = input_of_rank(op, 1, op.input(0).rank()).shape();
    const Integers wanted = op.integers("output_shape", Integers(count));
    if (wanted.size() < count) throw Error("its 'output_shape' needs an entry for each spatial axis");
    Integers before;
    Integers after;
    for (std::size_t a = 0; a < count; ++a) {
      const std::int64_t stride = per_axis(op, "strides", 1, count)[a];
      const Extent whole = op.input(0).shape()[a + 2] * stride;
      const Extent span = (kernel[a + 2] - 1) * per_axis(op, "dilations", 1, count)[a] + 1;
      const Extent cut = whole - stride + span + extra[a] -
                         (op.has("output_shape") ? wanted[wanted.size() - count + a] : whole);
      if (!cut.constant()) op.refuse("an output_shape for an open dimension");
      const std::int64_t total = std::max<std::int64_t>(cut.value(), 0);
      extra[a] = (total - cut + extra[a]).value();
      before.push_back(mode == "SAME_UPPER" ? total / 2 : total - (total / 2));
      after.push_back(total - before.back());
    }
    pads = stated_pads(before, after);
  }
  pads.push_back(named("output_pad", compact(extra), 0));
  return pads;
}

Code conv_transpose(Operation& op) {
  return convolution(op, "deconv", {op.input(0), op.input(1), op.optional_input(2)}, transposed_padding(op));
}

Code deform_conv(Operation& op) {
  op.ignore("offset_group");  // The offsets' shape says it.
  return convolution(op, "deform_conv",
                     {op.input(0), op.input(1), op.input(2), named("bias", op.optional_input(3)),
                      named("mask", op.optional_input(4))});
}

Code conv_integer(Operation& op) {
  return convolution(op, "conv",
                     {call("remove_zero_point", {op.input(0), op.optional_input(2)}),
                      call("remove_zero_point", {op.input(1), op.optional_input(3), named("axis", 0)})});
}

Code quantized_conv(Operation& op) {
  const Code by_channel = named("axis", 0);
  Codes operands{call("dequantize", {op.input(0), op.input(1), op.input(2)}),
                 call("dequantize", {op.input(3), op.input(4), op.input(5), by_channel})};
  if (op.has_input(8))
    operands.push_back(call("dequantize", {op.input(8), Code(op.input(1)) * op.input(4), by_channel}));
  return call("quantize", {convolution(op, "conv", operands), op.input(6), op.input(7).type(), op.input(7)});
}

Code pool(Operation& op, Word layer, const Codes& more = {}) {
  if (!op.has("kernel_shape")) throw Error("its attribute 'kernel_shape' is missing");
  const std::size_t count = spatial_axes(op);
  Codes options = padding(op, count);
  // As in Caffe, a last window that would start in the padding is dropped.
  if (op.flag("ceil_mode") && op.text("auto_pad", "NOTSET") == "NOTSET")
    options.push_back(named("pad_mode", word("caffe_round_up")));
  std::ranges::copy(more, std::back_inserter(options));
  return window_call(op, layer, {op.input(0), compact(per_axis(op, "kernel_shape", 1, count))}, options,
                     count, true);
}

/// ONNX counts positions over the whole tensor, and may count those within a channel by columns.
Code max_pool(Operation& op) {
  const bool by_columns = op.flag("storage_order");
  if (!op.wants_output(1)) return pool(op, "max_pool");
  const std::vector<Value> results = op.evaluate_list(pool(op, "max_pool_with_indices"));
  const Shape shape = op.input(0).shape();
  const Extent cells = ir::volume({shape.begin() + 2, shape.end()});
  Code places = results[1];
  if (by_columns) {
    const Code columns = call("reshape", {call("arange", {cells}), Shape(shape.rbegin(), shape.rend() - 2)});
    places = call("take", {call("flatten", {call("transpose", {columns})}), places});
  }
  Shape channels(shape.size(), 1);
  std::copy_n(shape.begin(), 2, channels.begin());
  return list(
      {results[0], call("reshape", {call("arange", {shape[0] * shape[1]}), channels}) * cells + places});
}

Code average_pool(Operation& op) {
  const Codes pads = padding(op, spatial_axes(op));
  const bool is_padded = std::ranges::any_of(pads, [](const Code& pad) { return !pad.parts[0].is_none(); });
  const bool excludes = !op.flag("count_include_pad");
  const Integers dilations = per_axis(op, "dilations", 1, spatial_axes(op));
  // ONNX's reference counts the taps that hang past the padding here, and ONNX Runtime does not.
  if (!excludes && op.flag("ceil_mode") && std::ranges::max(dilations) > 1)
    op.refuse("dilations, ceil_mode and count_include_pad together");
  return pool(op, "avg_pool", {named("exclude_pad", is_padded ? Code(excludes) : Code())});
}

Code global_pool(Operation& op, Word layer, const Code& p = {}) {
  const Integers axes = axes_between(2, static_cast<std::int64_t>(spatial_axes(op)) + 2);
  return call(layer, {op.input(0), named("p", p), named("axes", axes), named("keep", true)});
}

Code col2im(Operation& op) {
  const Shape size = op.input_extents(1);
  return window_call(op, "fold", {op.input(0), size, op.input_extents(2)}, padding(op, size.size()),
                     size.size());
}

}  // namespace

void add_window_rules(Rules& rules) {
  rules["Conv"] = [](Operation& op) {
    return convolution(op, "conv", {op.input(0), op.input(1), op.optional_input(2)});
  };
  rules["ConvTranspose"] = conv_transpose;
  rules["DeformConv"] = deform_conv;
  rules["ConvInteger"] = conv_integer;
  rules["QLinearConv"] = quantized_conv;
  rules["MaxPool"] = max_pool;
  rules["AveragePool"] = average_pool;
  rules["LpPool"] = [](Operation& op) { return pool(op, "lp_pool", {named("p", op.integer("p", 2), 2)}); };
  rules["GlobalAveragePool"] = [](Operation& op) { return global_pool(op, "mean"); };
  rules["GlobalMaxPool"] = [](Operation& op) { return global_pool(op, "max"); };
  rules["GlobalLpPool"] = [](Operation& op) { return global_pool(op, "vector_norm", op.integer("p", 2)); };
  rules["Col2Im"] = col2im;
}

}  // namespace netrun::onnx
