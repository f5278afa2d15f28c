#include <algorithm>
#include <map>
#include <unordered_map>

#include "ir/analysis.h"
#include "ir/passes/constants.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

// Sizes in elements.
/// Up to this, a table costs too little memory and bandwidth to be worth narrowing.
constexpr std::int64_t small_table = std::int64_t{1} << 16;
/// The largest result to store when it is computed from much less data, such as a table of sines.
constexpr std::int64_t largest_expansion = std::int64_t{1} << 20;
/// The same for the operand of a call, whose tactics do best with a constant.
constexpr std::int64_t largest_expansion_for_call = std::int64_t{1} << 24;

bool is_small(const Shape& shape) {
  const auto is_long = [](const Extent& extent) { return extent != 1; };
  return volume(shape).value() <= small_table || std::count_if(shape.begin(), shape.end(), is_long) == 1;
}

class Folder {
 public:
  explicit Folder(const Graph& graph) : graph_(graph), uses_(graph), constant_(constant_values(graph)) {
    for (const Node& node : graph_.nodes) measure(node);
  }

  Graph run() {
    for (std::size_t position = graph_.nodes.size(); position-- > 0;) {
      if (stays(graph_.nodes[position])) keep(position);
    }
    store_wanted();
    for (const std::size_t position : kept_formulas_)
      close_formula(graph_.nodes[position], with_stored_reads(open_formula(graph_.nodes[position])));
    sort_nodes(graph_);
    return remove_copies(graph_);
  }

 private:
  /// Notes how much data a constant value is made from, and names it after that data if it has no name.
  void measure(const Node& node) {
    for (const ValueId output : node.outputs) {
      if (!constant_[output]) continue;
      Value& value = graph_.values[output];
      std::int64_t sources = 0;
      for (const ValueId input : node.inputs) sources += information_.at(input);
      const auto* formula = node.as<Formula>();
      const std::int64_t size = volume(value.shape).value();
      information_[output] =
          formula == nullptr || has_reduction(formula->body) ? size : std::min(size, sources);
      if (value.name.empty() && !node.inputs.empty()) value.name = graph_.values[node.inputs[0]].name;
    }
  }

  /// Whether a node is left to the run. If not, those of its outputs that the run needs become wanted.
  bool stays(const Node& node) {
    if (node.as<Constant>() != nullptr) return false;
    if (node.outputs.empty() || !constant_[node.outputs[0]]) return true;
    for (const ValueId output : node.outputs) {
      if (!uses_.is_output(output) && !read_by_run_.contains(output)) continue;
      if (is_better_computed(node)) return true;
      want(output, !uses_.is_output(output) && !read_by_call_.contains(output));
    }
    return false;
  }

  bool is_better_computed(const Node& node) const {
    const auto* formula = node.as<Formula>();
    const ValueId output = node.outputs[0];
    const std::int64_t size = volume(graph_.values[output].shape).value();
    if (formula == nullptr || size / 2 <= information_.at(output)) return false;
    if (read_by_call_.contains(output)) return size > largest_expansion_for_call;
    return is_view(formula->body) || size > largest_expansion;
  }

  void want(ValueId id, bool only_formulas_read) {
    const Value& value = graph_.values[id];
    wanted_.push_back(
        {id, only_formulas_read && is_small(value.shape) ? compute_type(value.type) : value.type});
  }

  void keep(std::size_t position) {
    if (graph_.nodes[position].as<Formula>() != nullptr) {
      Formula formula = open_formula(graph_.nodes[position]);
      formula.body = hoist_parts(formula.body, {.locations = graph_.nodes[position].locations});
      close_formula(graph_.nodes[position], formula);
      kept_formulas_.push_back(position);
    }
    const Node& node = graph_.nodes[position];
    read_by_run_.insert(node.inputs.begin(), node.inputs.end());
    if (node.as<Formula>() == nullptr) read_by_call_.insert(node.inputs.begin(), node.inputs.end());
  }

