#pragma once

#include "frontend/onnx/code.h"

// Exporters build masks from tensors of positions. These functions follow one element through that.

namespace netrun::onnx {

/// An element of a tensor, or a number.
struct Element {
  Code tensor;
  Shape at;
};

/// The element of an operand that broadcasts to the subscripts `at`.
Element broadcast_element(const Code& operand, const Shape& at);

/// The same element in the tensor that it comes from, through views and through gathers at known positions.
Element origin_of(Element element);

/// An integer element as an expression in its subscripts, if it is made of `arange`s or rises as evenly.
std::optional<Extent> ramp_value(const Element& element);

}  // namespace netrun::onnx
