#include <algorithm>
#include <array>

#include "ir/expr.h"

namespace netrun::ir {
namespace {

// In the order of `Op`. Engine files hold these names, so they never change.
constexpr auto op_names = std::to_array<std::string_view>(
    {"literal",      "integer",    "read",        "checked_index", "select",    "reduce_sum",
     "reduce_prod",  "reduce_max", "reduce_min",  "cast",          "convert",   "negate",
     "abs",          "sign",       "logical_not", "exp",           "log",       "sqrt",
     "sin",          "cos",        "tan",         "asin",          "acos",      "atan",
     "sinh",         "cosh",       "tanh",        "erf",           "floor",     "ceil",
     "round",        "add",        "subtract",    "multiply",      "divide",    "floor_divide",
     "floor_modulo", "power",      "minimum",     "maximum",       "bit_and",   "bit_or",
     "bit_xor",      "shift_left", "shift_right", "equal",         "not_equal", "less",
     "less_equal"});
static_assert(op_names.size() == static_cast<std::size_t>(Op::less_equal) + 1);

}  // namespace

std::string_view to_string(Op op) { return op_names[static_cast<std::size_t>(op)]; }

std::optional<Op> parse_op(std::string_view name) {
  const auto* found = std::find(op_names.begin(), op_names.end(), name);
  if (found == op_names.end()) return std::nullopt;
  return static_cast<Op>(found - op_names.begin());
}

bool is_reduction(Op op) { return op >= Op::reduce_sum && op <= Op::reduce_min; }
bool is_unary(Op op) { return op >= Op::negate && op <= Op::round; }
bool is_binary(Op op) { return op >= Op::add; }
bool is_comparison(Op op) { return op >= Op::equal; }

}  // namespace netrun::ir
