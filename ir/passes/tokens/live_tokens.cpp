// Needs flow backwards from the outputs. A node that works a row at a time passes its own need on. Any other
// needs all that it reads, unless a condition on the token guards the read, as a mask does.

#include "ir/passes/tokens/live_tokens.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/analysis.h"
#include "ir/passes/arithmetic.h"
#include "ir/passes/editing.h"

namespace netrun::ir {
namespace {

/// A key whose added mask is this far below the largest has a weight of exactly 0, as long as the scores
/// themselves differ by less than 8000.
constexpr double hiding_gap = 8192;

struct Need {
  bool is_whole = false;
  std::optional<TokenAxes> axes;
  /// From the readers that do not work by rows.
  std::vector<Expr> conditions;
};

/// A condition, and the value that it has wherever some part of a formula matters.
using Guard = std::pair<Expr, bool>;

bool is_converted_read(const Expr& expr) {
  return expr->op == Op::convert || expr->op == Op::cast ? is_converted_read(expr->arguments[0])
                                                         : expr->op == Op::read;
}

/// What `user` adds to the guards of its nth argument. A factor only guards a plain read, since a function
/// of a row that is left out might not be finite.
std::optional<Guard> guard_on(const ExprNode& user, std::size_t nth) {
  if (user.op == Op::select && nth > 0) return Guard{user.arguments[0], nth == 1};
  if (user.op == Op::multiply && is_converted_read(user.arguments[nth]))
    return Guard{user.arguments[1 - nth], true};
  return std::nullopt;
}

/// For each part of `body`, the guards that all ways to it have.
std::map<Expr, std::vector<Guard>> find_guards(const Expr& body) {
  std::vector<Expr> parts;
  visit(body, [&](const Expr& part) { parts.push_back(part); });
  std::ranges::reverse(parts);
  std::map<Expr, std::vector<Guard>> guards{{body, {}}};
  for (const Expr& part : parts) {
    for (std::size_t nth = 0; nth < part->arguments.size(); ++nth) {
      std::vector<Guard> here = guards.at(part);
      if (const auto own = guard_on(*part, nth)) here.push_back(*own);
      std::vector<Guard>& common = guards.try_emplace(part->arguments[nth], here).first->second;
      std::erase_if(common, [&](const Guard& guard) { return std::ranges::count(here, guard) == 0; });
    }
  }
  return guards;
}

Expr as_condition(const Guard& guard) {
  const auto& [value, holds] = guard;
  const Expr truth =
      value->type == Type::boolean ? value : binary(Op::not_equal, value, literal(0, value->type));
  return holds ? truth : unary(Op::logical_not, truth);
}

/// The index that a subscript is, if it covers an axis of `extent`.
std::optional<Symbol> as_index(const Extent& subscript, const Extent& extent) {
  for (const Symbol& symbol : subscript.symbols()) {
    if (subscript == symbol && symbol.is_index() && symbol.extent() == extent) return symbol;
  }
  return std::nullopt;
}

/// For each value, whether it comes from inputs and constants by formulas alone.
std::vector<bool> early_values(const Graph& graph) {
  std::vector<bool> early(graph.values.size(), true);
  for (const Node& node : graph.nodes) {
    const bool is_plain = node.as<Formula>() != nullptr || node.as<Constant>() != nullptr;
    const bool is_early = is_plain && std::ranges::all_of(node.inputs, [&](ValueId id) { return early[id]; });
    for (const ValueId output : node.outputs) early[output] = is_early;
  }
  return early;
}

class Search {
 public:
  Search(const Graph& graph, const Extent& batch, const Extent& tokens)
      : graph_(graph),
        constant_(constant_values(graph)),
        early_(early_values(graph)),
        needs_(graph.values.size()),
        batch_(batch),
        tokens_(tokens),
        live_{.indices = make_indices({batch, tokens})} {}

  std::optional<LiveTokens> run() && {
    for (const Port& port : graph_.outputs) need_whole(port.value);
    for (const Node& node : std::views::reverse(graph_.nodes)) {
      if (!work_by_rows(node)) work_whole(node);
    }
    return has_attention_ ? std::optional(std::move(live_)) : std::nullopt;
  }

 private:
  void need_whole(ValueId value) { needs_[value].is_whole = true; }

  void need_rows(ValueId value, TokenAxes axes) {
    Need& need = needs_[value];
    const Shape& shape = graph_.values[value].shape;
    if (need.axes.value_or(axes) != axes || shape[axes.batch] != batch_ || shape[axes.token] != tokens_)
      need.is_whole = true;
    need.axes = axes;
  }

