#include "frontend/operations/scalars.h"

#include <algorithm>
#include <cmath>

#include "frontend/operations/numbers.h"
#include "ir/elements.h"
#include "ir/limits.h"

namespace netrun::frontend {
namespace {

using ir::Op;

Scalar over(const Values& operands, ir::Expr expr, Origin origin) {
  int height = 0;
  for (const Value& operand : operands) {
    if (const auto* scalar = operand.as<Scalar>()) height = std::max(height, scalar->height);
  }
  if (height >= limits::formula_depth)
    fail(message::past_limit, "this formula", limits::formula_depth, "operations in a row");
  return {std::move(expr), origin, height + 1};
}

Type wider_float(Type a, Type b) {
  if (a != b && size_of(a) == size_of(b)) return Type::f32;
  return size_of(a) < size_of(b) ? b : a;
}

/// As in NumPy: the smallest type that holds both.
Type wider_integer(Type a, Type b) {
  if (a == Type::boolean || b == Type::boolean) return a == Type::boolean ? b : a;
  if (is_unsigned(a) == is_unsigned(b)) return size_of(a) < size_of(b) ? b : a;
  const std::size_t bytes =
      is_unsigned(a) ? std::max(2 * size_of(a), size_of(b)) : std::max(size_of(a), 2 * size_of(b));
  for (const Type type : {Type::i16, Type::i32, Type::i64}) {
    if (size_of(type) >= bytes) return type;
  }
  fail(message::no_common_type, to_string(a), to_string(b));
}

Typing join(const Typing& a, const Typing& b) {
  if (a.origin != b.origin) return a.origin < b.origin ? b : a;
  return {is_float(a.type) ? wider_float(a.type, b.type) : wider_integer(a.type, b.type), a.origin};
}

ir::Expr operand_as(const Value& element, Type type) {
  check_fits(element, type);
  return convert(element, type).expr;
}

bool needs_float(Op op) { return op == Op::divide || (op >= Op::exp && op <= Op::erf); }

bool suits(Op op, Type type) {
  if (op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor) return !is_float(type);
  if (op == Op::shift_left || op == Op::shift_right) return is_integer(type);
  return type != Type::boolean || ir::is_comparison(op) || op == Op::minimum || op == Op::maximum;
}

/// Whether this is a number that a narrow float holds only roughly, such as 0.1 in f16.
bool is_held_roughly(const Value& element, Type type) {
  const std::optional<double> number = number_of(element);
  if (!number || compute_type(type) == type || !is_float(type)) return false;
  const double held = ir::rounded_to(type, *number);
  return std::isnormal(held) && held != *number;
}

/// Only integers and indices are known well enough to tell.
bool can_be_negative(const Value& element) {
  if (const auto* extent = element.as<ir::Extent>()) return extent->bounds().min < 0;
  const auto* scalar = element.as<Scalar>();
  return scalar != nullptr && scalar->expr->op == Op::integer && scalar->expr->extent.bounds().min < 0;
}

ir::Expr build(Op op, const Values& elements, Type type) {
  const ir::Expr a = operand_as(elements.front(), type);
  if (elements.size() == 1) {
    const bool rounds = op == Op::floor || op == Op::ceil || op == Op::round;
    return rounds && !is_float(type) ? a : ir::unary(op, a);
  }
  const ir::Expr b = operand_as(elements.back(), type);
  // Narrow floats are computed with more bits, in which an f16 tensor's 0.1 would not equal the literal 0.1.
  if (ir::is_comparison(op) &&
      (is_held_roughly(elements.front(), type) || is_held_roughly(elements.back(), type)))
    return ir::binary(op, ir::cast(a, type), ir::cast(b, type));
  if (op == Op::power && is_integer(type) && can_be_negative(elements.back())) fail(message::negative_power);
  if ((op == Op::shift_left || op == Op::shift_right) && number_of(elements.back()).value_or(0) < 0)
    fail(message::negative_shift);
  const std::optional<double> exponent = op == Op::power ? number_of(elements.back()) : std::nullopt;
  if (exponent == 2) return ir::binary(Op::multiply, a, a);
  if (exponent == 3) return ir::binary(Op::multiply, ir::binary(Op::multiply, a, a), a);
  if (exponent == 0.5) return ir::unary(Op::sqrt, a);
  return ir::binary(op, a, b);
}

Origin condition_origin(const Values& operands) {
  const auto is_number = [](const Value& value) { return typing_of(value).origin == Origin::number; };
  return std::all_of(operands.begin(), operands.end(), is_number) ? Origin::number : Origin::tensor;
}

}  // namespace

bool is_element(const Value& value) {
  return value.is<Scalar>() || value.is<ir::Extent>() || value.is<double>() || value.is<bool>();
}

Scalar as_scalar(const Value& value, std::string_view what) {
  if (!is_element(value)) fail_kind(what, "a single number", value);
  if (const auto* scalar = value.as<Scalar>()) return *scalar;
  return {convert(value, typing_of(value).type).expr, Origin::number};
}

Typing typing_of(const Value& value) {
  if (const auto* scalar = value.as<Scalar>()) return {scalar->expr->type, scalar->origin};
  if (const auto* tensor = value.as<TensorValue>()) return {tensor->type, tensor->origin};
  if (!is_element(value)) fail_kind("an operand", "a tensor", value);
  return {value.is<double>() ? Type::f32 : value.is<bool>() ? Type::boolean : Type::i64, Origin::number};
}

Typing common_typing(const Recorder& recorder, const Values& operands, bool needs_float) {
  std::optional<Typing> floats;
  std::optional<Typing> integers;
  bool has_integer = false;
  Origin origin = Origin::number;
  for (const Value& operand : operands) {
    const Typing typing = typing_of(operand);
    std::optional<Typing>& joined = is_float(typing.type) ? floats : integers;
    joined = joined ? join(*joined, typing) : typing;
    has_integer |= is_integer(typing.type);
    origin = std::max(origin, typing.origin);
  }
  if (!floats && !needs_float) {
    return {has_integer && integers.value().type == Type::boolean ? Type::i64 : integers.value().type,
            origin};
  }
  if (recorder.annotations.precision && !recorder.in_library && origin != Origin::number) {
    return {*recorder.annotations.precision};
  }
  if (floats && floats->origin == Origin::weight && origin == Origin::tensor)
    return {recorder.default_float()};
  return {floats ? floats->type : Type::f32, origin};
}

void check_fits(const Value& element, Type type) {
  const std::optional<double> number = element.is<ir::Extent>() ? number_of(element) : std::nullopt;
  if (number && is_integer(type) && type != Type::i64 && ir::rounded_to(type, *number) != *number) {
    fail(message::literal_range, to_text(element), to_string(type));
  }
}

Scalar convert(const Value& element, Type type) {
  if (const auto* scalar = element.as<Scalar>())
    return over({element}, ir::convert(scalar->expr, type), Origin::tensor);
  if (const auto* extent = element.as<ir::Extent>()) return {ir::convert(ir::integer(*extent), type)};
  const std::optional<double> number = number_of(element);
  if (!number) fail_kind("an operand", "a tensor", element);
  return {ir::convert(ir::literal(*number, Type::f64), type)};
}

Scalar cast(const Value& element, Type type) {
  const Scalar exact = convert(element, element.is<double>() ? Type::f64 : typing_of(element).type);
  return {ir::cast(exact.expr, type), Origin::tensor, exact.height};
}

Scalar to_condition(const Value& element) {
  Scalar condition = as_scalar(element, "a condition");
  const Type type = condition.expr->type;
  if (type != Type::boolean) condition.expr = ir::binary(Op::not_equal, condition.expr, ir::literal(0, type));
  return {condition.expr, condition_origin({element}), condition.height};
}

Scalar run_time_truth(Recorder& recorder, const Value& condition) {
  const auto* tensor = condition.as<TensorValue>();
  if (tensor == nullptr) return to_condition(condition);
  if (ir::volume(tensor->shape) != 1) {
    fail(failure(message::wrong_value, "a condition", "one truth value", describe(condition)),
         "'any' and 'all' make one of many, and 'where(condition, a, b)' chooses each element");
  }
  return to_condition(recorder.read(*tensor, std::vector(tensor->shape.size(), Scalar{ir::integer(0)})));
}

bool is_count_from_data(const Value& value) {
  if (const auto* scalar = value.as<Scalar>()) return is_integer(scalar->expr->type);
  const auto* tensor = value.as<TensorValue>();
  return tensor != nullptr && is_integer(tensor->type) && tensor->shape.empty() && !tensor->contents;
}

Value apply(const Recorder& recorder, Op op, std::string_view name, const Values& elements) {
  if (std::optional<Value> result = calculate(op, elements)) return *result;
  if (!std::all_of(elements.begin(), elements.end(), is_element)) fail_operands(name, elements);
  const Typing typing = common_typing(recorder, elements, needs_float(op));
  if (!suits(op, typing.type)) fail_operands(name, elements);
  return over(elements, build(op, elements, typing.type),
              ir::is_comparison(op) ? condition_origin(elements) : typing.origin);
}

Scalar choose(const Recorder& recorder, const Value& condition, const Value& a, const Value& b) {
  const Scalar test = to_condition(condition);
  const Typing typing = common_typing(recorder, {a, b});
  return over({test, a, b}, ir::select(test.expr, operand_as(a, typing.type), operand_as(b, typing.type)),
              typing.origin);
}

Scalar short_circuit(bool is_and, const Value& a, const Value& b) {
  const Scalar left = to_condition(a);
  const Scalar right = to_condition(b);
  const Origin origin = std::max(left.origin, right.origin);
  if (!has_reads(right.expr)) {
    return over({left, right}, ir::binary(is_and ? Op::bit_and : Op::bit_or, left.expr, right.expr), origin);
  }
  const ir::Expr decided = ir::literal(is_and ? 0 : 1, Type::boolean);
  return over({left, right},
              ir::select(left.expr, is_and ? right.expr : decided, is_and ? decided : right.expr), origin);
}

Scalar reduce(const Recorder& recorder, const std::string& name, const std::vector<ir::Symbol>& indices,
              const Value& element) {
  if (name == "any" || name == "all") {
    const ir::Expr body = to_condition(element).expr;
    return over({element}, ir::reduce(name == "any" ? Op::reduce_max : Op::reduce_min, indices, body),
                Origin::tensor);
  }
  Typing typing = common_typing(recorder, {element}, name == "mean");
  if (name == "mean") {
    const Type wide = compute_type(typing.type);
    const ir::Extent count = ir::volume(ir::shape_of(indices));
    const ir::Expr total = ir::reduce(Op::reduce_sum, indices, convert(element, wide).expr);
    return over({element}, ir::convert(ir::binary(Op::divide, total, convert(count, wide).expr), typing.type),
                typing.origin);
  }
  const Op op = name == "sum"    ? Op::reduce_sum
                : name == "prod" ? Op::reduce_prod
                : name == "max"  ? Op::reduce_max
                                 : Op::reduce_min;
  if (typing.type == Type::boolean && (op == Op::reduce_sum || op == Op::reduce_prod))
    typing.type = Type::i64;
  return over({element}, ir::reduce(op, indices, convert(element, typing.type).expr), typing.origin);
}

void fail_operands(std::string_view name, const Values& operands) {
  std::string described;
  std::string hint;
  for (const Value& operand : operands) {
    const Scalar* scalar = operand.as<Scalar>();
    described += described.empty() ? "" : " and ";
    described +=
        scalar != nullptr ? fmt::format("{} elements", to_string(scalar->expr->type)) : describe(operand);
    if (operand.is<Scope>()) hint = "'param(scope, shape)' reads a weight";
    if (operand.is<List>()) hint = "'tensor(list, type)' makes a tensor of a list";
  }
  fail(failure(message::wrong_operands, name, described), hint);
}

}  // namespace netrun::frontend
