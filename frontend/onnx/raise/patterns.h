#pragma once

#include "frontend/onnx/matching.h"
#include "frontend/onnx/script.h"

namespace netrun::onnx {

// Each pattern gives better code for a value, or nothing. The values before it have been raised already.

std::optional<Code> raise_activation(const Value& value, const Usage& usage);
std::optional<Code> raise_norm(const Value& value, const Usage& usage);
std::optional<Code> raise_softmax(const Value& value, const Usage& usage);
std::optional<Code> raise_attention(const Value& value, const Usage& usage);
std::optional<Code> unflatten_product(const Value& value, const Usage& usage);
std::optional<Code> merge_views(const Value& value, const Usage& usage);

/// Whether the code is a value that one place uses, and that is no other name for one that more do. A pattern
/// may change the operands of such a value, since it will be gone.
bool is_private(const Code& code, const Usage& usage);

/// Whether the code gives the elements of its first operand in their order, under another shape.
bool keeps_order(const Code& code);

/// Gives each mask of `attention` its simplest form: `causal`, a mask of keys, or both.
void simplify_masks(const Script& script);

/// A number times some tensors.
struct Product {
  double coefficient = 1;
  Codes factors;
};

/// Takes apart `*`, and `/` by a number, but not the values that something else uses.
Product product_of(const Code& code, const Usage& usage);

/// Whether a model's constant is `exact`, written out in this type.
bool is_close(double stated, double exact, Type type);

}  // namespace netrun::onnx
