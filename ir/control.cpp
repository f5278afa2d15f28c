#include "ir/control.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/analysis.h"
#include "ir/passes/passes.h"
#include "ir/primitives.h"

namespace netrun::ir {
namespace {

/// Works on a `Node` and on a `const Node`.
template <class AnyNode>
auto slots_of(AnyNode& node) {
  std::vector<decltype(&std::get_if<Loop>(&node.operation)->body)> slots;
  if (auto* call = std::get_if<Call>(&node.operation)) slots = {&call->definition};
  if (auto* branch = std::get_if<Branch>(&node.operation)) slots = {&branch->then, &branch->otherwise};
  if (auto* loop = std::get_if<Loop>(&node.operation)) slots = {&loop->body};
  if (auto* stage = std::get_if<Stage>(&node.operation)) slots = {&stage->body};
  return slots;
}

/// The values that a graph's outputs and effects need, and that none of its nodes defines.
std::vector<ValueId> missing_values(const Graph& graph) {
  std::set<ValueId> missing;
  for (const Port& port : graph.outputs) missing.insert(port.value);
  for (std::size_t position = graph.nodes.size(); position-- > 0;) {
    const Node& node = graph.nodes[position];
    std::size_t defined = 0;
    for (const ValueId id : node.outputs) defined += missing.erase(id);
    if (defined > 0 || has_effect(node)) missing.insert(node.inputs.begin(), node.inputs.end());
  }
  return {missing.begin(), missing.end()};
}

}  // namespace

std::string endless_loop_message() {
  return fmt::format("gave up after {} rounds; does this loop ever end?", max_rounds);
}

bool is_control(const Node& node) {
  return node.as<Branch>() != nullptr || node.as<Loop>() != nullptr || node.as<Stage>() != nullptr;
}

bool has_control_flow(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    const auto* call = node.as<Call>();
    return call != nullptr ? has_control_flow(*call->definition)
                           : is_control(node) || node.as<Measure>() != nullptr;
  });
}

bool is_fusable(const Node& node) { return node.as<Formula>() != nullptr || node.as<Call>() != nullptr; }

std::string operation_name(const Node& node) {
  if (const auto* call = node.as<Call>()) return call->layer;
  if (const auto* primitive = node.as<Primitive>()) return std::string(to_string(primitive->kind));
  if (node.as<Branch>() != nullptr) return "branch";
  if (node.as<Loop>() != nullptr) return "loop";
  if (node.as<Measure>() != nullptr) return "measure";
  return node.as<Stage>() != nullptr ? "stage" : "";
}

std::vector<std::shared_ptr<const Graph>> graphs_in(const Node& node) {
  std::vector<std::shared_ptr<const Graph>> graphs;
  for (const auto* slot : slots_of(node)) {
    if (*slot) graphs.push_back(*slot);
  }
  return graphs;
}

std::vector<std::shared_ptr<const Graph>*> graph_slots(Node& node) { return slots_of(node); }

bool has_effect(const Node& node) {
  if (const auto* primitive = node.as<Primitive>()) return primitive->kind == Primitive::Kind::assertion;
  if (node.as<Measure>() != nullptr || node.as<Stage>() != nullptr) return true;
  return std::ranges::any_of(graphs_in(node), [](const auto& graph) {
    return !graph->checks.empty() || std::ranges::any_of(graph->nodes, has_effect);
  });
}

std::set<Symbol> measured_symbols(const Graph& graph) {
  std::set<Symbol> symbols;
  for (const Node& node : graph.nodes) {
    if (const auto* measure = node.as<Measure>()) symbols.insert(measure->symbol);
    for (const auto& inner : graphs_in(node)) symbols.merge(measured_symbols(*inner));
  }
  return symbols;
}

bool uses_any(const Shape& shape, const std::set<Symbol>& symbols) {
  return std::ranges::any_of(shape, [&](const Extent& extent) {
    return std::ranges::any_of(symbols, [&](const Symbol& symbol) { return extent.uses(symbol); });
  });
}

Graph cut_body(const Graph& graph, const std::vector<bool>& chosen, std::vector<ValueId>& inputs,
               const std::vector<ValueId>& outputs) {
  const std::vector<bool> constant = constant_values(graph);
  Graph body{.values = graph.values};
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    const Node& node = graph.nodes[position];
    const bool is_given = std::ranges::count(inputs, node.outputs.front()) > 0;
    if (chosen[position] || (constant[node.outputs.front()] && !is_given)) body.nodes.push_back(node);
  }
  for (const ValueId id : outputs) body.outputs.push_back({.value = id});
  for (const ValueId id : missing_values(body)) {
    if (std::ranges::count(inputs, id) == 0) inputs.push_back(id);
  }
  for (const ValueId id : inputs)
    body.inputs.push_back({.name = fmt::format("input{}", body.inputs.size()), .value = id});
  return remove_dead_nodes(body);
}

}  // namespace netrun::ir
