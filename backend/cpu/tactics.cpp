#include "backend/cpu/tactics.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>

#include "backend/cpu/limits.h"
#include "backend/cpu/pipeline.h"
#include "backend/fitting.h"
#include "backend/floor.h"
#include "backend/module.h"
#include "backend/operands.h"
#include "ir/calls.h"
#include "ir/passes/passes.h"
#include "ir/quantization.h"

namespace netrun::backend::cpu {
namespace {

using Nodes = std::vector<const ir::Node*>;

std::optional<Primitive> find_primitive(const ir::Graph& graph, const ir::Node& call, const Primitive* like) {
  static const auto entry_point = load_entry_point<decltype(netrun_find_primitive)>(
      NETRUN_ONEDNN_MODULE, "netrun_find_primitive", "oneDNN");
  std::optional<Primitive> primitive;
  entry_point(graph, call, like, primitive);
  return primitive;
}

std::optional<CallLayouts> claim_attention(const ir::Graph& graph, const ir::Attention& attention) {
  const auto suits = [&](ir::ValueId id) {
    return compute_type(graph.values[id].type) == Type::f32 && ir::volume(graph.values[id].shape) != 0;
  };
  if (!suits(attention.queries) || !suits(attention.values)) return std::nullopt;
  return CallLayouts{.inputs = {{}, keys_across(), {}, {}}};
}

Tactic attention_tactic(const ir::Graph& region, const ir::Attention& attention) {
  Pipeline pipeline(region);
  pipeline.add_attention(attention);
  return std::move(pipeline).finish("netrun", "attention");
}

Tactic evaluator_tactic(const ir::Graph& region) {
  const ir::Graph formulas = ir::inline_calls(region);
  Pipeline pipeline(formulas);
  for (const ir::Node* node : computed_nodes(formulas)) pipeline.add_formula(*node);
  return std::move(pipeline).finish("netrun", "evaluator");
}

/// Whether f32 holds every partial sum of a product of i8, whatever the input. oneDNN's own 8-bit code
/// saturates on processors without VNNI.
bool sums_exactly_in_f32(const ir::Graph& region, const ir::Node& call) {
  const Tensor* kernel = ir::constant_of(region, call.inputs[1]);
  const std::optional<ir::Matmul> matmul = ir::as_matmul(region, call);
  if (kernel == nullptr || (matmul && (!matmul->transpose_b || kernel->shape().size() != 2))) return false;
  constexpr std::int64_t largest_total = (1 << 24) / 128;
  const std::span<const std::int8_t> codes = kernel->elements<std::int8_t>();
  const std::size_t depth = codes.size() / kernel->shape().front();
  for (std::size_t first = 0; depth * 128 > largest_total && first < codes.size(); first += depth) {
    std::int64_t total = 0;
    for (const std::int8_t code : codes.subspan(first, depth)) total += std::abs(code);
    if (total > largest_total) return false;
  }
  return true;
}

std::optional<Tactic> onednn_tactic(const ir::Graph& region, const Nodes& nodes, const ir::Layout& layout,
                                    const Primitive* like) {
  const ir::Node& call = *nodes.front();
  if (is_integer(region.values[call.outputs[0]].type) && !sums_exactly_in_f32(region, call))
    return std::nullopt;
  const std::optional<Primitive> primitive = find_primitive(region, call, like);
  if (!primitive) return std::nullopt;
  Pipeline pipeline(region);
  const std::optional<ClampedTail> tail = match_clamped_tail(region);
  if (!tail || !pipeline.add_call(call, *primitive, layout, *tail)) {
    pipeline.add_call(call, *primitive, layout);
    if (nodes.size() > 1) pipeline.add_formula(*nodes.back());
  }
  Tactic tactic = std::move(pipeline).finish("onednn", call.as<ir::Call>()->layer);

  // oneDNN comes close to the peak.
  const Work work = work_of(*call.as<ir::Call>()->definition);
  tactic.estimated_us += work.scalar_operations / processor_limits().scalar_operations_per_us;
  return tactic;
}

std::vector<Tactic> tactics_for(const ir::Graph& region, const Primitive* like) {
  const Nodes nodes = computed_nodes(region);
  if (nodes.size() == 1 && nodes.front()->as<ir::Formula>() != nullptr) return {evaluator_tactic(region)};
  const bool has_tail = nodes.size() == 2 && nodes.back()->as<ir::Formula>() != nullptr;
  if (nodes.size() != 1 && !has_tail) return {};
  const std::optional<CallLayouts> layouts = claim_call(region, *nodes.front());
  if (!layouts) return {};
  if (const auto attention = ir::as_attention(region, *nodes.front()))
    return has_tail ? std::vector<Tactic>{} : std::vector{attention_tactic(region, *attention)};
  std::vector<Tactic> tactics{evaluator_tactic(region)};
  if (auto tactic = onednn_tactic(region, nodes, layouts->output, like))
    tactics.push_back(std::move(*tactic));
  return tactics;
}

/// For a general step that starts with a product by constant weights.
std::optional<Primitive> typical_primitive(const Step& step) {
  if (!step.is_general() || computed_nodes(step.region).front()->as<ir::Call>() == nullptr)
    return std::nullopt;
  const ir::Graph region = typical_step(step).region;
  const Nodes nodes = computed_nodes(region);
  const bool has_weights = !nodes.empty() && nodes.front()->inputs.size() == 2 &&
                           claim_call(region, *nodes.front()) &&
                           ir::constant_of(region, nodes.front()->inputs[1]) != nullptr;
  return has_weights ? find_primitive(region, *nodes.front(), nullptr) : std::nullopt;
}

}  // namespace

std::optional<CallLayouts> claim_call(const ir::Graph& graph, const ir::Node& call) {
  if (const auto attention = ir::as_attention(graph, call)) return claim_attention(graph, *attention);
  const auto suits = [&](ir::ValueId id) {
    const ir::Value& value = graph.values[id];
    return (compute_type(value.type) == Type::f32 || ir::is_eight_bit_product(graph, call)) &&
           ir::volume(value.shape) != 0;
  };
  if (!std::ranges::all_of(call.inputs, suits) || !std::ranges::all_of(call.outputs, suits))
    return std::nullopt;
  if (ir::as_matmul(graph, call)) return CallLayouts{.inputs = {{}, {}}};
  const std::optional<ir::Conv> conv = ir::as_conv(graph, call);
  if (!conv || conv->axes.empty() || conv->axes.size() > 3) return std::nullopt;
  const ir::Layout layout = ir::channels_last(static_cast<int>(conv->axes.size()) + 2, 1);
  return CallLayouts{.inputs = {layout, {}}, .output = layout};
}

std::vector<Tactic> offer_tactics(const Step& step) {
  return offer_by_shape(step, [like = typical_primitive(step)](const Step& fixed) {
    return tactics_for(fixed.region, like ? &*like : nullptr);
  });
}

}  // namespace netrun::backend::cpu
