#include "backend/cuda/hopper/attention.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "backend/cuda/target.h"
#include "backend/operands.h"
#include "ir/analysis.h"
#include "ir/packed_rows.h"
#include "ir/passes/editing.h"

namespace netrun::backend::cuda {
namespace {

/// The copy engine wants every row to start at a multiple of 16 bytes.
constexpr std::int64_t aligned_elements = 8;
constexpr std::int64_t largest_head = 128;

template <class Evaluate>
ViewNumbers<std::int64_t> numbers_of(const ViewNumbers<ir::Extent>& exact, Evaluate evaluate) {
  ViewNumbers<std::int64_t> numbers{.start = evaluate(exact.start)};
  std::ranges::transform(exact.extents, numbers.extents.begin(), evaluate);
  std::ranges::transform(exact.strides, numbers.strides.begin(), evaluate);
  std::ranges::transform(exact.repeats, numbers.repeats.begin(), evaluate);
  return numbers;
}

/// Reads the strides off an offset, or gives nothing if it has another form.
std::optional<StridedView> as_strided(ir::ValueId value, const ir::Extent& offset,
                                      const std::vector<ir::Symbol>& indices) {
  ir::Substitution origin;
  for (const ir::Symbol& index : indices) origin.emplace(index, 0);
  ViewNumbers<ir::Extent> view{.start = offset.substitute(origin)};
  ir::Extent expected = view.start;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const ir::Symbol& index = indices[axis];
    view.extents[axis] = view.repeats[axis] = index.extent();
    // Only a fixed axis is searched for repeats.
    const std::int64_t limit = offset.uses(index) ? index.extent().constant().value_or(2) : 0;
    ir::Substitution moved = origin;
    for (std::int64_t repeat = 1; repeat < limit && view.strides[axis] == 0; ++repeat) {
      moved.at(index) = repeat;
      view.strides[axis] = offset.substitute(moved) - view.start;
      if (view.strides[axis] != 0) view.repeats[axis] = repeat;
    }
    if (view.strides[axis] != 0)
      expected = expected + floor_div(index, view.repeats[axis]) * view.strides[axis];
  }
  ir::Substitution lone;
  for (const ir::Symbol& index : indices) {
    if (index.extent() == 1) lone.emplace(index, 0);
  }
  if (expected.substitute(lone) != offset.substitute(lone)) return std::nullopt;
  return StridedView{numbers_of(view, std::mem_fn(&ir::Extent::typical)), value, view};
}

/// Follows `value`, broadcast to `shape`, back through the region's formulas to memory.
std::optional<StridedView> trace(const ir::Graph& region, ir::ValueId value, const ir::Shape& shape) {
  const std::vector<ir::Symbol> indices = ir::make_indices(shape);
  const ir::Shape& own = region.values[value].shape;
  std::vector<ir::Extent> subscripts(indices.end() - std::ssize(own), indices.end());
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    if (own[axis] == 1) subscripts[axis] = 0;
  }
  const ir::Uses uses(region);
  while (uses.producer(value) >= 0 && ir::constant_of(region, value) == nullptr) {
    const ir::Node& node = region.nodes[uses.producer(value)];
    const auto* formula = node.as<ir::Formula>();
    if (formula == nullptr || formula->body->op != ir::Op::read) return std::nullopt;
    const auto inner = ir::static_subscripts(formula->body);
    if (!inner) return std::nullopt;
    ir::Substitution at;
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis)
      at.emplace(formula->indices[axis], subscripts[axis]);
    subscripts = ir::substitute(*inner, at);
    value = node.inputs[formula->body->operand];
  }
  const ir::Value& stored = region.values[value];
  return as_strided(value, ir::element_offset(stored.layout, stored.shape, subscripts), indices);
}

