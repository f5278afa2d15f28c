// Exporters write every mask out as [batch, 1, queries, keys] floats, which costs a load for each score. A
// kernel skips what causality hides, and reads an entry for each key only once.

#include <algorithm>
#include <cmath>

#include "ir/analysis.h"
#include "ir/passes/arithmetic.h"
#include "ir/passes/constants.h"
#include "ir/passes/editing.h"
#include "ir/passes/raise/parts.h"

namespace netrun::ir {
namespace {

/// The mask over those of its indices that it uses.
Formula compacted(const Formula& mask) {
  const std::set<Symbol> used = free_symbols(mask.body);
  std::vector<Symbol> indices = mask.indices;
  for (Symbol& index : indices) {
    if (!used.contains(index)) index = Symbol::index("one", 1);
  }
  return formula_over(indices, mask.body);
}

void collect_conjuncts(const Expr& condition, std::vector<Expr>& conjuncts) {
  const bool is_lazy =
      condition->op == Op::select && same(condition->arguments[2], literal(0, Type::boolean));
  if (condition->op != Op::bit_and && !is_lazy) return conjuncts.push_back(condition);
  collect_conjuncts(condition->arguments[0], conjuncts);
  collect_conjuncts(condition->arguments[1], conjuncts);
}

class MaskSimplifier {
 public:
  MaskSimplifier(const Graph& graph, const Expansion& expansion, AttentionParts& parts)
      : graph_(graph),
        expansion_(expansion),
        parts_(parts),
        at_(make_indices({parts.mask->indices[0].extent(), parts.mask->indices[1].extent(),
                          parts.queries.indices[2].extent(), parts.keys.indices[2].extent()})),
        is_past_(
            binary(Op::less_equal, integer(at_[3]), integer(at_[2] + at_[3].extent() - at_[2].extent()))) {}

  bool run() {
    Shape subscripts;
    for (std::size_t axis = 0; axis < at_.size(); ++axis)
      subscripts.push_back(parts_.mask->indices[axis].extent() == 1 ? 0 : Extent(at_[axis]));
    const Expr written = expansion_.whole(element_at(*parts_.mask, subscripts));
    if (!written) return false;
    Expr mask = as_boolean(written);
    mask = mask->type == Type::boolean ? without_constant_parts(mask) : without_constant_terms(mask);
    const std::optional<Formula> simpler = mask ? std::optional(compacted({at_, mask})) : std::nullopt;
    if (mask == written && shape_of(simpler->indices) == shape_of(parts_.mask->indices)) return false;
    parts_.mask = simpler;
    return true;
  }

 private:
  /// If the mask adds nothing but 0 and -inf.
  Expr as_boolean(const Expr& mask) const {
    const Expr choice = expansion_.opened(mask);
    if (mask->type == Type::boolean || choice->op != Op::select) return mask;
    const std::optional<double> if_true = expansion_.number(choice->arguments[1]);
    const std::optional<double> if_false = expansion_.number(choice->arguments[2]);
    if (if_true == 0 && if_false == -HUGE_VAL) return choice->arguments[0];
    return if_true == -HUGE_VAL && if_false == 0 ? unary(Op::logical_not, choice->arguments[0]) : mask;
  }

  /// Whether `condition` is a constant that holds everywhere.
  bool always(const Expr& condition) const {
    if (condition->op == Op::literal) return condition->number != 0;
    if (!expansion_.is_constant(condition) || !is_safe_anywhere(graph_, condition)) return false;
    const Formula everywhere = compacted({at_, condition});
    const auto is_symbolic = [](const ExprNode& part) { return part.extent.uses_dimensions(); };
    if (!volume(shape_of(everywhere.indices)).constant() || any_node(condition, is_symbolic)) return false;
    Graph graph = graph_;
    const ValueId all = add_formula(graph, {{}, reduce(Op::reduce_min, everywhere.indices, everywhere.body)});
    return evaluate_constants(graph, {{all, Type::boolean}})[0].elements<bool>()[0];
  }

  /// Null if nothing is left.
  Expr without_constant_parts(const Expr& mask) {
    std::vector<Expr> conjuncts;
    collect_conjuncts(mask, conjuncts);
    if (!std::ranges::all_of(conjuncts, [&](const Expr& part) { return is_safe_anywhere(graph_, part); }))
      return mask;
    const auto removed = std::erase_if(conjuncts, [&](const Expr& part) {
      if (always(part)) return true;
      const bool is_causal = same(part, is_past_) || always(binary(Op::equal, part, is_past_));
      parts_.causal = parts_.causal || is_causal;
      return is_causal;
    });
    Expr rest;
    for (const Expr& part : conjuncts) accumulate(rest, part, Op::bit_and);
    return removed > 0 ? rest : mask;
  }

  /// Null if the mask adds nothing, or only hides the future from queries that all have a past.
  Expr without_constant_terms(const Expr& mask) {
    const Expr is_zero = binary(Op::equal, mask, literal(0, mask->type));
    if (always(is_zero)) return nullptr;
    const Expr hides = binary(Op::less_equal, mask, literal(hiding_fill, mask->type));
    if (!provably_nonnegative(at_[3].extent() - at_[2].extent()) || !always(select(is_past_, is_zero, hides)))
      return mask;
    parts_.causal = true;
    return nullptr;
  }

  const Graph& graph_;
  const Expansion& expansion_;
  AttentionParts& parts_;
  /// [batch, head, query, key]
  std::vector<Symbol> at_;
  Expr is_past_;
};

}  // namespace

bool simplify_mask(const Graph& graph, const Expansion& expansion, AttentionParts& parts) {
  return parts.mask && MaskSimplifier(graph, expansion, parts).run();
}

}  // namespace netrun::ir
