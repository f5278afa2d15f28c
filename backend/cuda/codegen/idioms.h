#pragma once

#include "ir/expr.h"

// Expressions that have a shorter form in instructions than their operations do one by one. Each function
// returns null where the expression is something else.

namespace netrun::backend::cuda {

/// The x of `0.5 * x * (1 + erf(x / sqrt(2)))`, with the factors in any order.
ir::Expr argument_of_gelu(const ir::Expr& expr);

/// The x of `1 + erf(x)`.
ir::Expr argument_of_one_plus_erf(const ir::Expr& expr);

/// The x of `a / (1 + exp(x))`, as sigmoid and SiLU have it.
ir::Expr exponent_of_logistic(const ir::Expr& expr);

/// The x of `x * (1 / (1 + exp(-x)))`.
ir::Expr argument_of_silu(const ir::Expr& expr);

/// For a `round`, perhaps clipped, that is cast to the 8-bit integer `type`: a value that gives the same
/// integer when it is rounded and saturated.
ir::Expr before_rounding(const ir::Expr& expr, Type type);

}  // namespace netrun::backend::cuda
