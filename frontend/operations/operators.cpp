#include "frontend/operations/operators.h"

#include <algorithm>
#include <map>

#include "frontend/operations/scalars.h"
#include "ir/limits.h"

namespace netrun::frontend {
namespace {

using ir::Op;

Value equal(Recorder& recorder, const Value& a, const Value& b) {
  if (is_numeric(a) && is_numeric(b)) return elementwise(recorder, Op::equal, "==", {a, b});
  if (!a.is<List>() || !b.is<List>()) {
    const bool compares_elements = a.is<TensorValue>() || b.is<TensorValue>();
    if (compares_elements && !a.is<None>() && !b.is<None>()) fail_operands("==", {a, b});
    return is_same_value(a, b);
  }
  const Values& left = a.as<List>()->items();
  const Values& right = b.as<List>()->items();
  Value result = left.size() == right.size();
  for (std::size_t i = 0; i < left.size() && truth_of(result) != false; ++i) {
    result = logical_operator(recorder, "and", result, equal(recorder, left[i], right[i]));
  }
  return result;
}

Value contains(Recorder& recorder, const Value& whole, const Value& part) {
  if (whole.is<std::string>() && part.is<std::string>()) {
    return whole.as<std::string>()->find(*part.as<std::string>()) != std::string::npos;
  }
  if (!whole.is<List>()) fail_operands("in", {part, whole});
  Value result = false;
  for (const Value& item : whole.as<List>()->items()) {
    result = logical_operator(recorder, "or", result, equal(recorder, part, item));
  }
  return result;
}

template <class Sequence>
Sequence joined(Sequence a, const Sequence& b) {
  check_length(a.size() + b.size());
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// `length` is that of `part`, as `check_length` counts it.
template <class Sequence>
Sequence repeated(const Sequence& part, std::size_t length, const Value& times) {
  const std::int64_t count =
      std::clamp<std::int64_t>(as_integer(times, "a repeat count"), 0, limits::length + 1);
  check_length(count * length);
  Sequence result;
  for (auto left = count; left > 0 && length > 0; --left)
    result.insert(result.end(), part.begin(), part.end());
  return result;
}

std::optional<Value> on_sequences(const std::string& op, const Value& a, const Value& b) {
  const auto* list = a.as<List>();
  const auto* text = a.as<std::string>();
  if (op == "+" && list != nullptr && b.is<List>()) return List(joined(list->items(), b.as<List>()->items()));
  if (op == "+" && text != nullptr && b.is<std::string>()) return joined(*text, *b.as<std::string>());
  if (op == "*" && list != nullptr && b.is<ir::Extent>())
    return List(repeated(list->items(), list->bulk(), b));
  if (op == "*" && text != nullptr && b.is<ir::Extent>()) return repeated(*text, text->size(), b);
  if (op == "*" && a.is<ir::Extent>() && (b.is<List>() || b.is<std::string>())) return on_sequences(op, b, a);
  return std::nullopt;
}

/// The one element of an operand of `and`, `or` or `not`.
Value single_truth(Recorder& recorder, const std::string& op, const Value& value) {
  const TensorValue* tensor = value.as<TensorValue>();
  if (tensor == nullptr) return value;
  if (!tensor->shape.empty())
    fail(failure(message::tensor_logic, op, describe(value)), "'&', '|' and '~' work on each element");
  return recorder.read(*tensor, {});
}

}  // namespace

bool is_same_value(const Value& a, const Value& b) {
  if (a.index() != b.index()) return false;
  if (const auto* scalar = a.as<Scalar>()) return scalar->expr == b.as<Scalar>()->expr;
  if (const auto* tensor = a.as<TensorValue>()) return tensor->id == b.as<TensorValue>()->id;
  if (const auto* layer = a.as<Layer>()) return layer->statement == b.as<Layer>()->statement;
  if (const auto* module = a.as<Module>()) return module->file == b.as<Module>()->file;
  if (a.is<Scope>() && a.as<Scope>()->weights != b.as<Scope>()->weights) return false;
  if (const auto* list = a.as<List>()) {
    const Values& others = b.as<List>()->items();
    return std::equal(list->items().begin(), list->items().end(), others.begin(), others.end(),
                      is_same_value);
  }
  return to_text(a) == to_text(b);
}

Value elementwise(Recorder& recorder, Op op, std::string_view name, const Values& operands) {
  if (!std::all_of(operands.begin(), operands.end(), is_numeric)) fail_operands(name, operands);
  return recorder.map(operands, [&](const Values& elements) { return apply(recorder, op, name, elements); });
}

Value unary_operator(Recorder& recorder, const std::string& op, const Value& a) {
  if (op == "not") {
    if (const std::optional<bool> truth = truth_of(a)) return !*truth;
    const Scalar condition = to_condition(single_truth(recorder, op, a));
    return Scalar{ir::unary(Op::logical_not, condition.expr), condition.origin, condition.height};
  }
  if (!is_numeric(a)) fail_operands(op, {a});
  if (op == "+") return a;
  if (op == "-") return elementwise(recorder, Op::negate, op, {a});
  const Type type = typing_of(a).type;
  if (is_float(type)) fail_operands(op, {a});
  if (type == Type::boolean)
    return recorder.map({a}, [&](const Values& bit) { return unary_operator(recorder, "not", bit[0]); });
  const Value ones = ir::Extent(-1);
  return elementwise(recorder, Op::bit_xor, op, {a, is_unsigned(type) ? convert(ones, type) : ones});
}

Value binary_operator(Recorder& recorder, const std::string& op, const Value& a, const Value& b) {
  static const std::map<std::string, Op> operations{
      {"+", Op::add},           {"-", Op::subtract},     {"*", Op::multiply},    {"/", Op::divide},
      {"//", Op::floor_divide}, {"%", Op::floor_modulo}, {"**", Op::power},      {"&", Op::bit_and},
      {"|", Op::bit_or},        {"^", Op::bit_xor},      {"<<", Op::shift_left}, {"<", Op::less},
      {"<=", Op::less_equal},   {">>", Op::shift_right}, {"!=", Op::not_equal}};
  if (op == "==") return equal(recorder, a, b);
  if (op == "!=" && !(is_numeric(a) && is_numeric(b)))
    return unary_operator(recorder, "not", equal(recorder, a, b));
  if (op == "is" || op == "is not") return is_same_value(a, b) == (op == "is");
  if (op == "in") return contains(recorder, b, a);
  if (op == "not in") return unary_operator(recorder, "not", contains(recorder, b, a));
  if (op == ">" || op == ">=")
    return elementwise(recorder, op == ">" ? Op::less : Op::less_equal, op, {b, a});
  if (std::optional<Value> result = on_sequences(op, a, b)) return *result;
  if ((op == "//" || op == "%") && a.is<ir::Extent>() && b.is<ir::Extent>()) {
    recorder.require(to_condition(b).expr, [] { return failure(message::division_by_zero); });
  }
  return elementwise(recorder, operations.at(op), op, {a, b});
}

Value logical_operator(Recorder& recorder, const std::string& op, const Value& a, const Value& b) {
  const bool is_and = op == "and";
  if (const std::optional<bool> truth = truth_of(a)) return *truth == is_and ? b : a;
  if (is_numeric(b) && (typing_of(a).type != Type::boolean || typing_of(b).type != Type::boolean)) {
    // As in Python, the result is one of the operands.
    const Value left = single_truth(recorder, op, a);
    const Value right = single_truth(recorder, op, b);
    return choose(recorder, left, is_and ? right : left, is_and ? left : right);
  }
  const std::optional<bool> second = truth_of(b);
  const Scalar result =
      short_circuit(is_and, single_truth(recorder, op, a), second ? *second : single_truth(recorder, op, b));
  const bool decided = result.origin == Origin::number && result.expr->op == Op::literal;
  return decided ? Value(result.expr->number != 0) : result;
}

}  // namespace netrun::frontend
