#pragma once

#include <functional>

#include "frontend/onnx/code.h"

namespace netrun::onnx {

/// `a, b = codes`, or with `appends`, `a += [code]`.
struct Assignment {
  std::vector<Value> targets;
  Codes codes;
  bool appends = false;
};

/// An `if` with two bodies, or a loop with one.
struct Control {
  struct Body {
    int region = 0;
    /// After the statements of the region.
    std::vector<Assignment> results;
  };

  std::vector<Assignment> starts;
  /// A `for` has a counter and a count, and may have a condition. A `while` has only that.
  Value counter;
  Code count;
  Code condition;
  std::vector<Body> bodies;
};

/// A list of all the code that it holds.
Code mentions_of(const Control& control);

/// What a `Value` refers to.
struct Definition {
  enum class Kind : std::uint8_t {
    input,
    literal,   // a few numbers or extents, which `code` spells out wherever they are used
    weight,    // a constant for the weights file; it has `code` once it has a place there
    computed,  // `code`
    results,   // `code` gives a list of tensors, the `items`
    item,      // one of those; `code` is the value that stands for them all
    extent,    // `code` gives an integer that depends on data; extents know it by a symbol
    setting,   // the same for a `const`
    control,   // a branch or a loop, which `control` describes
    variable,  // what that assigns to; `code` is the value that stands for it
    sequence,  // ONNX's list of the tensors `items`, which never reaches the script
  };

  Kind kind = Kind::computed;
  /// Statements stand in this order.
  int id = 0;
  Code code;
  Type type = Type::f32;
  Shape shape;
  std::optional<Tensor> constant;
  /// The constants that this one was worked out from.
  std::vector<Value> folded_from;
  std::optional<Shape> elements;
  std::vector<Value> items;
  std::optional<Control> control;
  /// The body of a branch or a loop that it stands in; 0 for the top level.
  int region = 0;

  /// The tensor's name in the model, and the module that computes it. Either may be empty.
  std::string name;
  std::string scope;
};

/// A weight of these types takes the type of the tensor that it meets.
inline bool adapts(Type type) { return type == Type::f32 || type == Type::f16 || type == Type::bf16; }

/// Calls `visitor` on each value that `code` itself mentions.
void for_each_value(const Code& code, const std::function<void(const Value&)>& visitor);

}  // namespace netrun::onnx