  /// Replaces the largest constant parts of an expression by reads of new values.
  Expr hoist_parts(const Expr& root, const Node& origin) {
    std::set<const ExprNode*> varying;
    visit(root, [&](const Expr& node) {
      bool varies = (node->op == Op::read && !constant_[node->operand]) || has_ranged_extent(*node);
      for (const Expr& argument : node->arguments) varies = varies || varying.contains(argument.get());
      if (varies) varying.insert(node.get());
    });
    std::unordered_map<const ExprNode*, Expr> done;
    const std::function<Expr(const Expr&)> descend = [&](const Expr& node) {
      if (const auto found = done.find(node.get()); found != done.end()) return found->second;
      Expr result = varying.contains(node.get()) ? nullptr : hoist(node, origin);
      if (!result) result = map_arguments(node, descend);
      return done[node.get()] = result;
    };
    return descend(root);
  }

  /// A read of a new value that holds `part`, or null if it is better left in place.
  Expr hoist(const Expr& part, const Node& origin) {
    // Conditions and subscripts stay, since they are what shows other reads to be in range.
    if (part->type == Type::boolean || part->type == Type::i64 || part->op == Op::read ||
        !has_op(part, Op::read))
      return nullptr;
    const std::set<Symbol> symbols = free_symbols(part);
    const std::vector<Symbol> indices(symbols.begin(), symbols.end());
    const Shape shape = shape_of(indices);
    const auto size = volume(shape).constant();
    std::int64_t sources = 0;
    for (const Expr& read : reads_of(part)) sources += information_.at(read->operand);
    if (!size || *size / 2 > sources || !is_safe_anywhere(graph_, part)) return nullptr;
    const bool only_converts = part->op == Op::convert && part->arguments[0]->op == Op::read;
    const bool saves_bytes =
        only_converts && !is_small(shape) && size_of(part->type) < size_of(part->arguments[0]->type);
    if (only_converts && !saves_bytes && compute_type(part->type) == compute_type(part->arguments[0]->type))
      return nullptr;

    const ValueId value = add_formula(graph_, formula_over(indices, part), origin);
    want(value, true);
    return read_at(value, part->type, indices);
  }

  /// Turns the nodes of the wanted values into constants.
  void store_wanted() {
    const std::vector<Tensor> tensors = evaluate_constants(graph_, wanted_);
    const Uses uses(graph_);
    for (std::size_t i = 0; i < wanted_.size(); ++i) {
      const ValueId id = wanted_[i].value;
      Node& old = graph_.nodes[uses.producer(id)];
      Node node{.operation = Constant{tensors[i]}, .outputs = {id}};
      merge_origin(node, old);
      std::replace(old.outputs.begin(), old.outputs.end(), id, graph_.add_value(graph_.values[id]));
      graph_.values[id].type = tensors[i].type();
      graph_.nodes.push_back(std::move(node));
    }
    for (const Node& node : graph_.nodes) {
      const auto* constant = node.as<Constant>();
      if (constant != nullptr && constant->tensor.size() == 1)
        scalars_.emplace(node.outputs[0], literal(constant->tensor));
    }
  }

  /// Reads constants in the types that they were stored in, and scalars as literals.
  Formula with_stored_reads(Formula formula) const {
    formula.body = rewrite_reads(formula.body, [&](const Expr& read) {
      const auto scalar = scalars_.find(read->operand);
      if (scalar != scalars_.end() && static_subscripts(read)) return convert(scalar->second, read->type);
      const Type stored = graph_.values[read->operand].type;
      if (stored == read->type) return read;
      return convert(rebuild({.op = Op::read, .type = stored, .operand = read->operand}, read->arguments),
                     read->type);
    });
    return formula;
  }

  Graph graph_;
  // These three cover the values that the graph came with.
  Uses uses_;
  std::vector<bool> constant_;
  /// For a constant value: its size, or that of its sources if it only spreads them out.
  std::map<ValueId, std::int64_t> information_;

  std::set<ValueId> read_by_run_;
  std::set<ValueId> read_by_call_;
  std::vector<std::size_t> kept_formulas_;
  std::vector<WantedConstant> wanted_;
  std::map<ValueId, Expr> scalars_;
};

}  // namespace

Graph fold_constants(const Graph& graph) { return Folder(remove_dead_nodes(graph)).run(); }

}  // namespace netrun::ir
