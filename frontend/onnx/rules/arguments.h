#pragma once

#include <map>

#include "frontend/onnx/operation.h"

// Ways to turn a node's inputs and attributes into arguments, which many rules share.

namespace netrun::onnx {

/// An input of one element, as a number if that is known, else as a tensor with no axes; none if omitted.
Code scalar_input(Operation& op, std::size_t position);
/// An input of one integer that is needed at build time.
Extent extent_input(Operation& op, std::size_t position);

/// The library's word for the attribute's. An empty one stands for none, and the layer's default.
Code translated(Operation& op, const std::string& name, const std::string& fallback,
                const std::map<std::string, std::string>& words);

/// `code` in this type, with a cast only if it has another.
Code in_type(Operation& op, const Code& code, Type type);

/// The axes from `first` up to but not including `end`.
Integers axes_between(std::int64_t first, std::int64_t end);

/// Fails unless the input has this many axes, which the rule is about to rely on.
Value input_of_rank(Operation& op, std::size_t position, std::int64_t rank);

/// An attribute of windows, with one entry for each of `count` axes.
Integers per_axis(Operation& op, const char* name, std::int64_t fallback, std::size_t count);
}  // namespace netrun::onnx
