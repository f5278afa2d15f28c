#pragma once

#include "frontend/recorder.h"

// The language's operators, on values of any kind but poison.

namespace netrun::frontend {

/// Whether both are the same value, as far as can be told at build time.
bool is_same_value(const Value& a, const Value& b);

Value unary_operator(Recorder& recorder, const std::string& op, const Value& a);
Value binary_operator(Recorder& recorder, const std::string& op, const Value& a, const Value& b);

/// `a and b` or `a or b`, with both already evaluated.
Value logical_operator(Recorder& recorder, const std::string& op, const Value& a, const Value& b);

/// An `ir::Op` on numbers, scalars or tensors, which broadcast.
Value elementwise(Recorder& recorder, ir::Op op, std::string_view name, const Values& operands);

}  // namespace netrun::frontend
