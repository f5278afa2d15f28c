#pragma once

#include "frontend/onnx/code.h"

// The interpreter follows integer arithmetic on shapes. Exporters also take shapes through booleans and
// floats, which these functions follow. Each gives nothing if the result is known only at run time.

namespace netrun::onnx {

/// `a op b`, where the dimensions' ranges decide it.
std::optional<Code> compare_extents(std::string_view op, const Value& a, const Value& b);

/// A truth value of one element, as a condition on extents alone.
std::optional<Code> condition_on_extents(const Value& truth);

/// `where(condition, a, b)`, for a constant condition.
std::optional<Code> choose_extents(const Value& condition, const Value& a, const Value& b);

/// The elements of a small tensor, if they are whole numbers that follow from the dimensions.
std::optional<Shape> whole_numbers(const Value& value);
/// The same after rounding toward zero, as a tensor of this type.
std::optional<Code> truncated_extents(const Value& value, Type type);

}  // namespace netrun::onnx
