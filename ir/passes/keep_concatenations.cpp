#include <algorithm>
#include <ranges>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/quantization.h"
#include "ir/slices.h"

namespace netrun::ir {
namespace {

using Runs = std::vector<ChannelRun>;

/// Nested concatenations could otherwise double their runs at each level.
constexpr std::size_t most_runs = 256;

/// Whether the node makes an image of `input`, with the channels still on axis 1.
bool keeps_channels(const Graph& graph, const Node& node, ValueId input) {
  const auto* formula = node.as<Formula>();
  if (formula == nullptr) return as_max_pool(graph, node).has_value();
  const std::size_t rank = formula->indices.size();
  return rank > 2 && any_node(formula->body, [&](const ExprNode& read) {
           return read.op == Op::read && node.inputs[read.operand] == input &&
                  read.arguments.size() == rank && read.arguments[1]->extent.uses(formula->indices[1]);
         });
}

/// For each value, whether there is a convolution before it and after it, with only images on the way.
struct Neighbours {
  std::vector<bool> follows;
  std::vector<bool> feeds;

  explicit Neighbours(const Graph& graph) : follows(graph.values.size()), feeds(graph.values.size()) {
    const auto passes_on = std::bind_front(keeps_channels, std::cref(graph));
    for (const Node& node : graph.nodes) {
      const auto brings = [&](ValueId input) { return follows[input] && passes_on(node, input); };
      if (as_conv(graph, node) || std::ranges::any_of(node.inputs, brings)) follows[node.outputs[0]] = true;
    }
    for (const Node& node : std::views::reverse(graph.nodes)) {
      if (as_conv(graph, node)) feeds[node.inputs[0]] = true;
      for (const ValueId input : node.inputs) {
        if (passes_on(node, input) && feeds[node.outputs[0]]) feeds[input] = true;
      }
    }
  }
};

void append(Runs& runs, const ChannelRun& run) {
  if (!runs.empty() && runs.back().source == run.source &&
      runs.back().first + runs.back().count == run.first) {
    runs.back().count += run.count;
  } else {
    runs.push_back(run);
  }
}

/// The same channels as runs of computed tensors. `known` has those of each earlier view.
Runs traced(const Runs& runs, const std::vector<Runs>& known) {
  Runs result;
  for (const ChannelRun& run : runs) {
    if (known[run.source].empty()) append(result, run);
    for (std::int64_t start = 0; const ChannelRun& part : known[run.source]) {
      const std::int64_t begin = std::max(start, run.first);
      const std::int64_t end = std::min(start + part.count, run.first + run.count);
      if (begin < end) append(result, {part.source, part.first + begin - start, end - begin});
      start += part.count;
    }
  }
  return result.size() <= most_runs ? result : Runs{};
}

Expr read_shifted(int operand, Type type, const std::vector<Symbol>& indices, std::int64_t shift) {
  Shape subscripts(indices.begin(), indices.end());
  subscripts[1] = subscripts[1] + shift;
  return read(operand, type, subscripts);
}

ValueId value_of(Graph& graph, const ChannelRun& run, const Node& origin) {
  Value part = graph.values[run.source];
  if (part.shape[1] == run.count) return run.source;
  part.shape[1] = run.count;
  const std::vector<Symbol> indices = make_indices(part.shape);
  return add_formula(graph, {indices, read_shifted(run.source, part.type, indices, run.first)}, origin);
}

/// Of the operands from `first` on, which start at channel `start`.
Expr joined(std::span<const ChannelRun> runs, int first, std::int64_t start, Type type,
            const std::vector<Symbol>& indices) {
  if (runs.size() == 1) return read_shifted(first, type, indices, -start);
  const int half = static_cast<int>(runs.size() / 2);
  std::int64_t middle = start;
  for (const ChannelRun& run : runs.first(half)) middle += run.count;
  return select(binary(Op::less, integer(indices[1]), integer(middle)),
                joined(runs.first(half), first, start, type, indices),
                joined(runs.subspan(half), first + half, middle, type, indices));
}

ValueId add_concatenation(Graph& graph, const Runs& runs, const Node& origin) {
  std::vector<ValueId> parts;
  for (const ChannelRun& run : runs) parts.push_back(value_of(graph, run, origin));
  const Value& result = graph.values[origin.outputs[0]];
  const std::vector<Symbol> indices = make_indices(result.shape);
  return add_call(graph, {.layer = "concat"}, parts, {indices, joined(runs, 0, 0, result.type, indices)},
                  origin);
}

}  // namespace

Graph keep_concatenations(const Graph& graph, const KeepCall& keep_call) {
  // The passes for 8 bits move ranges and roundings through a concatenation, as through any view.
  const auto is_quantized = [&](const Node& node) {
    return is_product(node) && (permit_of(node) || is_eight_bit_product(graph, node));
  };
  if (std::ranges::any_of(graph.nodes, is_quantized)) return graph;

  const auto is_convolution = [&](const Node& node) { return is_call_of(node, "conv"); };
  if (std::ranges::none_of(graph.nodes, is_convolution)) return graph;

  const Neighbours convolution(graph);
  std::vector<Runs> known(graph.values.size());
  std::optional<Graph> result;
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    const Node& node = graph.nodes[position];
    const Runs own = channel_runs(graph, node);
    if (own.empty()) continue;
    const ValueId output = node.outputs[0];
    known[output] = traced(own, known);
    if (own.size() < 2 || known[output].size() < 2 || !convolution.follows[output] ||
        !convolution.feeds[output])
      continue;
    if (!result) result = graph;
    const ValueId call = add_concatenation(*result, known[output], node);
    if (keep_call(*result, result->nodes.back()))
      close_formula(result->nodes[position], conversion_of(*result, call, graph.values[output].type));
  }
  if (!result) return graph;
  sort_nodes(*result);
  return remove_copies(*result);
}

}  // namespace netrun::ir
