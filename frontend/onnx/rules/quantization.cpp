#include <algorithm>

#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

bool is_all_zero(const Tensor& tensor) {
  const Tensor wide = tensor.to(Type::f64);
  return std::ranges::all_of(wide.elements<double>(), [](double element) { return element == 0; });
}

/// The scale or the zero point at `position`: a number where that is all it is, and with an entry for each
/// element where it has one for each block.
Code parameter(Operation& op, std::size_t position) {
  const Value x = op.input(0);
  const Value value = op.input(position);
  const std::int64_t block = op.integer("block_size", 0);
  const std::optional<Code> number = literal_of(value);
  // A script's own scale is an f32 and has to be positive.
  if (number && (!is_float(value.type()) || (value.type() == Type::f32 && number->number > 0)))
    return *number;
  if (block == 0 || ir::volume(value.shape()) == 1) return value;
  const std::int64_t axis = op.axis("axis", 1, x.rank());
  return subscript_axis(call("repeat_interleave", {value, block, axis}), axis, slice({}, x.shape()[axis]));
}

Code zero_point(Operation& op) {
  const Value zero = op.optional_input(2);
  const bool is_fp8 = zero && zero.type() == Type::fp8;
  const bool is_known = zero && (is_fp8 || zero.constant() != nullptr);
  if (!zero || (is_known && is_all_zero(op.input_tensor(2)))) return named("zero_point", {});
  if (is_fp8) op.refuse("a zero point for fp8");
  return named("zero_point", parameter(op, 2));
}

Code axis_of(Operation& op) {
  op.ignore("axis");
  const bool is_per_axis = op.integer("block_size", 0) == 0 && ir::volume(op.input(1).shape()) != 1;
  return named("axis", is_per_axis ? Code(op.axis("axis", 1, op.input(0).rank())) : Code());
}

/// An attribute that names a type, or is 0 for the default.
Type stated_type(Operation& op, const char* name, Type fallback) {
  return op.integer(name, 0) == 0 ? fallback : op.element_type(name);
}

Code quantize(Operation& op) {
  const Type type = stated_type(op, "output_dtype", op.has_input(2) ? op.input(2).type() : Type::u8);
  if (!op.flag("saturate", true) && type == Type::fp8) op.refuse("saturate = 0");
  if (stated_type(op, "precision", Type::f32) != Type::f32) op.refuse("a precision other than f32");
  return call("quantize",
              {op.input(0), parameter(op, 1), named("type", type, Type::i8), zero_point(op), axis_of(op)});
}

Code dequantize(Operation& op) {
  const Code y = call("dequantize", {op.input(0), parameter(op, 1), zero_point(op), axis_of(op)});
  return converted(op.evaluate(y), stated_type(op, "output_dtype", op.input(1).type()));
}

}  // namespace

void add_quantization_rules(Rules& rules) {
  rules["QuantizeLinear"] = quantize;
  rules["DequantizeLinear"] = dequantize;
}

}  // namespace netrun::onnx
