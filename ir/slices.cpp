#include "ir/slices.h"

#include "ir/calls.h"

namespace netrun::ir {
namespace {

/// How far ahead of the formula's own channel a read is, if it is otherwise in place.
std::optional<std::int64_t> channel_shift(const Graph& graph, const Node& node, const Expr& read) {
  const std::vector<Symbol>& indices = node.as<Formula>()->indices;
  const auto subscripts = read->op == Op::read ? static_subscripts(read) : std::nullopt;
  if (!subscripts || subscripts->size() != indices.size()) return std::nullopt;
  const Shape& shape = graph.values[node.inputs[read->operand]].shape;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const bool in_place =
        (*subscripts)[axis] == indices[axis] || (shape[axis] == 1 && (*subscripts)[axis] == 0);
    if (axis != 1 && (!in_place || shape[axis] != indices[axis].extent())) return std::nullopt;
  }
  return ((*subscripts)[1] - indices[1]).constant();
}

/// The channel before which `expr` chooses its first side.
std::optional<std::int64_t> boundary_of(const Expr& expr, const Symbol& channel) {
  if (expr->op != Op::select || expr->arguments[0]->op != Op::less) return std::nullopt;
  const std::vector<Expr>& sides = expr->arguments[0]->arguments;
  if (sides[0]->op != Op::integer || sides[1]->op != Op::integer) return std::nullopt;
  return (sides[1]->extent - sides[0]->extent + channel).constant();
}

/// Appends the runs that `expr` gives for the channels from `begin` to `end`.
bool add_runs(const Graph& graph, const Node& node, const Expr& expr, std::int64_t begin, std::int64_t end,
              std::vector<ChannelRun>& runs) {
  if (end <= begin) return false;
  if (const auto boundary = boundary_of(expr, node.as<Formula>()->indices[1])) {
    return add_runs(graph, node, expr->arguments[1], begin, *boundary, runs) &&
           add_runs(graph, node, expr->arguments[2], *boundary, end, runs);
  }
  const auto shift = channel_shift(graph, node, expr);
  if (shift) runs.push_back({node.inputs[expr->operand], begin + *shift, end - begin});
  return shift.has_value();
}

}  // namespace

Layout slice_of(Layout whole, std::int64_t channels) {
  if (is_slice(whole)) return whole;
  whole.row_axis = whole.vector_axis;
  whole.row_multiple = static_cast<int>((channels + whole.lanes - 1) / whole.lanes * whole.lanes);
  return whole;
}

Layout compact(Layout layout) {
  if (!is_slice(layout)) return layout;
  layout.row_axis = -1;
  layout.row_multiple = 1;
  return layout;
}

std::vector<ChannelRun> channel_runs(const Graph& graph, const Node& node) {
  const auto* formula = node.as<Formula>();
  if (formula == nullptr || formula->indices.size() < 3) return {};
  const std::optional<std::int64_t> channels = formula->indices[1].extent().constant();
  std::vector<ChannelRun> runs;
  return channels && add_runs(graph, node, formula->body, 0, *channels, runs) ? runs
                                                                              : std::vector<ChannelRun>{};
}

bool is_concatenation(const Node& node) { return is_call_of(node, "concat"); }

}  // namespace netrun::ir
