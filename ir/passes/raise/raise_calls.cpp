#include <algorithm>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/passes/raise/parts.h"

namespace netrun::ir {
namespace {

class Raiser {
 public:
  Raiser(const Graph& graph, const KeepCall& keep)
      : old_(graph),
        uses_(graph),
        expansion_(graph),
        keep_(keep),
        graph_(graph),
        needed_(graph.values.size()) {}

  /// From the end, so that a norm is found with its gain and bias before it is found without.
  Graph run() && {
    for (const Port& port : old_.outputs) needed_[port.value] = true;
    for (std::size_t position = old_.nodes.size(); position-- > 0;) {
      const Node& node = old_.nodes[position];
      if (std::ranges::none_of(node.outputs, [&](ValueId output) { return needed_[output]; })) continue;
      const std::size_t first_added = graph_.nodes.size();
      raise(position);
      needed_.resize(graph_.values.size());
      note_inputs(graph_.nodes[position]);
      for (const Node& added : std::span(graph_.nodes).subspan(first_added)) note_inputs(added);
    }
    if (graph_.nodes.size() == old_.nodes.size()) return old_;
    sort_nodes(graph_);
    return remove_copies(remove_dead_nodes(graph_));
  }

 private:
  void note_inputs(const Node& node) {
    for (const ValueId input : node.inputs) needed_[input] = true;
  }

  void raise(std::size_t position) {
    const Node& node = old_.nodes[position];
    if (node.outputs.size() != 1 || !is_float(old_.values[node.outputs[0]].type)) return;
    if (node.as<Formula>() != nullptr) {
      if (const auto norm = find_layer_norm(old_, expansion_, open_formula(node))) add_norm(position, *norm);
    } else if (std::optional<AttentionParts> spelled = find_attention(old_, expansion_, node)) {
      simplify_mask(old_, expansion_, *spelled);
      add_attention(position, *spelled);
    } else if (const auto call = as_attention(old_, node); call && call->mask) {
      AttentionParts parts = parts_of(*call);
      if (simplify_mask(old_, expansion_, parts)) add_attention(position, parts);
    }
  }

  AttentionParts parts_of(const Attention& call) const {
    const auto copy = [&](ValueId value) { return conversion_of(old_, value, old_.values[value].type); };
    Formula mask = copy(*call.mask);
    while (mask.indices.size() < 4) mask.indices.insert(mask.indices.begin(), Symbol::index("one", 1));
    return {copy(call.queries), copy(call.keys), copy(call.values), mask, call.causal, call.scale};
  }

  void add_norm(std::size_t position, const NormParts& norm) {
    const Node& origin = old_.nodes[position];
    const Additions before = additions();
    std::vector<ValueId> inputs;
    for (const std::optional<Formula>& part : {std::optional(norm.input), norm.gain, norm.bias}) {
      if (part) inputs.push_back(add_formula(graph_, *part, origin));
    }
    replace(position, layer_norm_call(graph_, inputs, norm), inputs, before);
  }

  void add_attention(std::size_t position, const AttentionParts& parts) {
    const Node& origin = old_.nodes[position];
    const Additions before = additions();
    std::vector<ValueId> inputs;
    for (const Formula& part : {parts.queries, parts.keys, parts.values})
      inputs.push_back(add_formula(graph_, part, origin));
    if (parts.mask) inputs.push_back(shared_mask(*parts.mask, origin));
    replace(position, attention_call(graph_, inputs, parts.causal, parts.scale), inputs, before);
  }

  /// Every layer has the same mask, as a rule.
  ValueId shared_mask(const Formula& mask, const Node& origin) {
    for (const auto& [known, value] : masks_) {
      if (shape_of(known.indices) == shape_of(mask.indices) &&
          same(element_at(known, Shape(mask.indices.begin(), mask.indices.end())), mask.body))
        return value;
    }
    return masks_.emplace_back(mask, add_formula(graph_, mask, origin)).second;
  }

  struct Additions {
    std::size_t nodes = 0;
    std::size_t masks = 0;
  };
  Additions additions() const { return {graph_.nodes.size(), masks_.size()}; }

  /// Makes the node at `position` a reshape of the call's result, or takes back what was added for it.
  void replace(std::size_t position, Call call, const std::vector<ValueId>& inputs, const Additions& before) {
    const Node& origin = old_.nodes[position];
    const Value result = call.definition->values[call.definition->outputs[0].value];
    Node node{.operation = std::move(call), .inputs = inputs, .allows_tf32 = origin.allows_tf32};
    merge_origin(node, origin);
    const ValueId raised = graph_.add_node(std::move(node), result);
    if (!keep_(graph_, graph_.nodes.back())) {
      graph_.nodes.resize(before.nodes);
      masks_.resize(before.masks);
      return;
    }
    const Value& output = old_.values[origin.outputs[0]];
    const std::vector<Symbol> at = make_indices(output.shape);
    Shape subscripts(at.begin(), at.end());
    if (result.shape != output.shape) {
      // Attention has regrouped the axes before its last two.
      const Extent item =
          ravel(std::span(subscripts).first(at.size() - 2), {output.shape.begin(), output.shape.end() - 2});
      subscripts.erase(subscripts.begin(), subscripts.end() - 2);
      const Shape heads = unravel(item, {result.shape[0], result.shape[1]});
      subscripts.insert(subscripts.begin(), heads.begin(), heads.end());
    }
    const Expr element = read(raised, result.type, subscripts);
    const bool rounds = needs_cast(origin, result.type);
    close_formula(graph_.nodes[position],
                  {at, rounds ? cast(element, output.type) : convert(element, output.type)});
  }

  /// Storing a result of the same type rounds it as a last cast does, but a formula may be fused before that.
  bool needs_cast(const Node& origin, Type result) const {
    const Formula* formula = origin.as<Formula>();
    if (formula == nullptr || formula->body->op != Op::cast) return false;
    const auto is_formula = [&](int reader) { return old_.nodes[reader].as<Formula>() != nullptr; };
    return formula->body->type != result ||
           std::ranges::any_of(uses_.consumers(origin.outputs[0]), is_formula);
  }

  const Graph& old_;
  Uses uses_;
  Expansion expansion_;
  const KeepCall& keep_;
  Graph graph_;
  std::vector<bool> needed_;
  std::vector<std::pair<Formula, ValueId>> masks_;
};

}  // namespace

Graph raise_calls(const Graph& graph, const KeepCall& keep_call) { return Raiser(graph, keep_call).run(); }

}  // namespace netrun::ir
