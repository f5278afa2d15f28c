#include "ir/passes/quantize/integer_calls.h"

#include <cmath>

#include "ir/elements.h"
#include "ir/passes/editing.h"
#include "ir/quantization.h"

namespace netrun::ir {
namespace {

const Shape& list_of(const Call& call, const char* name) { return std::get<Shape>(call.attributes.at(name)); }

/// An element of [batch, channels, spatial...], or `outside` past the spatial axes' ends.
Expr cell_at(int operand, const Value& value, const std::vector<Extent>& subscripts, const Expr& outside) {
  return select(is_inside_spatial_axes(value.shape, subscripts),
                convert(read(operand, value.type, subscripts), outside->type), outside);
}

/// Where the taps at `taps` of the windows at `places` lie on the spatial axes.
std::vector<Extent> tap_positions(const Call& call, std::span<const Extent> places,
                                  std::span<const Extent> taps) {
  std::vector<Extent> positions;
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    positions.push_back(places[axis] * list_of(call, "stride")[axis] +
                        taps[axis] * list_of(call, "dilation")[axis] - list_of(call, "pre_pad")[axis]);
  }
  return positions;
}

/// An open formula for the input of a window of `taps`, which `call` slides to the result at `indices`.
Expr tapped_cell(const Call& call, const Value& input, const std::vector<Symbol>& indices,
                 const Extent& channel, const std::vector<Symbol>& taps, const Expr& outside) {
  std::vector<Extent> at =
      tap_positions(call, Shape(indices.begin() + 2, indices.end()), Shape(taps.begin(), taps.end()));
  at.insert(at.begin(), {indices[0], channel});
  return cell_at(0, input, at, outside);
}

Shape last_positions(std::span<const Extent> extents) {
  Shape positions;
  for (const Extent& extent : extents) positions.push_back(extent - 1);
  return positions;
}

/// Returns the input with the padding that `call` would add, and takes that padding out of `call`.
ValueId pad_explicitly(Graph& graph, Call& call, ValueId input, const Shape& result, const Shape& window,
                       const Expr& padding, const Node& origin) {
  const Value value = graph.values[input];
  const Shape before = list_of(call, "pre_pad");
  const Shape last =
      tap_positions(call, last_positions(std::span(result).subspan(2)), last_positions(window));
  Shape shape = value.shape;
  bool pads = false;
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    pads = pads || before[axis] != 0 || !provably_less(last[axis], shape[axis + 2]);
    shape[axis + 2] = before[axis] + last[axis] + 1;
  }
  if (!pads) return input;
  const std::vector<Symbol> indices = make_indices(shape);
  std::vector<Extent> at(indices.begin(), indices.end());
  for (std::size_t axis = 0; axis < window.size(); ++axis) at[axis + 2] = at[axis + 2] - before[axis];
  call.attributes["pre_pad"] = call.attributes["post_pad"] = Shape(window.size(), 0);
  return add_formula(graph, {indices, cell_at(input, value, at, padding)}, origin);
}

}  // namespace

ValueId add_conv_like(Graph& graph, const Node& conv, ValueId input, ValueId kernel, const Expr& padding) {
  Call call = *conv.as<Call>();
  const Value weights = graph.values[kernel];
  const Shape result = graph.values[conv.outputs[0]].shape;
  const Shape window(weights.shape.begin() + 2, weights.shape.end());
  if (padding) input = pad_explicitly(graph, call, input, result, window, padding, conv);

  const Type type = sum_type(weights.type);
  const std::vector<Symbol> indices = make_indices(result);
  const std::vector<Symbol> taps = make_indices(window);
  const Symbol depth = Symbol::index("c", weights.shape[1]);
  const Extent width = floor_div(weights.shape[0], std::get<Extent>(call.attributes.at("groups")));
  const Extent channel = floor_div(indices[1], maximum(width, 1)) * weights.shape[1] + depth;
  std::vector<Symbol> terms = taps;
  terms.insert(terms.begin(), depth);
  std::vector<Symbol> entry = terms;
  entry.insert(entry.begin(), indices[1]);
  const Expr term =
      binary(Op::multiply, tapped_cell(call, graph.values[input], indices, channel, taps, literal(0, type)),
             convert(read_at(1, weights.type, entry), type));
  return add_call(graph, call, {input, kernel}, {indices, reduce(Op::reduce_sum, terms, term)}, conv);
}

ValueId add_pool_like(Graph& graph, const Node& pool, ValueId input) {
  const Call& call = *pool.as<Call>();
  const Value value = graph.values[input];
  const std::vector<Symbol> indices = make_indices(graph.values[pool.outputs[0]].shape);
  const std::vector<Symbol> taps = make_indices(list_of(call, "window"));
  const Expr lowest = literal(rounded_to(value.type, -HUGE_VAL), value.type);
  const Expr cell = tapped_cell(call, value, indices, indices[1], taps, lowest);
  return add_call(graph, call, {input}, {indices, reduce(Op::reduce_max, taps, cell)}, pool);
}

bool has_no_empty_window(const Graph& graph, const Node& pool) {
  const Call& call = *pool.as<Call>();
  const Shape& window = list_of(call, "window");
  const Shape& input = graph.values[pool.inputs[0]].shape;
  const Shape last_places = last_positions(std::span(graph.values[pool.outputs[0]].shape).subspan(2));
  const Shape last_starts = tap_positions(call, last_places, Shape(window.size(), 0));
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    if (list_of(call, "dilation")[axis] != 1 ||
        !provably_less(list_of(call, "pre_pad")[axis], window[axis]) ||
        !provably_less(last_starts[axis], input[axis + 2]))
      return false;
  }
  return true;
}

}  // namespace netrun::ir
