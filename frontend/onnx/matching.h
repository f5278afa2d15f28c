#pragma once

#include "frontend/onnx/definition.h"

// Looking into code, through the values that it mentions.

namespace netrun::onnx {

/// The code that defines a computed value; any other code as it is.
const Code& opened(const Code& code);

/// The parts of a call or an operator of this name, or null.
const Codes* match(const Code& code, std::string_view name);

/// Of a call; none if it is not given.
const Code& positional(const Code& call, std::size_t position);
const Code& argument(const Code& call, std::string_view name);

/// The number that a literal or a constant of one element stands for.
std::optional<double> number_of(const Code& code);

/// The tensor of a constant of this rank whose type follows the tensors that it meets, or null.
const Tensor* float_constant(const Code& code, std::optional<std::size_t> rank = {});

}  // namespace netrun::onnx
