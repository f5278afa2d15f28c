#include <algorithm>

#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

Code first_axis(Operation& op) { return named("axis", op.integer("axis", 0), 0); }

/// A mean includes the element that was there.
Code scatter(Operation& op, Word layer, const Code& axis) {
  const Value x = op.input(0);
  const auto apply = [&](const Code& target, const Code& values, const Code& reduce) {
    return call(layer, {target, op.input(1), values, axis, named("reduce", reduce)});
  };
  if (op.text("reduction", "none") != "mean") {
    return apply(x, op.input(2),
                 translated(op, "reduction", "none",
                            {{"none", ""}, {"add", "sum"}, {"mul", "prod"}, {"max", "max"}, {"min", "min"}}));
  }
  const Type wide = is_float(x.type()) ? compute_type(x.type()) : Type::i64;
  const Code sums = apply(converted(x, wide), converted(op.input(2), wide), onnx::quoted("sum"));
  const Code counts = apply(call("full", {x.shape(), 1}), 1, onnx::quoted("sum"));
  return in_type(op, is_float(wide) ? sums / counts : binary("//", sums, counts), x.type());
}

Code tensor_scatter(Operation& op) {
  const Value cache = op.input(0);
  const bool is_circular =
      !translated(op, "mode", "linear", {{"linear", ""}, {"circular", "circular"}}).is_none();
  return call("update_cache",
              {cache, op.input(1), op.optional_input(2), named("axis", op.integer("axis", -2), -2),
               named("circular", is_circular, false)});
}

Code max_unpool(Operation& op) {
  const Value x = op.input(0);
  const std::int64_t count = std::max<std::int64_t>(x.rank() - 2, 0);
  const Integers window = per_axis(op, "kernel_shape", 1, count);
  const Integers strides = per_axis(op, "strides", 1, count);
  const Integers pads = per_axis(op, "pads", 0, 2 * count);
  Shape shape = x.shape();
  for (std::int64_t a = 0; a < count; ++a)
    shape[a + 2] = (shape[a + 2] - 1) * strides[a] + window[a] - pads[a] - pads[a + count];
  if (op.has_input(2)) shape = op.input_extents(2);
  const Code zeros = call("full", {Shape{ir::volume(shape)}, 0, x.type()});
  return call("reshape", {call("put", {zeros, call("flatten", {op.input(1)}), call("flatten", {x})}), shape});
}

Code one_hot(Operation& op) {
  const Value index = op.input(0);
  const Value values = op.input(2);
  return call("one_hot", {is_float(index.type()) ? converted(index, Type::i64) : index, extent_input(op, 1),
                          op.integer("axis", -1), subscript(values, {0}), subscript(values, {1})});
}

Code pad(Operation& op) {
  const Value x = op.input(0);
  const Shape pads = op.has("pads") ? ir::to_shape(op.integers("pads")) : op.input_extents(1);
  const Integers axes =
      op.has_input(3) ? from_start(op.input_integers(3), x.rank()) : axes_between(0, x.rank());
  if (pads.size() != 2 * axes.size()) throw Error("it needs two pads for each axis");
  std::vector<Shape> pairs(x.rank(), {0, 0});
  for (std::size_t i = 0; i < axes.size(); ++i) pairs[axes[i]] = {pads[i], pads[i + axes.size()]};
  pairs.erase(pairs.begin(),
              std::ranges::find_if(pairs, [](const Shape& pair) { return pair != Shape{0, 0}; }));

  const Code mode =
      translated(op, "mode", "constant",
                 {{"constant", ""}, {"reflect", "reflect"}, {"edge", "replicate"}, {"wrap", "circular"}});
  Code value = op.has("value") ? Code(op.real("value")) : Code();
  // Some exporters give an empty tensor for no value.
  if (op.has_input(2) && ir::volume(op.input(2).shape()) != 0) value = scalar_input(op, 2);
  if (value == 0.0F || value == 0) value = {};
  return pairs.empty() ? x : call("pad", {x, pairs, named("mode", mode), named("value", value)});
}

