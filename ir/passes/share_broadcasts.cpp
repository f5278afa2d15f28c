#include <algorithm>
#include <utility>

#include "ir/analysis.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/plugin/call.h"

namespace netrun::ir {
namespace {

/// For each value whose items along the first axis are all alike, a value that holds one of them.
using Items = std::map<ValueId, ValueId>;

ValueId add_item_of(Graph& graph, ValueId whole) {
  Value item = graph.values[whole];
  item.shape[0] = 1;
  return graph.add_value(std::move(item));
}

/// A view that repeats `item` to make `whole`.
Node repetition(const Graph& graph, ValueId item, ValueId whole, std::vector<Location> locations) {
  const Value& value = graph.values[whole];
  const std::vector<Symbol> indices = make_indices(value.shape);
  std::vector<Extent> subscripts(indices.begin(), indices.end());
  subscripts[0] = 0;
  return {.operation = Formula{indices, read(0, value.type, subscripts)},
          .inputs = {item},
          .outputs = {whole},
          .locations = std::move(locations)};
}

void share(Graph& graph, Items& items);

// These two return whether the node now computes only one item.

bool share_formula(Node& node, const Items& items) {
  Formula formula = open_formula(node);
  bool reads_shared = false;
  formula.body = rewrite_reads(formula.body, [&](const Expr& element) {
    const auto item = items.find(element->operand);
    if (item == items.end() || element->arguments[0]->op != Op::integer) return element;
    reads_shared = true;
    ExprNode first = *element;
    first.operand = item->second;
    first.arguments[0] = integer(0);
    return rebuild(first, first.arguments);
  });
  if (!reads_shared) return false;
  const bool alike = !formula.indices.empty() && formula.indices[0].extent().bounds().max > 1 &&
                     !free_symbols(formula.body).contains(formula.indices[0]);
  if (alike) formula.indices[0] = Symbol::index("item", 1);
  close_formula(node, formula);
  return alike;
}

/// The first operand of a call has the batch. Its definition shows whether one item of that is enough.
bool share_call(Node& node, const Items& items) {
  if (node.inputs.empty() || node.outputs.size() != 1 || !items.contains(node.inputs[0])) return false;
  // Its code was written for the shapes that the script gives it.
  if (is_plugin(node)) return false;
  auto& call = std::get<Call>(node.operation);
  // One that works along the batch, as a softmax may, has results that are alike but follow its size.
  if (const auto axis = call.attributes.find("axis");
      axis != call.attributes.end() && axis->second == Attribute(Extent(0)))
    return false;
  Graph definition = *call.definition;
  const ValueId whole = definition.inputs[0].value;
  const ValueId item = add_item_of(definition, whole);
  definition.inputs[0].value = item;
  definition.nodes.insert(definition.nodes.begin(), repetition(definition, item, whole, {}));
  Items inner{{item, item}};
  share(definition, inner);
  const auto result = inner.find(definition.outputs[0].value);
  if (result == inner.end()) return false;
  definition.outputs[0].value = result->second;
  call.definition = std::make_shared<const Graph>(remove_copies(definition));
  node.inputs[0] = items.at(node.inputs[0]);
  return true;
}

void share(Graph& graph, Items& items) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool shared = (node.as<Formula>() != nullptr && share_formula(node, items)) ||
                        (node.as<Call>() != nullptr && share_call(node, items));
    graph.nodes.push_back(node);
    if (!shared) continue;
    const ValueId whole = node.outputs[0];
    const ValueId item = items[whole] = graph.nodes.back().outputs[0] = add_item_of(graph, whole);
    graph.nodes.push_back(repetition(graph, item, whole, node.locations));
  }
}

}  // namespace

Graph share_broadcasts(const Graph& graph) {
  Items items;
  for (const Port& port : graph.inputs) {
    if (port.is_broadcast) items.emplace(port.value, port.value);
  }
  if (items.empty()) return graph;
  Graph result = graph;
  share(result, items);
  return remove_copies(result);
}

}  // namespace netrun::ir
