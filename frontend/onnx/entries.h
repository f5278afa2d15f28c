#pragma once

#include "frontend/onnx/builder.h"

namespace netrun::onnx {

/// The elements of a short list, as tensors with no axes. Those that follow from constants and dimensions are
/// literals, even if others depend on data.
std::vector<Value> entries_of(Builder& builder, const Value& value);

}  // namespace netrun::onnx
