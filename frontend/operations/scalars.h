#pragma once

#include "frontend/recorder.h"

// The rules for types, and operations on single elements: numbers, extents and `Scalar`s. Operations on
// tensors are these, under `Recorder::map`.

namespace netrun::frontend {

struct Typing {
  Type type = Type::f32;
  Origin origin = Origin::tensor;
};

bool is_element(const Value& value);
inline bool is_numeric(const Value& value) { return is_element(value) || value.is<TensorValue>(); }
/// A tensor's shape, and none for anything else.
inline ir::Shape extents_of(const Value& value) {
  return value.is<TensorValue>() ? value.as<TensorValue>()->shape : ir::Shape{};
}
/// Whether it is an element, or a tensor with no axes.
inline bool is_single(const Value& value) { return is_numeric(value) && extents_of(value).empty(); }
/// Whether `value` is one integer that only the run knows, as opposed to an extent or a shape tensor.
bool is_count_from_data(const Value& value);
Scalar as_scalar(const Value& value, std::string_view what);

/// Of an element or a tensor. A float literal is f32 and an integer one i64 until it meets something firmer.
Typing typing_of(const Value& value);

/// The type in which elements or tensors meet. `needs_float` is for operations such as `/` and `exp`.
Typing common_typing(const Recorder& recorder, const Values& operands, bool needs_float = false);

/// Fails if `element` is a build-time integer that the integer `type` cannot hold.
void check_fits(const Value& element, Type type);
Scalar convert(const Value& element, Type type);
Scalar cast(const Value& element, Type type);
/// Python's truth, as a boolean.
Scalar to_condition(const Value& element);
/// The truth of a condition that is not known at build time: a number, or a tensor with one element.
Scalar run_time_truth(Recorder& recorder, const Value& condition);

/// An `ir::Op` of one or two arguments, worked out now if they are build-time numbers. `name` is for
/// messages.
Value apply(const Recorder& recorder, ir::Op op, std::string_view name, const Values& elements);
/// `a if condition else b`.
Scalar choose(const Recorder& recorder, const Value& condition, const Value& a, const Value& b);
/// `a and b` or `a or b`, where `b` is evaluated only if it matters.
Scalar short_circuit(bool is_and, const Value& a, const Value& b);
/// `name` is one of sum, mean, max, min, prod, any and all.
Scalar reduce(const Recorder& recorder, const std::string& name, const std::vector<ir::Symbol>& indices,
              const Value& element);

/// Fails with "'name' does not apply to ...".
[[noreturn]] void fail_operands(std::string_view name, const Values& operands);

}  // namespace netrun::frontend
