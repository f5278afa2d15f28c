// Visiting, rewriting and comparing expressions. Each distinct node is handled once.

#include <algorithm>
#include <bit>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "ir/expr.h"

namespace netrun::ir {
namespace {

using NodeSet = std::unordered_set<const ExprNode*>;

void visit_unseen(const Expr& node, const std::function<void(const Expr&)>& visitor, NodeSet& seen) {
  if (!seen.insert(node.get()).second) return;
  for (const Expr& argument : node->arguments) visit_unseen(argument, visitor, seen);
  visitor(node);
}

/// The nodes under a reduction that depend on its indices.
NodeSet dependents(const ExprNode& reduction) {
  const auto depends = [&](const Extent& extent) {
    return std::any_of(reduction.indices.begin(), reduction.indices.end(),
                       [&](const Symbol& index) { return extent.uses(index); });
  };
  NodeSet found;
  visit(reduction.arguments[0], [&](const Expr& node) {
    bool dependent = depends(node->extent);
    for (const Symbol& index : node->indices) dependent = dependent || depends(index.extent());
    for (const Expr& argument : node->arguments) dependent = dependent || found.contains(argument.get());
    if (dependent) found.insert(node.get());
  });
  return found;
}

/// Substitutes in the whole expression, or under one reduction. What does not depend on that reduction is
/// left to the scope around it, so that it stays shared with its other uses.
class Substituter {
 public:
  explicit Substituter(Substitution values) : values_(std::move(values)) {}

  Expr apply(const Expr& node) {
    if (outer_ != nullptr && !own_nodes_.contains(node.get())) return outer_->apply(node);
    if (const auto found = done_.find(node.get()); found != done_.end()) return found->second;
    Expr result = is_reduction(node->op) ? apply_to_reduction(node) : apply_to_operation(node);
    done_.emplace(node.get(), result);
    return result;
  }

 private:
  Expr apply_to_operation(const Expr& node) {
    if (node->op == Op::select) {
      // The side that is not taken may divide by an extent that is now 0.
      const Expr condition = apply(node->arguments[0]);
      if (condition->op == Op::literal) return apply(node->arguments[condition->number != 0 ? 1 : 2]);
    }
    const ExprNode header{.op = node->op,
                          .type = node->type,
                          .extent = node->extent.substitute(values_),
                          .operand = node->operand};
    std::vector<Expr> arguments;
    for (const Expr& argument : node->arguments) arguments.push_back(apply(argument));
    if (arguments == node->arguments && header.extent == node->extent) return node;
    return rebuild(header, std::move(arguments));
  }

  Expr apply_to_reduction(const Expr& node) {
    Substituter inner(values_);
    inner.outer_ = this;
    inner.own_nodes_ = dependents(*node);
    std::vector<Symbol> indices;
    for (const Symbol& index : node->indices) {
      indices.push_back(Symbol::index(index.name(), index.extent().substitute(inner.values_)));
      inner.values_.insert_or_assign(index, indices.back());
      if (indices.back().extent().bounds().max <= 0) return reduce(node->op, indices, literal(0, node->type));
    }
    return reduce(node->op, indices, inner.apply(node->arguments[0]));
  }

  Substitution values_;
  Substituter* outer_ = nullptr;
  NodeSet own_nodes_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

class Comparer {
 public:
  bool same(const Expr& a, const Expr& b) {
    if ((a == b && renamed_.empty()) || equal_.contains({a.get(), b.get()})) return true;
    if (a->op != b->op || a->type != b->type || a->operand != b->operand ||
        std::bit_cast<std::uint64_t>(a->number) != std::bit_cast<std::uint64_t>(b->number) ||
        a->arguments.size() != b->arguments.size() || a->indices.size() != b->indices.size() ||
        a->extent != b->extent.substitute(renamed_)) {
      return false;
    }
    if (!(is_reduction(a->op) ? same_reduction(*a, *b) : same_arguments(*a, *b))) return false;
    equal_.emplace(a.get(), b.get());
    return true;
  }

 private:
  bool same_arguments(const ExprNode& a, const ExprNode& b) {
    return std::equal(a.arguments.begin(), a.arguments.end(), b.arguments.begin(),
                      [this](const Expr& x, const Expr& y) { return same(x, y); });
  }

  bool same_reduction(const ExprNode& a, const ExprNode& b) const {
    Comparer inner;
    inner.renamed_ = renamed_;
    for (std::size_t i = 0; i < a.indices.size(); ++i) {
      if (a.indices[i].extent() != b.indices[i].extent().substitute(inner.renamed_)) return false;
      inner.renamed_.insert_or_assign(b.indices[i], a.indices[i]);
    }
    return inner.same_arguments(a, b);
  }

  /// The reduction indices of the second expression, as those of the first.
  Substitution renamed_;
  std::set<std::pair<const ExprNode*, const ExprNode*>> equal_;
};

}  // namespace

void visit(const Expr& root, const std::function<void(const Expr&)>& visitor) {
  NodeSet seen;
  visit_unseen(root, visitor, seen);
}

Expr rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rule) {
  std::unordered_map<const ExprNode*, Expr> done;
  visit(root, [&](const Expr& node) {
    std::vector<Expr> arguments;
    for (const Expr& argument : node->arguments) arguments.push_back(done.at(argument.get()));
    Expr rebuilt = node;
    if (arguments != node->arguments) rebuilt = rebuild(*node, std::move(arguments));
    done.emplace(node.get(), rule(rebuilt));
  });
  return done.at(root.get());
}

Expr substitute(const Expr& root, const Substitution& values) { return Substituter(values).apply(root); }

bool same(const Expr& a, const Expr& b) { return Comparer().same(a, b); }

std::optional<std::vector<Extent>> static_subscripts(const Expr& read) {
  std::vector<Extent> subscripts;
  for (const Expr& argument : read->arguments) {
    if (argument->op != Op::integer) return std::nullopt;
    subscripts.push_back(argument->extent);
  }
  return subscripts;
}

}  // namespace netrun::ir
