#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/passes/control_flow.h"

namespace netrun::ir {
namespace {

using Symbols = std::set<Symbol>;

bool uses(const Expr& expr, const Symbols& symbols) {
  return std::ranges::any_of(free_symbols(expr),
                             [&](const Symbol& symbol) { return symbols.contains(symbol); });
}

bool uses(const Graph& graph, const Symbols& symbols);

bool uses(const Graph& graph, const Node& node, const Symbols& symbols) {
  Shape extents;
  const auto add = [&](const Shape& more) { extents.insert(extents.end(), more.begin(), more.end()); };
  for (const ValueId id : node.outputs) add(graph.values[id].shape);
  if (const auto* loop = node.as<Loop>()) add({loop->count.value_or(0)});
  if (const auto* call = node.as<Call>()) add(extents_in(call->attributes));
  const auto* formula = node.as<Formula>();
  const auto* branch = node.as<Branch>();
  return uses_any(extents, symbols) || (formula != nullptr && uses(formula->body, symbols)) ||
         (branch != nullptr && uses(branch->condition, symbols)) ||
         std::ranges::any_of(graphs_in(node), [&](const auto& inner) { return uses(*inner, symbols); });
}

bool uses(const Graph& graph, const Symbols& symbols) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) { return uses(graph, node, symbols); }) ||
         std::ranges::any_of(graph.checks,
                             [&](const Check& check) { return uses(check.condition, symbols); });
}

/// Stages one graph, which may use the dimensions in `scope`.
class Stager {
 public:
  Stager(const Graph& graph, const std::vector<Dimension>& scope)
      : graph_(remove_dead_nodes(graph)), scope_(scope), waits_(graph_.values.size()) {}

  Graph run() && {
    std::erase_if(graph_.nodes, [&, whole = graph_](const Node& node) {
      return node.as<Measure>() != nullptr && !uses(whole, {node.as<Measure>()->symbol});
    });
    for (const Node& node : graph_.nodes) classify(node);
    if (!counts_.empty()) move_into_stage();
    for (Node& node : graph_.nodes) {
      if (node.as<Stage>() != nullptr) continue;
      for (auto* inner : graph_slots(node)) {
        if (!measured_symbols(**inner).empty())
          *inner = std::make_shared<const Graph>(Stager(**inner, scope_).run());
      }
    }
    return remove_dead_nodes(graph_);
  }

 private:
  void classify(const Node& node) {
    const bool waits = std::ranges::any_of(node.inputs, [&](ValueId id) { return waits_[id]; }) ||
                       (!symbols_.empty() && uses(graph_, node, symbols_));
    for (const ValueId id : node.outputs) waits_[id] = waits;
    chosen_.push_back(waits);
    const auto* measure = node.as<Measure>();
    if (measure == nullptr) return;
    symbols_.insert(measure->symbol);
    if (waits) return;
    counts_.push_back(node.inputs[0]);
    dimensions_.push_back({.symbol = measure->symbol, .location = place_of(node)});
  }

  void move_into_stage() {
    std::vector<ValueId> results;
    Node node{.inputs = counts_, .locations = {dimensions_.front().location}};
    for (Port& port : graph_.outputs) {
      if (!waits_[port.value]) continue;
      results.push_back(port.value);
      port.value = node.outputs.emplace_back(graph_.add_value(graph_.values[port.value]));
      make_room(graph_.values[port.value]);
      if (port.contents && uses_any(*port.contents, symbols_)) port.contents.reset();
    }
    // Every node has an output, even one that only checks.
    if (results.empty()) {
      results = {counts_.front()};
      node.outputs = {graph_.add_value({.type = Type::i64})};
    }
    std::vector<ValueId> captured;
    Graph body = cut_body(graph_, chosen_, captured, results);
    node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
    node.operation = close_stage(std::move(body));

    std::size_t position = 0;
    std::erase_if(graph_.nodes,
                  [&](const Node& each) { return chosen_[position++] || each.as<Measure>() != nullptr; });
    graph_.nodes.push_back(std::move(node));
  }

  void make_room(Value& result) const {
    if (!uses_any(result.shape, symbols_)) return;
    result.measured = result.shape;
    for (Extent& extent : result.shape) extent = upper_bound(extent, symbols_);
  }

  /// Gives the body its checks and dimensions. Those that it does not use are left out, so that one plan
  /// serves all their values.
  Stage close_stage(Graph body) {
    const auto waits = [&](const Check& check) { return uses(check.condition, symbols_); };
    std::ranges::copy_if(graph_.checks, std::back_inserter(body.checks), waits);
    std::erase_if(graph_.checks, waits);
    body.dimensions = dimensions_;
    Stage stage;
    for (const Dimension& dimension : scope_) {
      const auto has_it = [&](const Value& value) { return uses_any(value.shape, {dimension.symbol}); };
      if (std::ranges::none_of(body.values, has_it) && !uses(body, {dimension.symbol})) continue;
      body.dimensions.push_back({.symbol = dimension.symbol, .location = dimension.location});
      stage.extents.emplace_back(dimension.symbol);
    }
    stage.body = std::make_shared<const Graph>(std::move(body));
    return stage;
  }

  Graph graph_;
  const std::vector<Dimension>& scope_;
  /// By value, and by node.
  std::vector<bool> waits_;
  std::vector<bool> chosen_;
  /// All that have been measured so far.
  Symbols symbols_;
  /// The measures that wait for no other.
  std::vector<ValueId> counts_;
  std::vector<Dimension> dimensions_;
};

}  // namespace

Graph stage_measures(const Graph& graph) {
  return measured_symbols(graph).empty() ? graph : Stager(graph, graph.dimensions).run();
}

bool is_stage_body(const Graph& graph) {
  return !graph.dimensions.empty() && graph.dimensions.front().symbol.name().starts_with('#');
}

Dims stage_dims(const Stage& stage, std::span<const std::int64_t> counts) {
  Dims dims;
  for (std::size_t i = 0; const Dimension& dimension : stage.body->dimensions) {
    const std::int64_t value = i < counts.size() ? counts[i] : stage.extents[i - counts.size()].value();
    const auto [min, max] = dimension.symbol.range();
    if (value < min || value > max) {
      throw Error(
          diagnose(dimension.location,
                   fmt::format("this extent is {} in the run, outside its range {}..{}", value, min, max)));
    }
    dims.emplace(dimension.symbol.name(), value);
    ++i;
  }
  return dims;
}

}  // namespace netrun::ir
