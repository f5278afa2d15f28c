#include "backend/cuda/codegen/idioms.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

namespace netrun::backend::cuda {
namespace {

using ir::Expr;
using ir::Op;

/// Past conversions among the floats that are held in f32, which change nothing.
Expr unconverted(const Expr& expr) {
  const bool is_idle =
      expr->op == Op::convert && compute_type(expr->arguments[0]->type) == compute_type(expr->type);
  return is_idle ? unconverted(expr->arguments[0]) : expr;
}

bool is_one(const Expr& expr) {
  return unconverted(expr)->op == Op::literal && unconverted(expr)->number == 1;
}

/// A product, as its literal part and the rest.
struct Factors {
  double scale = 1;
  std::vector<Expr> others;
};

void collect_factors(const Expr& whole, Factors& factors) {
  // Sharing can make a product of few nodes as long as it likes.
  constexpr std::size_t most_others = 2;
  const Expr expr = unconverted(whole);
  if (expr->op == Op::literal) {
    factors.scale *= expr->number;
  } else if (expr->op == Op::multiply && factors.others.size() <= most_others) {
    for (const Expr& argument : expr->arguments) collect_factors(argument, factors);
  } else if (expr->op == Op::divide && unconverted(expr->arguments[1])->op == Op::literal) {
    factors.scale /= unconverted(expr->arguments[1])->number;
    collect_factors(expr->arguments[0], factors);
  } else {
    factors.others.push_back(expr);
  }
}

Factors factors_of(const Expr& expr) {
  Factors factors;
  collect_factors(expr, factors);
  return factors;
}

}  // namespace

Expr argument_of_gelu(const Expr& expr) {
  if (expr->op != Op::multiply) return nullptr;
  const Factors outer = factors_of(expr);
  if (outer.scale != 0.5 || outer.others.size() != 2) return nullptr;
  for (const int side : {0, 1}) {
    const Expr& x = outer.others[side];
    const Expr argument = argument_of_one_plus_erf(outer.others[1 - side]);
    if (!argument) continue;
    const Factors inner = factors_of(argument);
    const bool is_over_root_two = std::abs(inner.scale * std::numbers::sqrt2 - 1) < 1e-6;
    if (is_over_root_two && inner.others.size() == 1 && ir::same(inner.others[0], x)) return x;
  }
  return nullptr;
}

Expr argument_of_one_plus_erf(const Expr& expr) {
  if (expr->op != Op::add || compute_type(expr->type) != Type::f32) return nullptr;
  for (const int side : {0, 1}) {
    const Expr other = unconverted(expr->arguments[1 - side]);
    if (is_one(expr->arguments[side]) && other->op == Op::erf) return other->arguments[0];
  }
  return nullptr;
}

Expr exponent_of_logistic(const Expr& expr) {
  if (expr->op != Op::divide || compute_type(expr->type) != Type::f32) return nullptr;
  const Expr sum = unconverted(expr->arguments[1]);
  if (sum->op != Op::add) return nullptr;
  for (const int side : {0, 1}) {
    const Expr other = unconverted(sum->arguments[1 - side]);
    if (is_one(sum->arguments[side]) && other->op == Op::exp) return unconverted(other->arguments[0]);
  }
  return nullptr;
}

Expr argument_of_silu(const Expr& expr) {
  if (expr->op != Op::multiply) return nullptr;
  for (const int side : {0, 1}) {
    const Expr x = unconverted(expr->arguments[side]);
    const Expr sigmoid = unconverted(expr->arguments[1 - side]);
    const Expr exponent = exponent_of_logistic(sigmoid);
    if (exponent && is_one(sigmoid->arguments[0]) && exponent->op == Op::negate &&
        ir::same(unconverted(exponent->arguments[0]), x))
      return x;
  }
  return nullptr;
}

Expr before_rounding(const Expr& expr, Type type) {
  const Expr value = unconverted(expr);
  if (value->op == Op::round) return value->arguments[0];
  if (value->op != Op::minimum && value->op != Op::maximum) return nullptr;
  const Expr& limit = value->arguments[1];
  if (limit->op != Op::literal || limit->number != std::rint(limit->number)) return nullptr;
  const Expr inner = before_rounding(value->arguments[0], type);
  if (!inner) return nullptr;
  const double lowest = type == Type::i8 ? -128 : 0;
  const bool saturation_does_it =
      value->op == Op::maximum ? limit->number <= lowest : limit->number >= lowest + 255;
  // Clipping at an integer commutes with rounding.
  return saturation_does_it ? inner : ir::binary(value->op, ir::convert(inner, limit->type), limit);
}

}  // namespace netrun::backend::cuda
