#include "ir/control.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/limits.h"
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

}  // namespace

std::string endless_loop_message() {
  return fmt::format("gave up after {} rounds; does this loop ever end?", limits::rounds);
}

bool is_branch_or_loop(const Node& node) {
  return node.as<Branch>() != nullptr || node.as<Loop>() != nullptr;
}

bool is_control(const Node& node) { return is_branch_or_loop(node) || node.as<Stage>() != nullptr; }

bool holds_node(const Graph& graph, const std::function<bool(const Node&)>& test) {
  const auto holds_it = [&](const auto& inner) { return holds_node(*inner, test); };
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return test(node) || std::ranges::any_of(graphs_in(node), holds_it);
  });
}

bool has_control_flow(const Graph& graph) {
  return holds_node(graph,
                    [](const Node& node) { return is_control(node) || node.as<Measure>() != nullptr; });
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

}  // namespace netrun::ir
