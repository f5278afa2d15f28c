#include "ir/passes/raise/expansion.h"

#include <algorithm>
#include <cmath>

#include "ir/analysis.h"
#include "ir/elements.h"
#include "ir/passes/editing.h"

namespace netrun::ir {
namespace {

// Sharing can make the expansion of a few formulas as large as it likes.
constexpr int deepest_product = 6;
constexpr int most_definitions = 64;

bool is_whole(double number) { return number == std::round(number); }

/// A conversion from f64 stays, since it is how a cast to f32 is written.
Expr unconverted(Expr expr) {
  while (expr->op == Op::convert && is_float(expr->type) && is_float(expr->arguments[0]->type) &&
         expr->arguments[0]->type != Type::f64)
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

/// The exponent is a whole number.
void Expansion::collect(const Expr& expr, double exponent, int depth, Monomial& product) const {
  const Expr part = opened(expr);
  if (const std::optional<double> value = plain_number(part)) {
    product.scale *= std::pow(*value, exponent);
    return;
  }
  if (depth < deepest_product && is_float(part->type) && take_apart(*part, exponent, depth + 1, product))
    return;
  // x / x is not 1 where x is 0.
  const auto known = std::ranges::find_if(product.powers, [&](const Monomial::Power& power) {
    return (power.exponent < 0) == (exponent < 0) && same(power.base, part);
  });
  if (known != product.powers.end()) {
    known->exponent += exponent;
  } else {
    product.powers.push_back({.base = part, .stored = stored(expr), .exponent = exponent});
  }
}

bool Expansion::take_apart(const ExprNode& part, double exponent, int depth, Monomial& product) const {
  const std::vector<Expr>& arguments = part.arguments;
  if (part.op == Op::multiply || part.op == Op::divide || part.op == Op::negate) {
    collect(arguments[0], exponent, depth, product);
    collect(part.op == Op::negate ? literal(-1, part.type) : arguments[1],
            part.op == Op::divide ? -exponent : exponent, depth, product);
    return true;
  }
  const auto power = part.op == Op::sqrt ? 0.5 : part.op == Op::power ? number(arguments[1]) : std::nullopt;
  if (!power) return false;
  if (is_whole(*power)) {
    collect(arguments[0], exponent * *power, depth, product);
  } else if (const std::optional<double> value = number(arguments[0])) {
    product.scale *= std::pow(std::pow(*value, *power), exponent);
  } else {
    // Neither the root of a square nor the square of a root is what it began with.
    if (is_whole(exponent * *power)) return false;
    product.powers.push_back({opened(arguments[0]), stored(arguments[0]), exponent * *power});
  }
  return true;
}

std::optional<double> Expansion::plain_number(const Expr& part) const {
  if (part->op == Op::literal) return part->number;
  if (part->op == Op::integer) return part->extent.constant();
  if (is_float(part->type) && (part->op == Op::convert || part->op == Op::cast)) {
    const std::optional<double> value = number(part->arguments[0]);
    return value && part->op == Op::cast ? rounded_to(part->type, *value) : value;
  }
  const Node* source = part->op == Op::read ? producer(part->operand) : nullptr;
  const Constant* constant = source != nullptr ? source->as<Constant>() : nullptr;
  if (constant == nullptr || constant->tensor.size() != 1) return std::nullopt;
  return constant->tensor.to(Type::f64).elements<double>()[0];
}

}  // namespace netrun::ir