std::optional<StridedView> whole(const ir::Graph& region, ir::ValueId value) {
  const ir::Value& stored = region.values[value];
  const std::vector<ir::Symbol> indices = ir::make_indices(stored.shape);
  const std::vector<ir::Extent> subscripts(indices.begin(), indices.end());
  return as_strided(value, ir::element_offset(stored.layout, stored.shape, subscripts), indices);
}

/// Whether its rows are distinct, dense and aligned.
bool has_aligned_rows(const std::optional<StridedView>& view) {
  if (!view) return false;
  const auto& [start, extents, strides, repeats] = view->exact;
  const auto is_aligned = [](const ir::Extent& elements) {
    return provably_nonnegative(elements) && elements.divisible_by(aligned_elements);
  };
  return strides[3] == 1 && strides[2].constant() && repeats[3] == 1 && repeats[2] == 1 &&
         is_aligned(start) && std::all_of(strides.begin(), strides.end() - 1, is_aligned);
}

bool only_broadcasts(const std::optional<StridedView>& view) {
  const auto is_plain = [](const ir::Extent& repeat, const ir::Extent& stride) {
    return repeat == 1 || stride == 0;
  };
  return view && std::ranges::equal(view->exact.repeats, view->exact.strides, is_plain);
}

/// Whether the node copies `value` to another layout.
bool is_copy_of(const ir::Graph& region, const ir::Node& node, ir::ValueId value) {
  const auto* formula = node.as<ir::Formula>();
  return formula != nullptr && node.inputs == std::vector{value} && formula->body->op == ir::Op::read &&
         ir::reads_in_place(formula->body, formula->indices) &&
         region.values[node.outputs[0]].shape == region.values[value].shape;
}

/// The formula `node` as a tail of `value`, if it takes each element once and keeps a head's row together.
/// It may join the heads of each token, as the projection after it wants.
bool add_tail(const ir::Graph& region, const ir::Node& node, ir::ValueId value, FusedAttention& attention) {
  const auto* formula = node.as<ir::Formula>();
  const auto is_at_hand = [&](ir::ValueId id) { return id == value || is_in_memory(region, id); };
  if (formula == nullptr || ir::has_reduction(formula->body) || !std::ranges::all_of(node.inputs, is_at_hand))
    return false;
  const ir::Shape& own = region.values[value].shape;
  const ir::Shape& shape = region.values[node.outputs[0]].shape;
  if (ir::volume(shape) != ir::volume(own) || !shape.back().divisible_by(own.back().value())) return false;
  const auto at_place = [](const std::vector<ir::Symbol>& indices) {
    ir::Shape subscripts;
    for (const ir::Symbol& index : indices) subscripts.push_back(index.extent() == 1 ? 0 : ir::Extent(index));
    return subscripts;
  };
  const ir::Shape place = at_place(formula->indices);
  for (const ir::Layout& order : {ir::Layout{}, ir::Layout{.order = {0, 2, 1, 3}}}) {
    const auto strays = [&](const ir::ExprNode& read) {
      if (read.op != ir::Op::read || node.inputs[read.operand] != value) return false;
      const auto subscripts = ir::static_subscripts(std::make_shared<ir::ExprNode>(read));
      return !subscripts || ir::element_offset(order, own, *subscripts) != ir::ravel(place, shape);
    };
    if (ir::any_node(ir::element_at(*formula, place), strays)) continue;
    const std::vector<ir::Symbol> indices = ir::make_indices(own);
    attention.output =
        *as_strided(node.outputs[0], ir::element_offset(order, own, at_place(indices)), indices);
    attention.tail = Product{.type = attention.type,
                             .rows = ir::volume(shape).typical() / shape.back().value(),
                             .columns = shape.back().value(),
                             .column_axis = static_cast<int>(shape.size()) - 1,
                             .factors = {{.output = value}},
                             .tail = {*formula, node.inputs},
                             .output = node.outputs[0]};
    return true;
  }
  return false;
}

