#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "ir/graph.h"

// A formula lowered to what the machine does: offsets instead of subscripts, and every change of type spelt
// out. It does not yet say which loops run across the lanes of a row.

namespace netrun::ir::evaluator {

/// A loop nest that stores `body` at `offset` in the output, for all values of `indices`.
struct Assignment {
  /// Indices that each run is given a value for.
  std::vector<Symbol> parameters;
  std::vector<Symbol> indices;
  Expr body;
  /// Parts of `body` to be read as something else.
  std::map<const ExprNode*, Expr> replacements;
  std::vector<Value> inputs;
  Type type = Type::f32;
  Extent offset;
};

/// A position in `Dag::extents`. An inner loop's variables come after an outer loop's.
using Variable = int;
/// A position in `Dag::scalars`.
using ScalarId = int;

/// `offset` plus a multiple of each variable.
struct Affine {
  std::int64_t offset = 0;
  std::vector<std::pair<Variable, std::int64_t>> coefficients;

  std::int64_t coefficient(Variable variable) const;
  std::int64_t at(const std::vector<std::int64_t>& values) const;
};

struct Scalar {
  enum class Kind : std::uint8_t {
    constant,   // `number`
    affine,     // `affine`
    load,       // input `operand` at `affine` plus any argument; 0 if that is outside [0, `limit`)
    store,      // argument 0 to the output, at `affine` plus any second argument
    check,      // its argument, which must lie in [0, `limit`)
    select,     // as `Op::select`
    reduce,     // argument 0 over the loop `level`, combined by the binary `op` from argument 1 on
    cast,       // as `Op::cast`
    operation,  // `op` on one or two arguments
  };

  Kind kind = Kind::constant;
  /// How it is held, so a narrow float here is really narrow.
  Type type = Type::i64;
  std::vector<ScalarId> arguments;
  Op op = Op::literal;
  double number = 0;
  Affine affine;
  int operand = -1;
  std::int64_t limit = 0;
  int level = -1;

  /// The variables that it depends on, in order.
  std::vector<Variable> variables;
  /// Otherwise it is harmless to compute where a select does not want it.
  bool may_fault = false;

  bool uses_any(const std::vector<Variable>& others) const;
};

/// One loop, and the scalars that must be computed in it but in no loop inside it.
struct Level {
  std::vector<Variable> variables;
  std::vector<ScalarId> members;
};

struct Dag {
  /// The parameters, the output's indices, then each reduction.
  static constexpr int setup_level = 0;
  static constexpr int output_level = 1;

  std::vector<std::int64_t> extents;
  std::vector<Level> levels;
  /// Arguments come first, and the store is last.
  std::vector<Scalar> scalars;
};

Dag lower(const Assignment& assignment);

}  // namespace netrun::ir::evaluator