Code center_crop_pad(Operation& op) {
  const Value x = op.input(0);
  const Shape size = op.input_extents(1);
  const Integers axes = from_start(op.integers("axes", axes_between(0, x.rank())), x.rank());
  if (size.size() != axes.size()) throw Error("it needs an extent for each axis");
  Shape starts;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Extent spare = x.shape()[axes[i]] - size[i];
    starts.push_back(ir::floor_div(ir::maximum(spare, 0), 2) - ir::floor_div(ir::maximum(-spare, 0), 2));
  }
  return call("slice", {x, starts, size, named("axes", axes), named("mode", onnx::quoted("fill"))});
}

Code triangle(Operation& op) {
  const Codes arguments{op.input(0), scalar_input(op, 1)};
  return op.flag("upper", true) ? call("triu", arguments) : call("tril", arguments);
}

Code reverse_sequence(Operation& op) {
  return call("reverse_sequence",
              {op.input(0), op.input(1), named("batch_axis", op.integer("batch_axis", 1), 1),
               named("time_axis", op.integer("time_axis", 0), 0)});
}

Code optional_axis(Operation& op) {
  return named("axis", op.has("axis") ? Code(op.integer("axis")) : Code());
}

Code nonzero(Operation& op) {
  const std::vector<Value> found = op.evaluate_list(call("nonzero", {op.input(0)}));
  return call("transpose", {subscript(found[0], {slice({}, found[1])})});
}

Code unique(Operation& op) {
  return call("unique", {op.input(0), optional_axis(op), named("sorted", op.flag("sorted", true), true)});
}

Code top_k(Operation& op) {
  op.ignore("sorted");  // It is allowed to sort anyway.
  const Code k = op.has("k") ? Code(op.integer("k")) : scalar_input(op, 1);
  return call("topk", {op.input(0), k, named("axis", op.integer("axis", -1), -1),
                       named("largest", op.flag("largest", true), true)});
}

Rule running(Word layer) {
  return [layer](Operation& op) {
    return call(layer, {op.input(0), extent_input(op, 1), named("exclusive", op.flag("exclusive"), false),
                        named("reverse", op.flag("reverse"), false)});
  };
}

Code non_max_suppression(Operation& op) {
  const Extent limit = op.has_input(2) ? ir::maximum(extent_input(op, 2), 0) : 0;
  const Value boxes = input_of_rank(op, 0, 3);
  const std::vector<Value> found = op.evaluate_list(
      call("class_nms",
           {boxes, op.input(1), ir::minimum(limit, boxes.shape()[1]), named("iou", scalar_input(op, 3)),
            named("threshold", scalar_input(op, 4)), named("centers", op.flag("center_point_box"), false)}));
  return subscript(found[0], {slice({}, found[1])});
}

}  // namespace

void add_indexing_rules(Rules& rules) {
  rules["GatherElements"] = [](Operation& op) {
    return call("gather", {op.input(0), op.input(1), first_axis(op)});
  };
  rules["GatherND"] = [](Operation& op) {
    return call("gather_nd", {op.input(0), op.input(1), named("batch_axes", op.integer("batch_dims", 0), 0)});
  };
  rules["ScatterElements"] = [](Operation& op) { return scatter(op, "scatter", first_axis(op)); };
  rules["Scatter"] = rules["ScatterElements"];
  rules["ScatterND"] = [](Operation& op) { return scatter(op, "scatter_nd", named("axis", {})); };
  rules["TensorScatter"] = tensor_scatter;
  rules["MaxUnpool"] = max_unpool;
  rules["OneHot"] = one_hot;
  rules["Pad"] = pad;
  rules["CenterCropPad"] = center_crop_pad;
  rules["Tile"] = [](Operation& op) { return call("tile", {op.input(0), op.input_extents(1)}); };
  rules["Trilu"] = triangle;
  rules["ReverseSequence"] = reverse_sequence;
  rules["Compress"] = [](Operation& op) {
    return call("compress", {op.input(0), op.input(1), optional_axis(op)});
  };
  rules["NonZero"] = nonzero;
  rules["Unique"] = unique;
  rules["TopK"] = top_k;
  rules["CumSum"] = running("cumsum");
  rules["CumProd"] = running("cumprod");
  rules["LogCumSumExp"] = [](Operation& op) {
    return call("logcumsumexp", {op.input(0), op.integer("axis", 0)});
  };
  rules["NonMaxSuppression"] = non_max_suppression;
}

}  // namespace netrun::onnx
