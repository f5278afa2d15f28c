#pragma once

#include <netrun/tensor.h>

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/extent.h"

namespace netrun::ir {

enum class Op : std::uint8_t {
  // Leaves.
  literal,  // `number`, of any type but i64, where it is an `integer`
  integer,  // `extent`, an i64
  // Input `operand` of the node, at the subscripts in `arguments` (i64), which are in range when evaluated.
  read,
  // Argument 0 if it lies in [0, `extent`); otherwise the run reports a fault and this gives 0.
  checked_index,
  // Argument 1 if argument 0, else argument 2. Only the chosen side is evaluated.
  select,
  // Argument 0 over all `indices`; floats accumulate in f32 at least. Booleans use max (any) and min (all).
  reduce_sum,
  reduce_prod,
  reduce_max,
  reduce_min,
  // Both change the type. `cast` rounds to it (to nearest even; fp8 saturates; floats become integers
  // toward zero, saturating, with NaN as 0; integers wrap). `convert` may keep a narrow float in f32.
  cast,
  convert,
  // The rest take arguments of one type. Integers wrap, and their division by zero gives 0.
  negate,
  abs,
  sign,
  logical_not,
  exp,
  log,
  sqrt,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  erf,
  floor,
  ceil,
  round,  // half to even
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  floor_modulo,
  power,
  minimum,
  maximum,  // NaN passes through
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,  // the first three also on booleans; both sides run
  equal,
  not_equal,
  less,
  less_equal,
};

std::string_view to_string(Op op);
std::optional<Op> parse_op(std::string_view name);
bool is_reduction(Op op);
bool is_unary(Op op);
bool is_binary(Op op);
bool is_comparison(Op op);

struct ExprNode;
/// An immutable scalar expression. Equal pointers are one value, to be computed once.
using Expr = std::shared_ptr<const ExprNode>;

/// f16, bf16 and fp8 values are held in f32: only `cast`, and storing a formula's result, round them.
struct ExprNode {
  Op op = Op::literal;
  Type type = Type::f32;
  std::vector<Expr> arguments;
  double number = 0;
  Extent extent;
  int operand = -1;
  std::vector<Symbol> indices;
};

// The builders simplify: arithmetic on `integer`s gives an `integer`, comparisons and checks that ranges
// decide disappear, and so does a select on a literal. Arguments of the wrong type are a `std::logic_error`.

Expr literal(double number, Type type);
Expr integer(const Extent& extent);
/// The one element of `scalar`.
Expr literal(const Tensor& scalar);
Expr checked_index(const Expr& index, const Extent& extent);
/// Wraps each subscript that is not provably inside `shape` in a `checked_index`.
Expr read(int operand, Type type, const Shape& shape, std::vector<Expr> subscripts);
/// For subscripts that the caller knows to be in range.
Expr read(int operand, Type type, std::span<const Extent> subscripts);
/// Drops the checks in either side that `condition` makes needless, as in `x[i] if 0 <= i and i < n else 0`.
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr reduce(Op op, std::vector<Symbol> indices, const Expr& body);
Expr cast(const Expr& value, Type type);
Expr convert(const Expr& value, Type type);
Expr unary(Op op, const Expr& a);
Expr binary(Op op, const Expr& a, const Expr& b);

/// Builds a node like `node` over other arguments.
Expr rebuild(const ExprNode& node, std::vector<Expr> arguments);

/// Calls `visitor` once on each distinct node, arguments first.
void visit(const Expr& root, const std::function<void(const Expr&)>& visitor);

/// Rebuilds through the builders, arguments first and each distinct node once, and passes every rebuilt
/// node to `rule`, which returns it or a replacement.
Expr rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rule);

/// Replaces free symbols, in the extents of reductions too. Every reduction gets fresh indices.
Expr substitute(const Expr& root, const Substitution& values);

/// Whether two expressions have the same structure and free symbols.
bool same(const Expr& a, const Expr& b);

/// The subscripts of a read, if none depends on data or needs a check.
std::optional<std::vector<Extent>> static_subscripts(const Expr& read);

}  // namespace netrun::ir
