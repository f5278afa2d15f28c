// Views are inlined first, into all their readers. Then each formula takes in the producers that it alone
// reads. A computed value with several readers is stored, so that they all see it rounded the same way.

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

/// Fusion stops at this many operations, which bounds the size of kernels and the time of this pass.
constexpr int max_weight = 256;

int weight_of(const Extent& extent) {
  int weight = 0;
  for (const Term& term : extent.terms()) {
    for (const Factor& factor : term.factors)
      weight += factor.symbol ? 0 : 1 + weight_of(factor.left) + weight_of(factor.right);
  }
  return weight;
}

int weight_of(const Expr& root) {
  int weight = 0;
  visit(root, [&](const Expr& node) { weight += node->op == Op::integer ? weight_of(node->extent) : 1; });
  return weight;
}

/// Whether computing it again costs no more than reading it: one load and an instruction or two.
bool is_trivial(const Expr& body) {
  static const std::set<Op> cheap{Op::select,      Op::cast,    Op::negate,   Op::abs,
                                  Op::logical_not, Op::add,     Op::subtract, Op::multiply,
                                  Op::minimum,     Op::maximum, Op::bit_and,  Op::bit_or};
  int reads = 0;
  int operations = 0;
  bool costly = false;
  visit(body, [&](const Expr& node) {
    if (node->op == Op::read) {
      ++reads;
    } else if (!node->arguments.empty() && node->op != Op::convert) {
      ++operations;
      costly = costly || !(cheap.contains(node->op) || is_comparison(node->op));
    }
  });
  return !costly && reads <= 1 && operations <= 2;
}

/// One way in which a formula reads a value, and the loops that surround it.
struct Access {
  Expr read;
  std::vector<Symbol> loops;

  Extent count() const {
    Extent product = 1;
    for (const Symbol& index : loops) product = product * (index.range().max + 1);
    return product;
  }

  /// True of a pad or a concatenation, whose loops run past the value.
  bool only_shifts() const {
    std::set<Symbol> moving;
    for (const Expr& subscript : read->arguments) {
      const auto terms = subscript->extent.terms();
      if (terms.empty()) continue;
      const auto& symbol = terms[0].factors[0].symbol;
      if (terms.size() > 1 || terms[0].factors.size() > 1 || !symbol) return false;
      moving.insert(*symbol);
    }
    return std::all_of(loops.begin(), loops.end(),
                       [&](const Symbol& index) { return index.extent() == 1 || moving.contains(index); });
  }
};

void find_accesses(const Expr& node, ValueId value, const std::vector<Symbol>& loops,
                   std::unordered_set<const ExprNode*>& seen, std::vector<Access>& found) {
  if (!seen.insert(node.get()).second) return;
  if (is_reduction(node->op)) {
    std::vector<Symbol> inner_loops = loops;
    inner_loops.insert(inner_loops.end(), node->indices.begin(), node->indices.end());
    std::unordered_set<const ExprNode*> inner_seen;
    find_accesses(node->arguments[0], value, inner_loops, inner_seen, found);
    return;
  }
  const auto repeats = [&](const Access& access) { return access.loops == loops && same(access.read, node); };
  if (node->op == Op::read && node->operand == value && std::none_of(found.begin(), found.end(), repeats))
    found.push_back({node, loops});
  for (const Expr& argument : node->arguments) find_accesses(argument, value, loops, seen, found);
}

std::vector<Access> accesses_of(const Formula& reader, ValueId value) {
  std::vector<Access> found;
  std::unordered_set<const ExprNode*> seen;
  find_accesses(reader.body, value, reader.indices, seen, found);
  return found;
}

/// A view that is one read, at subscripts that may depend on data. Null if a subscript of the view mixes
/// such an index with arithmetic, which would hide its check.
Expr gather_through(const Formula& view, const std::vector<Expr>& subscripts) {
  if (view.body->op != Op::read) return nullptr;
  Substitution values;
  std::map<Extent, Expr> gathered;
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
    const Symbol& index = view.indices[axis];
    if (subscripts[axis]->op == Op::integer) {
      values.emplace(index, subscripts[axis]->extent);
    } else {
      gathered.emplace(index, subscripts[axis]);
    }
  }
  std::vector<Expr> arguments;
  std::set<Extent> placed;
  for (const Expr& argument : view.body->arguments) {
    if (argument->op != Op::integer) return nullptr;
    if (const auto found = gathered.find(argument->extent); found != gathered.end()) {
      placed.insert(found->first);
      arguments.push_back(found->second);
      continue;
    }
    const std::set<Symbol> symbols = argument->extent.symbols();
    if (std::any_of(symbols.begin(), symbols.end(),
                    [&](const Symbol& symbol) { return gathered.contains(symbol); }))
      return nullptr;
    arguments.push_back(substitute(argument, values));
  }
  const bool keeps_checks = placed.size() + values.size() == subscripts.size();
  return keeps_checks ? rebuild(*view.body, std::move(arguments)) : nullptr;
}

/// `body` with its reads of `value` replaced by the formula that defines it, or null if one cannot be.
Expr inlined(const Expr& body, ValueId value, const Formula& producer) {
  std::map<std::vector<Extent>, Expr> elements;
  bool complete = true;
  const Expr result = rewrite_reads(body, [&](const Expr& read) {
    if (read->operand != value) return read;
    if (const auto subscripts = static_subscripts(read)) {
      Expr& element = elements[*subscripts];
      if (!element) element = element_at(producer, *subscripts);
      return element;
    }
    const Expr element = gather_through(producer, read->arguments);
    complete = complete && element != nullptr;
    return element ? element : read;
  });
  return complete ? result : nullptr;
}

