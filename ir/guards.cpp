#include "ir/guards.h"

#include <netrun/error.h>

#include <unordered_map>
#include <unordered_set>

namespace netrun::ir {
namespace {

void add_comparison(Facts& facts, Op op, const Extent& a, const Extent& b, bool holds) try {
  if (op == Op::less) facts.push_back(holds ? b - a - 1 : a - b);
  if (op == Op::less_equal) facts.push_back(holds ? b - a : a - b - 1);
  if (op == (holds ? Op::equal : Op::not_equal)) facts.insert(facts.end(), {a - b, b - a});
  if (op == (holds ? Op::not_equal : Op::equal)) {
    // Leaving out one end of a range shortens it, as in `x[i - 1] if i != 0`.
    if (provably_nonnegative(a - b, facts)) facts.push_back(a - b - 1);
    if (provably_nonnegative(b - a, facts)) facts.push_back(b - a - 1);
  }
} catch (const Error&) {
  return;  // The difference overflows, and knowing less is safe.
}

void add_facts(Facts& facts, const Expr& condition, bool holds) {
  const std::vector<Expr>& arguments = condition->arguments;
  if (condition->op == Op::logical_not) {
    add_facts(facts, arguments[0], !holds);
  } else if (condition->op == (holds ? Op::bit_and : Op::bit_or)) {
    for (const Expr& argument : arguments) add_facts(facts, argument, holds);
  } else if (condition->op == Op::select) {
    // `and` and `or` are selects with a literal side. If that side disagrees, the other was taken.
    for (const int side : {1, 2}) {
      if (arguments[side]->op != Op::literal || (arguments[side]->number != 0) == holds) continue;
      add_facts(facts, arguments[0], side == 2);
      add_facts(facts, arguments[3 - side], holds);
    }
  } else if (is_comparison(condition->op) && arguments[0]->op == Op::integer &&
             arguments[1]->op == Op::integer) {
    add_comparison(facts, condition->op, arguments[0]->extent, arguments[1]->extent, holds);
  }
}

using NodeSet = std::unordered_set<const ExprNode*>;

/// The nodes that have a check of an `integer` in them.
NodeSet holders_of_checks(const Expr& root) {
  NodeSet holders;
  visit(root, [&](const Expr& node) {
    bool holds = node->op == Op::checked_index && node->arguments[0]->op == Op::integer;
    for (const Expr& argument : node->arguments) holds = holds || holders.contains(argument.get());
    if (holds) holders.insert(node.get());
  });
  return holders;
}

class CheckRemover {
 public:
  /// Nested selects that share their sides have exponentially many paths, so only `scopes_left` are followed.
  CheckRemover(const NodeSet& holders, Facts facts, int& scopes_left)
      : holders_(holders), facts_(std::move(facts)), scopes_left_(scopes_left) {}

  Expr apply(const Expr& node) {
    if (!holders_.contains(node.get())) return node;
    if (const auto found = done_.find(node.get()); found != done_.end()) return found->second;
    Expr result = without_checks(node);
    done_.emplace(node.get(), result);
    return result;
  }

 private:
  Expr without_checks(const Expr& node) {
    if (node->op == Op::checked_index && node->arguments[0]->op == Op::integer) {
      return provably_in_range(node->arguments[0]->extent, node->extent, facts_) ? node->arguments[0] : node;
    }
    // Not through the builders: a select would look for checks again, at every level.
    ExprNode copy = *node;
    for (std::size_t i = 0; i < copy.arguments.size(); ++i) {
      const bool guarded = node->op == Op::select && i > 0;
      copy.arguments[i] = guarded ? apply_to_side(node, i) : apply(node->arguments[i]);
    }
    return copy.arguments == node->arguments ? node : std::make_shared<const ExprNode>(std::move(copy));
  }

  Expr apply_to_side(const Expr& select, std::size_t side) {
    const Expr& value = select->arguments[side];
    if (!holders_.contains(value.get())) return value;
    Facts facts = assume(facts_, select->arguments[0], side == 1);
    if (facts.size() == facts_.size() || --scopes_left_ < 0) return apply(value);
    return CheckRemover(holders_, std::move(facts), scopes_left_).apply(value);
  }

  const NodeSet& holders_;
  Facts facts_;
  int& scopes_left_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

}  // namespace

Facts assume(Facts facts, const Expr& condition, bool holds) {
  add_facts(facts, condition, holds);
  return facts;
}

bool provably_in_range(const Extent& subscript, const Extent& extent, const Facts& facts) {
  return provably_nonnegative(subscript, facts) && provably_nonnegative(extent - 1 - subscript, facts);
}

Expr drop_proven_checks(const Expr& root, const Facts& facts) {
  if (facts.empty()) return root;
  const NodeSet holders = holders_of_checks(root);
  int scopes_left = 256;
  return CheckRemover(holders, facts, scopes_left).apply(root);
}

}  // namespace netrun::ir
