#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

/// That of an infinity, which only stands for a window's padding, and so does not count.
constexpr Range no_elements{HUGE_VAL, -HUGE_VAL};

bool is_empty(const Range& range) { return range.min > range.max; }

/// Of the result of `op`, which picks one of two elements.
Range combined(Op op, const Range& a, const Range& b) {
  if (is_empty(a) || is_empty(b)) return is_empty(a) ? b : a;
  return {op == Op::maximum ? std::max(a.min, b.min) : std::min(a.min, b.min),
          op == Op::minimum ? std::min(a.max, b.max) : std::max(a.max, b.max)};
}

/// The range of a formula that picks its elements from tensors with ranges; nothing if it computes new
/// values.
std::optional<Range> picked_range(const Graph& graph, const Node& node) {
  std::map<Expr, Range> ranges;
  const auto range_of = [&](const Expr& expr) -> std::optional<Range> {
    const auto known = [&](const Expr& part) { return ranges.contains(part); };
    // A select's first argument is its condition.
    const auto picked = std::span(expr->arguments).subspan(expr->op == Op::select ? 1 : 0);
    switch (expr->op) {
      case Op::literal:
        return std::isfinite(expr->number) ? Range{expr->number, expr->number} : no_elements;
      case Op::read:
        return graph.values[node.inputs[expr->operand]].range;
      case Op::select:
      case Op::minimum:
      case Op::maximum:
      case Op::cast:
      case Op::convert:
      case Op::reduce_min:
      case Op::reduce_max:
        if (!std::ranges::all_of(picked, known)) return std::nullopt;
        return combined(expr->op, ranges.at(picked.front()), ranges.at(picked.back()));
      default:
        return std::nullopt;
    }
  };
  const Expr& body = node.as<Formula>()->body;
  visit(body, [&](const Expr& expr) {
    if (const auto range = is_float(expr->type) ? range_of(expr) : std::nullopt) ranges.emplace(expr, *range);
  });
  return ranges.contains(body) && !is_empty(ranges.at(body)) ? std::optional(ranges.at(body)) : std::nullopt;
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
