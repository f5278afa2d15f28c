#include <netrun/error.h>

#include <algorithm>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/evaluator.h"
#include "ir/limits.h"
#include "ir/passes/constants.h"
#include "ir/passes/control_flow.h"
#include "ir/passes/editing.h"

namespace netrun::ir {
namespace {

/// No layer can have this name.
constexpr std::string_view settled_layer = "(settled)";

/// Has `inline_settled` put `graph` in the node's place.
void replace_by(Node& node, Graph graph) {
  if (!graph.checks.empty()) throw NotConstant("a branch that is always taken has a condition on the sizes");
  node.operation = Call{.layer = std::string(settled_layer),
                        .definition = std::make_shared<const Graph>(std::move(graph))};
}

Graph inline_settled(const Graph& graph) {
  return inline_calls(graph,
                      [](const Graph&, const Node& call) { return call.as<Call>()->layer != settled_layer; });
}

/// Nothing unless all are constants.
std::optional<std::vector<Tensor>> constants_of(const Graph& graph, std::span<const ValueId> values) {
  const std::vector<bool> constant = constant_values(graph);
  std::vector<WantedConstant> wanted;
  for (const ValueId id : values) {
    if (!constant[id]) return std::nullopt;
    wanted.push_back({id, graph.values[id].type});
  }
  return evaluate_constants(graph, wanted);
}

/// The part of a loop's body that its condition depends on. Its outputs pair up with its first inputs.
struct Countdown {
  Graph body;
  /// What the loop node gives each input but the last, the round.
  std::vector<ValueId> sources;
};

Countdown countdown_of(const Node& node, const Loop& loop) {
  const Graph& body = *loop.body;
  const Uses uses(body);
  std::vector<bool> needed(body.values.size());
  const std::function<void(ValueId)> need = [&](ValueId id) {
    if (needed[id]) return;
    needed[id] = true;
    const auto port = std::ranges::find(body.inputs, id, &Port::value) - body.inputs.begin();
    if (port < loop.carried) need(body.outputs[port].value);
    if (uses.producer(id) >= 0) std::ranges::for_each(body.nodes[uses.producer(id)].inputs, need);
  };
  need(body.inputs.front().value);

  Countdown countdown{.body = {.values = body.values}};
  std::ranges::copy_if(body.nodes, std::back_inserter(countdown.body.nodes), [&](const Node& each) {
    return std::ranges::any_of(each.outputs, [&](ValueId id) { return needed[id]; });
  });
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (!needed[body.inputs[i].value]) continue;
    countdown.sources.push_back(node.inputs[i]);
    countdown.body.inputs.push_back(body.inputs[i]);
    if (i < loop.carried) countdown.body.outputs.push_back(body.outputs[i]);
  }
  countdown.body.inputs.push_back(body.inputs.back());
  return countdown;
}

/// How often a conditional loop runs, if no data and no dimension has a say in that.
std::optional<std::int64_t> count_rounds(const Graph& graph, const Node& node, const Loop& loop) {
  const Countdown countdown = countdown_of(node, loop);
  const auto is_ranged = [&](const Node& part) { return uses_dimensions(countdown.body, part); };
  if (loop.count.value_or(0).uses_dimensions() || std::ranges::any_of(countdown.body.nodes, is_ranged))
    return std::nullopt;
  std::optional<std::vector<Tensor>> state = constants_of(graph, countdown.sources);
  if (!state) return std::nullopt;
  state->emplace_back();
  std::int64_t round = 0;
  for (; state->front().elements<bool>()[0] && loop.count != round; ++round) {
    if (round == limits::rounds) throw Error(diagnose(node.locations.front(), endless_loop_message()));
    state->back() = Tensor(Type::i64, {});
    state->back().elements<std::int64_t>()[0] = round;
    std::ranges::copy(evaluate(countdown.body, *state), state->begin());
  }
  return round;
}

/// What a loop of no rounds gives.
Graph without_rounds(const Graph& graph, const Node& node, const Loop& loop) {
  Graph result;
  for (const ValueId id : node.inputs) result.inputs.push_back({.value = result.add_value(graph.values[id])});
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    const Value& value = graph.values[node.outputs[i]];
    result.outputs.push_back({.value = i < loop.carried ? result.inputs[i].value
                                                        : add_formula(result, {make_indices(value.shape),
                                                                               literal(0, value.type)})});
  }
  return result;
}

void settle_loop(const Graph& graph, Node& node, Loop& loop) {
  if (!loop.is_conditional || std::ssize(node.outputs) > loop.carried) return;
  const std::optional<std::int64_t> rounds = count_rounds(graph, node, loop);
  if (!rounds) return;
  loop.count = *rounds;
  loop.is_conditional = false;
  if (rounds == 0) replace_by(node, without_rounds(graph, node, loop));
}

void settle_branch(const Graph& graph, Node& node) {
  const Branch branch = *node.as<Branch>();
  if (branch.condition->op != Op::read) return;
  if (const auto condition = constants_of(graph, std::span(node.inputs).first(1)))
    replace_by(node, condition->front().elements<bool>()[0] ? *branch.then : *branch.otherwise);
}

void settle_stage(Graph& graph, Node& node) {
  const Stage stage = *node.as<Stage>();
  if (std::ranges::any_of(stage.extents, &Extent::uses_dimensions)) return;
  const auto tensors = constants_of(graph, std::span(node.inputs).first(count_inputs(stage)));
  if (!tensors) return;
  std::vector<std::int64_t> counts;
  for (const Tensor& tensor : *tensors) counts.push_back(tensor.elements<std::int64_t>()[0]);
  Graph body = settle_control_flow(specialize(*stage.body, stage_dims(stage, counts)));
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    Value& value = graph.values[node.outputs[i]];
    value.shape = body.values[body.outputs[i].value].shape;
    value.measured = body.values[body.outputs[i].value].measured;
  }
  node.inputs.erase(node.inputs.begin(), node.inputs.begin() + std::ssize(counts));
  replace_by(node, std::move(body));
}

}  // namespace

Graph settle_control_flow(const Graph& graph, bool keeps_stages) {
  if (!has_control_flow(graph)) return graph;
  Graph result = graph;
  for (Node& node : result.nodes) {
    if (auto* call = std::get_if<Call>(&node.operation))
      call->definition = std::make_shared<const Graph>(settle_control_flow(*call->definition));
    const auto* branch = node.as<Branch>();
    if (branch != nullptr && branch->condition->op == Op::literal)
      replace_by(node, branch->condition->number != 0 ? *branch->then : *branch->otherwise);
    if (auto* loop = std::get_if<Loop>(&node.operation); loop != nullptr && loop->count == 0)
      replace_by(node, without_rounds(result, node, *loop));
  }
  // What those give may be the constants that settle the rest.
  result = inline_settled(result);
  for (Node& node : result.nodes) {
    if (node.as<Branch>() != nullptr) settle_branch(result, node);
    if (auto* loop = std::get_if<Loop>(&node.operation)) settle_loop(result, node, *loop);
    if (node.as<Stage>() != nullptr && !keeps_stages) settle_stage(result, node);
  }
  return inline_settled(result);
}

}  // namespace netrun::ir
