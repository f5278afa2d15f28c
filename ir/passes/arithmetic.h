#pragma once

#include "ir/expr.h"

// Short names for the passes that write formulas of their own.
namespace netrun::ir {

inline Expr plus(const Expr& a, const Expr& b) { return binary(Op::add, a, b); }
inline Expr minus(const Expr& a, const Expr& b) { return binary(Op::subtract, a, b); }
inline Expr times(const Expr& a, const Expr& b) { return binary(Op::multiply, a, b); }
inline Expr below(const Expr& a, const Expr& b) { return binary(Op::less, a, b); }
inline Expr at_most(const Expr& a, const Expr& b) { return binary(Op::less_equal, a, b); }

inline Expr f32_literal(double number) { return literal(number, Type::f32); }
inline Expr to_f32(const Expr& value) { return convert(value, Type::f32); }
inline Expr to_i64(const Expr& value) { return convert(value, Type::i64); }

/// Joins `term` to a `total` that starts as null.
inline void accumulate(Expr& total, const Expr& term, Op op = Op::add) {
  total = total ? binary(op, total, term) : term;
}

}  // namespace netrun::ir