  /// Conditions read early values only, so none depends on a value that a condition thins out.
  void need_rows_where(ValueId value, TokenAxes axes, const Expr& condition) {
    if (!condition || early_[value]) return need_whole(value);
    need_rows(value, axes);
    needs_[value].conditions.push_back(condition);
  }

  void add_condition(const Expr& condition) {
    const auto is_known = [&](const Expr& known) { return same(known, condition); };
    if (std::ranges::none_of(live_.conditions, is_known)) live_.conditions.push_back(condition);
  }

  /// Passes on the need for some rows of the node's result. False if it cannot.
  bool work_by_rows(const Node& node) {
    if (node.outputs.size() != 1 || constant_[node.outputs[0]]) return false;
    const Need& need = needs_[node.outputs[0]];
    if (need.is_whole || !need.axes) return false;
    const bool works = node.as<Formula>() != nullptr ? pass_through(open_formula(node), *need.axes)
                                                     : pass_through_call(node, *need.axes);
    if (!works) return false;
    for (const Expr& condition : need.conditions) add_condition(condition);
    live_.values.emplace(node.outputs[0], *need.axes);
    return true;
  }

  bool pass_through_call(const Node& node, TokenAxes axes) {
    if (const std::optional<Attention> attention = as_attention(graph_, node)) {
      const Expr keys = visible_keys(*attention);
      // Where causality hides every unmasked key, an added mask would let the others through.
      if (!keys || axes != attention_axes ||
          (attention->causal && graph_.values[*attention->mask].type != Type::boolean))
        return false;
      for (const ValueId operand : {attention->queries, attention->keys, attention->values})
        need_rows(operand, axes);
      need_whole(*attention->mask);
      add_condition(keys);
      return has_attention_ = true;
    }
    const std::optional<Matmul> matmul = as_matmul(graph_, node);
    const bool is_by_rows =
        matmul ? graph_.values[matmul->b].shape.size() == 2
               : as_layer_norm(graph_, node) || as_row_statistics(node) || as_row_moments(graph_, node);
    if (!is_by_rows || axes != TokenAxes{} || graph_.values[node.inputs[0]].shape.size() < 3) return false;
    need_rows(node.inputs[0], axes);
    for (const ValueId input : std::span(node.inputs).subspan(1)) need_whole(input);
    return true;
  }

  bool pass_through(const Formula& formula, TokenAxes axes) {
    const Symbol& sentence = formula.indices[axes.batch];
    const Symbol& token = formula.indices[axes.token];
    const auto moves = [&](const Extent& extent) { return extent.uses(sentence) || extent.uses(token); };
    const auto is_ragged = [&](const ExprNode& part) {
      return std::ranges::any_of(shape_of(part.indices), moves);
    };
    if (any_node(formula.body, is_ragged)) return false;
    visit(formula.body, [&](const Expr& part) {
      // An index from a dead row could be out of range.
      if (part->op == Op::checked_index) need_all_reads(part);
      if (part->op != Op::read) return;
      const std::vector<Extent> at = static_subscripts(part).value_or(std::vector<Extent>{});
      const auto axis_of = [&](const Extent& index) {
        return static_cast<std::size_t>(std::ranges::find(at, index) - at.begin());
      };
      const TokenAxes found{axis_of(sentence), axis_of(token)};
      const bool is_own_row =
          std::max(found.batch, found.token) < at.size() && std::ranges::count_if(at, moves) == 2;
      is_own_row ? need_rows(part->operand, found) : need_whole(part->operand);
    });
    return true;
  }

  void need_all_reads(const Expr& expr) {
    for (const ValueId value : operands_read(expr)) need_whole(value);
  }

  void work_whole(const Node& node) {
    if (node.as<Formula>() != nullptr) {
      const Expr body = open_formula(node).body;
      const auto guards = find_guards(body);
      for (const Expr& read : reads_of(body))
        need_rows_where(read->operand, {}, condition_for(read, guards.at(read)));
    } else if (const std::optional<Attention> attention = as_attention(graph_, node)) {
      const Expr keys = attention->causal ? nullptr : visible_keys(*attention);
      need_rows_where(attention->keys, attention_axes, keys);
      need_rows_where(attention->values, attention_axes, keys);
      need_whole(attention->queries);
      if (attention->mask) need_whole(*attention->mask);
    } else {
      for (const ValueId input : node.inputs) need_whole(input);
    }
  }

