#include <algorithm>
#include <cmath>
#include <set>

#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

/// The ranges of all that a formula picks its elements from, joined; nothing if it computes new values.
/// An infinity does not count, since it only stands for a window's padding.
std::optional<Range> picked_range(const Graph& graph, const Node& node) {
  std::optional<Range> joined;
  std::set<Expr> seen;
  const auto join = [&](const Range& range) {
    joined = joined ? Range{std::min(joined->min, range.min), std::max(joined->max, range.max)} : range;
  };
  const std::function<bool(const Expr&)> picks = [&](const Expr& expr) {
    if (!seen.insert(expr).second) return true;
    if (!is_float(expr->type)) return false;
    switch (expr->op) {
      case Op::literal:
        if (std::isfinite(expr->number)) join({expr->number, expr->number});
        return true;
      case Op::read: {
        const std::optional<Range>& range = graph.values[node.inputs[expr->operand]].range;
        if (range) join(*range);
        return range.has_value();
      }
      case Op::select:
        return picks(expr->arguments[1]) && picks(expr->arguments[2]);
      case Op::cast:
      case Op::convert:
      case Op::minimum:
      case Op::maximum:
      case Op::reduce_min:
      case Op::reduce_max:
        return std::ranges::all_of(expr->arguments, picks);
      default:
        return false;
    }
  };
  return picks(node.as<Formula>()->body) ? joined : std::nullopt;
}

std::optional<Range> result_range(const Graph& graph, const Node& node) {
  if (node.as<Formula>() != nullptr) return picked_range(graph, node);
  if (node.as<Call>() == nullptr) return std::nullopt;
  Graph definition = *node.as<Call>()->definition;
  for (std::size_t i = 0; i < node.inputs.size(); ++i)
    definition.values[definition.inputs[i].value].range = graph.values[node.inputs[i]].range;
  definition = propagate_ranges(definition);
  return definition.values[definition.outputs[0].value].range;
}

}  // namespace

Graph propagate_ranges(const Graph& graph) {
  Graph result = graph;
  const auto has_range = [&](ValueId id) { return result.values[id].range.has_value(); };
  for (const Node& node : graph.nodes) {
    if (!has_range(node.outputs[0]) && std::ranges::any_of(node.inputs, has_range))
      result.values[node.outputs[0]].range = result_range(result, node);
  }
  return result;
}

}  // namespace netrun::ir
