#pragma once

#include <functional>

#include "frontend/onnx/code.h"

namespace netrun::onnx {

/// What a `Value` refers to.
struct Definition {
  enum class Kind : std::uint8_t {
    input,
    literal,   // a few numbers or extents, which `code` spells out wherever they are used
    weight,    // a constant for the weights file; it has `code` once it has a place there
    computed,  // `code`
    results,   // `code` gives a list of tensors, the `items`
    item,      // one of those; `code` is the value that stands for them all
    sequence,  // ONNX's list of the tensors `items`, which never reaches the script
  };

  Kind kind = Kind::computed;
  /// Definitions count up, and use only earlier ones.
  int id = 0;
  Code code;
  Type type = Type::f32;
  Shape shape;
  std::optional<Tensor> constant;
  std::optional<Shape> elements;
  std::vector<Value> items;

  /// The tensor's name in the model, and the module that computes it. Either may be empty.
  std::string name;
  std::string scope;
};

/// A weight of these types takes the type of the tensor that it meets.
inline bool adapts(Type type) { return type == Type::f32 || type == Type::f16 || type == Type::bf16; }

/// Calls `visitor` on each value that `code` itself mentions.
void for_each_value(const Code& code, const std::function<void(const Value&)>& visitor);

}  // namespace netrun::onnx