  /// The tokens whose rows a read of [sentence, token, ...] needs. Null if that may be all of them.
  Expr condition_for(const Expr& read, const std::vector<Guard>& guards) const {
    const auto at = static_subscripts(read);
    if (!at || at->size() < 2) return nullptr;
    if ((*at)[1].constant()) return binary(Op::equal, integer(live_.indices[1]), integer((*at)[1]));
    const std::optional<Symbol> sentence = as_index((*at)[0], batch_);
    const std::optional<Symbol> token = as_index((*at)[1], tokens_);
    if (!sentence || !token || *sentence == *token) return nullptr;
    Expr all;
    for (const Guard& guard : guards) {
      const Expr condition = as_condition(guard);
      if (!is_about_token(condition, *sentence, *token)) continue;
      const Expr own = substitute(condition, {{*sentence, live_.indices[0]}, {*token, live_.indices[1]}});
      accumulate(all, own, Op::bit_and);
    }
    return all;
  }

  bool is_about_token(const Expr& condition, const Symbol& sentence, const Symbol& token) const {
    const std::set<Symbol> symbols = free_symbols(condition);
    const auto is_known = [&](const Symbol& symbol) {
      return symbol == sentence || symbol == token || !symbol.is_index();
    };
    const auto is_late = [&](const ExprNode& part) { return part.op == Op::read && !early_[part.operand]; };
    return symbols.contains(token) && std::ranges::all_of(symbols, is_known) &&
           !any_node(condition, is_late) && is_safe_anywhere(graph_, condition);
  }

  /// Null unless the mask hides the same keys from every query.
  Expr visible_keys(const Attention& attention) const {
    const std::optional<Formula> mask = mask_by_key(graph_, attention);
    if (!mask || !early_[*attention.mask] || shape_of(mask->indices) != Shape{batch_, tokens_})
      return nullptr;
    const auto entry = [&](const Symbol& key) { return element_at(*mask, Shape{live_.indices[0], key}); };
    if (mask->body->type == Type::boolean) return entry(live_.indices[1]);
    const Symbol other = Symbol::index("key", tokens_);
    const Expr gap =
        binary(Op::subtract, reduce(Op::reduce_max, {other}, entry(other)), entry(live_.indices[1]));
    return unary(Op::logical_not, binary(Op::less_equal, literal(hiding_gap, gap->type), gap));
  }

  const Graph& graph_;
  std::vector<bool> constant_;
  std::vector<bool> early_;
  std::vector<Need> needs_;
  Extent batch_;
  Extent tokens_;
  LiveTokens live_;
  bool has_attention_ = false;
};

}  // namespace

std::optional<Formula> mask_by_key(const Graph& graph, const Attention& attention) {
  if (!attention.mask) return std::nullopt;
  const Value& mask = graph.values[*attention.mask];
  const Shape& keys = graph.values[attention.keys].shape;
  if (mask.shape.size() != 4 || mask.shape[0] != keys[0] || mask.shape[3] != keys[2]) return std::nullopt;
  // A mask is often a view, of a tensor that others read too.
  const int producer = Uses(graph).producer(*attention.mask);
  const bool is_formula = producer >= 0 && graph.nodes[producer].as<Formula>() != nullptr;
  Formula whole = conversion_of(graph, *attention.mask, mask.type);
  if (is_formula && is_view(graph.nodes[producer].as<Formula>()->body))
    whole = open_formula(graph.nodes[producer]);
  const std::set<Symbol> symbols = free_symbols(whole.body);
  const auto varies = [&](std::size_t axis) {
    return mask.shape[axis] != 1 && symbols.contains(whole.indices[axis]);
  };
  if (varies(1) || varies(2)) return std::nullopt;
  const std::vector<Symbol> at = make_indices({keys[0], keys[2]});
  return Formula{at, element_at(whole, Shape{at[0], 0, 0, at[1]})};
}

std::optional<LiveTokens> find_live_tokens(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const std::optional<Attention> attention = as_attention(graph, node);
    if (!attention || !mask_by_key(graph, *attention)) continue;
    const Shape& queries = graph.values[attention->queries].shape;
    if (queries[2] == graph.values[attention->keys].shape[2])
      return Search(graph, queries[0], queries[2]).run();
  }
  return std::nullopt;
}

}  // namespace netrun::ir
