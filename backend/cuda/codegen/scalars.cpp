#include "backend/cuda/codegen/scalars.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace netrun::backend::cuda {
namespace {

using ir::Op;

/// Empty unless the C++ operator does just what `op` does.
std::string_view infix_operator(Op op, Type type) {
  switch (op) {
    case Op::add:
      return is_float(type) ? "+" : "";
    case Op::subtract:
      return is_float(type) ? "-" : "";
    case Op::multiply:
      return is_float(type) ? "*" : "";
    case Op::divide:
      return is_float(type) ? "/" : "";
    case Op::bit_and:
      return "&";
    case Op::bit_or:
      return "|";
    case Op::bit_xor:
      return "^";
    case Op::equal:
      return "==";
    case Op::not_equal:
      return "!=";
    case Op::less:
      return "<";
    case Op::less_equal:
      return "<=";
    default:
      return "";
  }
}

bool is_rounding(Op op) { return op == Op::floor || op == Op::ceil || op == Op::round; }
bool is_transcendental(Op op) { return op >= Op::exp && op <= Op::erf; }

/// A function of CUDA's math library, or of `kernels/arithmetic.cuh`.
std::string function_name(Op op, Type type) {
  if (is_float(type)) {
    if (op == Op::abs) return "fabs";
    if (op == Op::round) return "rint";
    if (op == Op::power) return "pow";
    if (is_rounding(op) || is_transcendental(op)) return std::string(to_string(op));
  }
  return fmt::format("op::{}", to_string(op));
}

}  // namespace

std::string storage_name(Type type) { return type == Type::boolean ? "bool" : std::string(to_string(type)); }

std::string compute_name(Type type) { return storage_name(compute_type(type)); }

std::string integer_text(std::int64_t value) {
  if (value == std::numeric_limits<std::int64_t>::min()) return "i64(1ULL << 63)";
  return fmt::format("{}LL", value);
}

std::string literal_text(double number, Type type) {
  if (type == Type::boolean) return number != 0 ? "true" : "false";
  if (type == Type::f64) {
    if (std::isfinite(number)) return fmt::format("{:#}", number);
    return fmt::format("__longlong_as_double({:#x}ULL)", std::bit_cast<std::uint64_t>(number));
  }
  if (is_float(type)) {
    const auto single = static_cast<float>(number);
    if (std::isfinite(single)) return fmt::format("{:#}f", single);
    return fmt::format("__uint_as_float({:#x}U)", std::bit_cast<std::uint32_t>(single));
  }
  return fmt::format("{}({:.0f}{})", storage_name(type), number,
                     number > 0 && type == Type::u64 ? "ULL" : "");
}

std::string conversion_text(const ir::ExprNode& node, const std::string& argument) {
  const std::string held = compute_name(node.type);
  if (node.op == Op::convert || compute_type(node.type) == node.type) {
    return fmt::format("cast_to<{}>({})", held, argument);
  }
  return fmt::format("{}(cast_to<{}>({}))", held, storage_name(node.type), argument);
}

std::string operation_text(Op op, Type type, std::span<const std::string> arguments) {
  if (const std::string_view infix = infix_operator(op, type); !infix.empty()) {
    return fmt::format("{} {} {}", arguments[0], infix, arguments[1]);
  }
  if (op == Op::logical_not) return "!" + arguments[0];
  if (op == Op::negate && is_float(type)) return fmt::format("-({})", arguments[0]);
  if (is_rounding(op) && !is_float(type)) return arguments[0];
  return fmt::format("{}({})", function_name(op, type), fmt::join(arguments, ", "));
}

double instruction_count(Op op, Type type) {
  const double width = size_of(type) == 8 ? 3 : 1;
  if (op == Op::power || op == Op::floor_divide || op == Op::floor_modulo) return 40 * width;
  if (op == Op::divide || op == Op::sqrt || op == Op::exp) return 8 * width;
  if (is_transcendental(op)) return 20 * width;
  // Most products fuse with the sum that follows.
  return op == Op::multiply ? 0.25 * width : width;
}

ir::Expr identity_of(Op reduction, Type type) {
  return ir::reduce(reduction, {ir::Symbol::index("none", 0)}, ir::literal(0, type));
}

}  // namespace netrun::backend::cuda
