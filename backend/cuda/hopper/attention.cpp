#include "backend/cuda/hopper/attention.h"

#include <algorithm>
#include <cmath>

namespace netrun::backend::cuda {
namespace {

/// The copy engine wants every row to start at a multiple of 16 bytes.
constexpr std::int64_t aligned_elements = 8;
constexpr std::int64_t largest_head = 128;
/// The kernel numbers tokens and items of work in 32 bits.
constexpr std::int64_t most_rows = std::int64_t{1} << 30;

/// Reads the strides off an offset, or gives nothing if it has another form.
std::optional<StridedView> as_strided(ir::ValueId value, const ir::Extent& offset,
                                      const std::vector<ir::Symbol>& indices) {
  ir::Substitution origin;
  for (const ir::Symbol& index : indices) origin.emplace(index, 0);
  StridedView view{.value = value, .start = offset.substitute(origin).value()};
  ir::Extent expected = view.start;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const std::int64_t extent = view.extents[axis] = indices[axis].extent().value();
    std::int64_t& repeat = view.repeats[axis] = offset.uses(indices[axis]) ? 1 : extent;
    for (ir::Substitution moved = origin; repeat < extent; ++repeat) {
      moved.at(indices[axis]) = repeat;
      view.strides[axis] = offset.substitute(moved).value() - view.start;
      if (view.strides[axis] != 0) break;
    }
    expected = expected + floor_div(indices[axis], repeat) * view.strides[axis];
  }
  ir::Substitution lone;
  for (const ir::Symbol& index : indices) {
    if (index.extent() == 1) lone.emplace(index, 0);
  }
  return expected.substitute(lone) == offset.substitute(lone) ? std::optional(view) : std::nullopt;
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
  const auto is_aligned = [](std::int64_t elements) {
    return elements >= 0 && elements % aligned_elements == 0;
  };
  return view && view->strides[3] == 1 && view->repeats[3] == 1 && view->repeats[2] == 1 &&
         is_aligned(view->start) && std::all_of(view->strides.begin(), view->strides.end() - 1, is_aligned);
}

bool only_broadcasts(const std::optional<StridedView>& view) {
  const auto is_plain = [](std::int64_t repeat, std::int64_t stride) { return repeat == 1 || stride == 0; };
  return view && std::ranges::equal(view->repeats, view->strides, is_plain);
}

/// Whether the node copies `value` to another layout.
bool is_copy_of(const ir::Graph& region, const ir::Node& node, ir::ValueId value) {
  const auto* formula = node.as<ir::Formula>();
  return formula != nullptr && node.inputs == std::vector{value} && formula->body->op == ir::Op::read &&
         ir::reads_in_place(formula->body, formula->indices) &&
         region.values[node.outputs[0]].shape == region.values[value].shape;
}

}  // namespace

bool is_fusable_attention(const ir::Graph& graph, const ir::Node& call) {
  const std::optional<ir::Attention> attention = ir::as_attention(graph, call);
  // The kernel takes the largest score before it scales.
  if (!attention || !std::isnormal(static_cast<float>(attention->scale)) || attention->scale < 0)
    return false;
  const Type type = graph.values[attention->output].type;
  const auto fits = [&](ir::ValueId value) {
    const ir::Shape& shape = graph.values[value].shape;
    const std::int64_t elements = ir::volume(shape).value();
    const std::int64_t size = shape[3].value();
    return elements > 0 && elements / size <= most_rows && size <= largest_head &&
           size % aligned_elements == 0 && shape[1] == graph.values[attention->output].shape[1];
  };
  return (type == Type::f16 || type == Type::bf16) && fits(attention->queries) && fits(attention->keys) &&
         fits(attention->values);
}

std::optional<FusedAttention> match_attention(const ir::Graph& region) {
  const auto node = std::ranges::find_if(
      region.nodes, [&](const ir::Node& call) { return is_fusable_attention(region, call); });
  if (node == region.nodes.end() || region.outputs.size() != 1) return std::nullopt;
  const ir::Attention call = *ir::as_attention(region, *node);
  const ir::ValueId result = region.outputs[0].value;
  if (result != call.output && !is_copy_of(region, region.nodes.back(), call.output)) return std::nullopt;

  const auto view_of = [&](ir::ValueId value) { return trace(region, value, region.values[value].shape); };
  const std::array views{view_of(call.queries), view_of(call.keys), view_of(call.values),
                         whole(region, result)};
  if (!std::ranges::all_of(views, has_aligned_rows)) return std::nullopt;
  FusedAttention attention{.type = region.values[result].type,
                           .queries = *views[0],
                           .keys = *views[1],
                           .values = *views[2],
                           .output = *views[3],
                           .causal = call.causal,
                           .scale = call.scale};
  if (!call.mask) return attention;
  ir::Shape scores = region.values[call.queries].shape;
  scores[3] = attention.keys.extents[2];
  attention.mask = trace(region, *call.mask, scores);
  attention.mask_type = region.values[*call.mask].type;
  return only_broadcasts(attention.mask) ? std::optional(attention) : std::nullopt;
}

}  // namespace netrun::backend::cuda