/// In order of their ids.
std::set<ValueId> values_read(const Expr& body) {
  const std::vector<ValueId> values = operands_read(body);
  return {values.begin(), values.end()};
}

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : graph_(graph), uses_(graph), readers_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (node.as<Formula>() != nullptr) formulas_.emplace(node.outputs[0], open_formula(node));
    }
  }

  Graph run() {
    for (Node& node : graph_.nodes) inline_views(node);
    count_readers();
    for (Node& node : graph_.nodes) inline_producers(node);
    for (Node& node : graph_.nodes) {
      if (const Formula* formula = formula_of(node))
        close_formula(node, {formula->indices, with_comparisons_rounded(formula->body)});
    }
    return remove_copies(graph_);
  }

 private:
  Formula* formula_of(const Node& node) {
    return node.as<Formula>() != nullptr ? &formulas_.at(node.outputs[0]) : nullptr;
  }

  void inline_views(Node& node) {
    const Formula* formula = formula_of(node);
    if (formula == nullptr) return;
    for (const ValueId value : values_read(formula->body)) {
      if (views_.contains(value)) try_inline(node, value);
    }
    if (is_view(formula->body)) views_.insert(node.outputs[0]);
  }

  void count_readers() {
    for (std::size_t position = graph_.nodes.size(); position-- > 0;) {
      const Node& node = graph_.nodes[position];
      const auto is_live = [&](ValueId id) { return uses_.is_output(id) || !readers_[id].empty(); };
      if (std::none_of(node.outputs.begin(), node.outputs.end(), is_live) && !has_effect(node)) continue;
      const Formula* formula = formula_of(node);
      const std::set<ValueId> inputs =
          formula != nullptr ? values_read(formula->body) : std::set(node.inputs.begin(), node.inputs.end());
      for (const ValueId input : inputs) readers_[input].insert(&node);
    }
  }

  void inline_producers(Node& node) {
    const Formula* formula = formula_of(node);
    // Each attempt walks the whole formula, and none can succeed in one this large, such as a long concat.
    if (formula == nullptr || std::ssize(node.inputs) > max_weight) return;
    // Latest first, since taking in both sides of a diamond leaves its top with one reader.
    std::map<int, ValueId, std::greater<>> candidates;
    const auto consider = [&](ValueId value) {
      if (formulas_.contains(value) && !uses_.is_output(value))
        candidates.emplace(uses_.producer(value), value);
    };
    for (const ValueId value : values_read(formula->body)) consider(value);
    while (!candidates.empty()) {
      const auto [position, value] = *candidates.begin();
      candidates.erase(candidates.begin());
      const bool only_reader = readers_[value].size() == 1 && readers_[value].contains(&node);
      if (!only_reader || !is_worth_inlining(*formula, value) || !try_inline(node, value)) continue;
      for (const ValueId input : values_read(formulas_.at(value).body)) {
        readers_[input].erase(&graph_.nodes[position]);
        readers_[input].insert(&node);
        consider(input);
      }
    }
  }

  /// Whether it reads a call's result in place, so that it can be that call's epilogue.
  bool is_tail(const Formula& formula) const {
    const auto takes_result = [&](const Expr& read) {
      const int producer = uses_.producer(read->operand);
      return producer >= 0 && graph_.nodes[producer].as<Call>() != nullptr &&
             reads_whole_in_place(graph_, read, formula.indices);
    };
    return std::ranges::any_of(reads_of(formula.body), takes_result) && !has_reduction(formula.body);
  }

  bool is_worth_inlining(const Formula& reader, ValueId value) const {
    const Formula& producer = formulas_.at(value);
    const std::vector<Access> accesses = accesses_of(reader, value);
    if (accesses.empty()) return false;
    const Access& first = accesses[0];
    const bool is_single = accesses.size() == 1;
    if (is_tail(producer))
      return is_single && !has_reduction(reader.body) &&
             reads_whole_in_place(graph_, first.read, reader.indices);

    Extent evaluations;
    for (const Access& access : accesses) evaluations = evaluations + access.count();
    const bool no_repeats = !provably_less(Access{.loops = producer.indices}.count(), evaluations);
    if (has_reduction(producer.body))
      return is_single && no_repeats && first.loops == reader.indices && !is_tail(reader);
    return no_repeats || (is_single && first.only_shifts()) || is_trivial(producer.body);
  }

  bool try_inline(Node& node, ValueId value) {
    Formula& reader = *formula_of(node);
    const Formula& producer = formulas_.at(value);
    const Node& source = graph_.nodes[uses_.producer(value)];
    // A fault is blamed on a node's first location, so a node takes in the checks of only one place.
    const bool brings_checks = has_op(producer.body, Op::checked_index);
    if (brings_checks && has_op(reader.body, Op::checked_index)) return false;
    const Expr body = inlined(reader.body, value, producer);
    if (!body || weight_of(body) > std::max(max_weight, weight_of(reader.body))) return false;
    reader.body = body;
    if (brings_checks) {
      Node blamed{.locations = source.locations};
      merge_origin(blamed, node);
      node.locations = std::move(blamed.locations);
    }
    merge_origin(node, source);
    node.allows_tf32 = node.allows_tf32 && source.allows_tf32;
    return true;
  }

  Graph graph_;
  Uses uses_;
  /// The open formula that defines a value, as fused so far.
  std::map<ValueId, Formula> formulas_;
  std::set<ValueId> views_;
  /// Of each value, leaving out the nodes that fusion has made dead.
  std::vector<std::set<const Node*>> readers_;
};

}  // namespace

Graph fuse_formulas(const Graph& graph) { return Fuser(graph).run(); }

}  // namespace netrun::ir