bool add_output(const ir::Graph& region, ir::ValueId value, FusedAttention& attention) {
  const ir::ValueId result = region.outputs[0].value;
  if (result != value && !is_copy_of(region, region.nodes.back(), value))
    return add_tail(region, region.nodes.back(), value, attention);
  const std::optional<StridedView> output = whole(region, result);
  attention.output = output.value_or(StridedView{});
  return has_aligned_rows(output);
}

/// Whether the positions on `axis` go on evenly from one item of the batch to the next.
bool runs_through_batch(const StridedView& view, int axis) {
  const auto& [start, extents, strides, repeats] = view.exact;
  return repeats[0] == 1 && strides[0] == extents[axis] * strides[axis];
}

std::optional<ir::Attention> as_any_attention(const ir::Graph& graph, const ir::Node& call) {
  const std::optional<ir::PackedAttention> packed = ir::as_packed_attention(graph, call);
  return packed ? packed->attention : ir::as_attention(graph, call);
}

}  // namespace

ViewNumbers<std::int64_t> StridedView::at(const ir::Dims& dims) const {
  return numbers_of(exact, [&](const ir::Extent& extent) { return extent.at(dims); });
}

bool is_fusable_attention(const ir::Graph& graph, const ir::Node& call) {
  const std::optional<ir::Attention> attention = as_any_attention(graph, call);
  // The kernel takes the largest score before it scales.
  if (!attention || !std::isnormal(static_cast<float>(attention->scale)) || attention->scale < 0)
    return false;
  const Type type = graph.values[attention->output].type;
  const auto fits = [&](ir::ValueId value) {
    const ir::Shape& shape = graph.values[value].shape;
    const std::int64_t elements = ir::volume(shape).typical();
    const std::int64_t size = shape[3].value();
    return elements > 0 && elements / size <= most_rows && size <= largest_head &&
           size % aligned_elements == 0 && shape[1].constant() &&
           shape[1] == graph.values[attention->output].shape[1];
  };
  return (type == Type::f16 || type == Type::bf16) && fits(attention->queries) && fits(attention->keys) &&
         fits(attention->values);
}

std::optional<FusedAttention> match_attention(const ir::Graph& region) {
  const auto node = std::ranges::find_if(
      region.nodes, [&](const ir::Node& call) { return is_fusable_attention(region, call); });
  if (node == region.nodes.end() || region.outputs.size() != 1) return std::nullopt;
  const ir::Attention call = *as_any_attention(region, *node);

  const auto view_of = [&](ir::ValueId value) { return trace(region, value, region.values[value].shape); };
  const std::array views{view_of(call.queries), view_of(call.keys), view_of(call.values)};
  if (!std::ranges::all_of(views, has_aligned_rows)) return std::nullopt;
  FusedAttention attention{.type = region.values[call.output].type,
                           .queries = *views[0],
                           .keys = *views[1],
                           .values = *views[2],
                           .causal = call.causal,
                           .scale = call.scale};
  if (!add_output(region, call.output, attention)) return std::nullopt;
  if (call.mask) {
    ir::Shape scores = region.values[call.queries].shape;
    scores[3] = attention.keys.exact.extents[2];
    attention.mask = trace(region, *call.mask, scores);
    attention.mask_type = region.values[*call.mask].type;
    if (!only_broadcasts(attention.mask) || !attention.mask->exact.strides[3].constant()) return std::nullopt;
  }
  const std::optional<ir::PackedAttention> packed = ir::as_packed_attention(region, *node);
  if (!packed) return attention;
  attention.starts = packed->starts;
  const bool is_even =
      std::ranges::all_of(views, [](const auto& view) { return runs_through_batch(*view, 2); }) &&
      (!attention.mask || runs_through_batch(*attention.mask, 3));
  return is_even && ir::Uses(region).producer(packed->starts) < 0 ? std::optional(attention) : std::nullopt;
}

}  // namespace netrun::backend::cuda
