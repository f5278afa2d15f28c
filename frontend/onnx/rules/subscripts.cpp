#include <algorithm>
#include <numeric>

#include "frontend/onnx/builder.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

/// A script counts only a constant from the end, and ONNX any negative number.
Extent from_either_end(const Extent& position, const Extent& length) {
  if (position.constant() || ir::provably_nonnegative(position)) return position;
  return position + length * ir::minimum(ir::maximum(-position, 0), 1);
}

/// Leaves out the ends that reach past the axis, for which exporters write the largest integers.
Code slice_of(Builder& builder, const Extent& start, const Extent& stop, std::int64_t step,
              const Extent& length) {
  const std::int64_t longest = length.bounds().max;
  const auto is_before = [&](const Extent& end) {
    return end.constant() ? end.value() < -longest : ir::provably_less(end, -length);
  };
  const auto is_after = [&](const Extent& end) {
    return end == length || (end.constant() && end.value() >= longest);
  };
  const auto inside = [&](const Extent& end) {
    if (is_after(end)) return length;
    if (is_before(end)) return Extent(0);
    const Extent position = from_either_end(end, length);
    return position == end ? end : ir::maximum(0, position);
  };
  const bool starts_outside = step > 0 ? start == 0 || is_before(start) : is_after(start) || start == -1;
  const bool stops_outside = step > 0 ? is_after(stop) : is_before(stop);
  // A script has no way to say that a computed stop lies before the first element.
  if (step < 0 && !stops_outside && !stop.constant() && !ir::provably_nonnegative(stop + length))
    builder.require(binary(">=", stop + length, 0), "a backward slice stops before the start of its axis");
  return slice(starts_outside ? Code() : inside(start), stops_outside ? Code() : inside(stop),
               step == 1 ? Code() : step);
}

Code slice_rule(Operation& op) {
  const Value x = op.input(0);
  const Shape starts = op.has("starts") ? ir::to_shape(op.integers("starts")) : op.input_extents(1);
  const Shape stops = op.has("ends") ? ir::to_shape(op.integers("ends")) : op.input_extents(2);
  Integers first_axes(starts.size());
  std::iota(first_axes.begin(), first_axes.end(), 0);
  const Integers axes = from_start(op.integers_or_input("axes", 3).value_or(first_axes), x.rank());
  const Integers steps = op.has_input(4) ? op.input_integers(4) : Integers(starts.size(), 1);
  if (stops.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    throw Error("its starts, ends, axes and steps differ in length");

  Codes items(x.rank(), slice());
  for (std::size_t i = 0; i < axes.size(); ++i)
    items[axes[i]] = slice_of(op.builder(), starts[i], stops[i], steps[i], x.shape()[axes[i]]);
  return subscript(x, std::move(items));
}

bool has_negative(const Tensor& index) {
  const Tensor wide = index.to(Type::i64);
  return std::ranges::any_of(wide.elements<std::int64_t>(), [](std::int64_t at) { return at < 0; });
}

Code gather(Operation& op) {
  const Value x = op.input(0);
  const Value index = op.input(1);
  const std::int64_t axis = op.axis("axis", 0, x.rank());
  if (index.rank() == 0 && index.elements())
    return subscript_axis(x, axis, from_either_end((*index.elements())[0], x.shape()[axis]));
  // A negative token is a fault that the run should report, and not a row from the end of the table.
  const bool is_embedding = x.constant() != nullptr && is_float(x.type()) && x.rank() == 2 && axis == 0;
  if (index.constant() != nullptr ? !has_negative(*index.constant()) : is_embedding)
    return subscript_axis(x, axis, index);
  return call("take", {x, index, named("axis", axis, 0)});
}

}  // namespace

void add_subscript_rules(Rules& rules) {
  rules["Slice"] = slice_rule;
  rules["Gather"] = gather;
}

}  // namespace netrun::onnx
