#include "ir/passes/raise/expansion.h"

#include <algorithm>
#include <cmath>

#include "ir/analysis.h"
#include "ir/passes/editing.h"

namespace netrun::ir {
namespace {

// Sharing can make the expansion of a few formulas as large as it likes.
constexpr int deepest_product = 6;
constexpr int most_definitions = 64;

Expr unconverted(Expr expr) {
  while (expr->op == Op::convert && is_float(expr->type) && is_float(expr->arguments[0]->type))
    expr = expr->arguments[0];
  return expr;
}

}  // namespace

Expansion::Expansion(const Graph& graph) : graph_(graph), uses_(graph), constant_(constant_values(graph)) {}

const Node* Expansion::producer(ValueId value) const {
  const bool is_known = value < std::ssize(constant_) && uses_.producer(value) >= 0;
  return is_known ? &graph_.nodes[uses_.producer(value)] : nullptr;
}

bool Expansion::is_constant(const Expr& expr) const {
  return !any_node(expr, [&](const ExprNode& part) {
    return part.op == Op::read && (part.operand >= std::ssize(constant_) || !constant_[part.operand]);
  });
}

Expr Expansion::definition(const Expr& expr) const {
  const Node* node = expr->op == Op::read ? producer(expr->operand) : nullptr;
  if (node == nullptr || node->as<Formula>() == nullptr) return nullptr;
  const auto subscripts = static_subscripts(expr);
  return subscripts ? element_at(open_formula(*node), *subscripts) : nullptr;
}

Expr Expansion::opened(Expr expr) const {
  expr = unconverted(expr);
  while (const Expr body = definition(expr)) expr = unconverted(body);
  return expr;
}

Expr Expansion::stored(Expr expr) const {
  expr = unconverted(expr);
  for (Expr body = definition(expr); body && unconverted(body)->op == Op::read; body = definition(expr))
    expr = unconverted(body);
  return expr;
}

Expr Expansion::whole(const Expr& expr) const {
  int definitions = 0;
  const std::function<Expr(const Expr&)> expand = [&](const Expr& read) {
    const Expr body = definitions <= most_definitions ? definition(read) : nullptr;
    if (!body || has_reduction(body)) return read;
    ++definitions;
    return rewrite_reads(body, expand);
  };
  const Expr result = rewrite_reads(expr, expand);
  return definitions <= most_definitions ? result : nullptr;
}

std::optional<double> Expansion::number(const Expr& expr) const {
  if (!is_constant(expr)) return std::nullopt;
  const Monomial product = monomial(expr);
  return product.powers.empty() ? std::optional(product.scale) : std::nullopt;
}

Monomial Expansion::monomial(const Expr& expr) const {
  Monomial product;
  collect(expr, 1, 0, product);
  return product;
}

void Expansion::collect(const Expr& expr, double exponent, int depth, Monomial& product) const {
  const Expr part = opened(expr);
  const std::vector<Expr>& arguments = part->arguments;
  const auto descend = [&](const Expr& inner, double power) {
    collect(inner, exponent * power, depth + 1, product);
  };
  const auto multiply = [&](double factor) { product.scale *= std::pow(factor, exponent); };
  if (part->op == Op::literal) return multiply(part->number);
  if (part->op == Op::integer && part->extent.constant())
    return multiply(static_cast<double>(part->extent.value()));
  const Node* source = part->op == Op::read ? producer(part->operand) : nullptr;
  if (const auto* constant = source == nullptr ? nullptr : source->as<Constant>();
      constant && constant->tensor.size() == 1)
    return multiply(constant->tensor.to(Type::f64).elements<double>()[0]);
  if (depth < deepest_product && is_float(part->type)) {
    if (part->op == Op::multiply || part->op == Op::divide) {
      descend(arguments[0], 1);
      return descend(arguments[1], part->op == Op::divide ? -1 : 1);
    }
    if (part->op == Op::negate && exponent == std::round(exponent)) {
      multiply(-1);
      return descend(arguments[0], 1);
    }
    // A root of a square is not what was squared.
    const auto power = part->op == Op::sqrt    ? 0.5
                       : part->op == Op::power ? number(arguments[1])
                                               : std::nullopt;
    if (power && exponent == std::round(exponent)) return descend(arguments[0], *power);
    if (const auto value =
            part->op == Op::convert || part->op == Op::cast ? number(arguments[0]) : std::nullopt)
      return multiply(*value);
  }
  const auto known =
      std::ranges::find_if(product.powers, [&](const auto& power) { return same(power.base, part); });
  if (known != product.powers.end()) {
    known->exponent += exponent;
  } else {
    product.powers.push_back({.base = part, .stored = stored(expr), .exponent = exponent});
  }
}

}  // namespace netrun::ir
