#pragma once

#include <netrun/tensor.h>

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/extent.h"

// Expressions of the script that is being written. They are trees and not text, and a model's own strings
// enter only through `quoted` and `identifier`, so nothing in a model can become code.

namespace netrun::onnx {

using ir::Extent;
using ir::Shape;
using Integers = std::vector<std::int64_t>;

struct Definition;

/// A tensor of the script, whose type and shape are known. A default one stands for an omitted input.
class Value {
 public:
  Value() = default;
  explicit Value(Definition& definition) : definition_(&definition) {}

  Type type() const;
  const Shape& shape() const;
  std::int64_t rank() const { return std::ssize(shape()); }
  /// Null unless it is a stored tensor.
  const Tensor* constant() const;
  /// The row-major elements of a small integer tensor, if they follow from constants and dimensions.
  const std::optional<Shape>& elements() const;

  explicit operator bool() const { return definition_ != nullptr; }
  Definition* operator->() const { return definition_; }
  auto operator<=>(const Value&) const = default;

 private:
  Definition* definition_ = nullptr;
};

/// A word of the language, which has to be a literal of ours.
struct Word {
  consteval Word(const char* literal) : text(literal) {}  // NOLINT(google-explicit-constructor)
  std::string_view text;
};

/// Numbers, types, extents, values and vectors of them convert to code by themselves.
struct Code {
  enum class Kind : std::uint8_t {
    none,       // left out as a named or a last argument
    word,       // `text`: a name, a boolean or a string
    real,       // `text`, whose value is `number`
    integer,    // `extent`
    value,      // `value`
    list,       // `parts`
    call,       // `text(parts)`
    named,      // `text = parts[0]`
    unary,      // `text parts[0]`
    binary,     // `parts[0] text parts[1]`
    subscript,  // `parts[0][parts[1], ...]`
    slice,      // `parts[0]:parts[1]:parts[2]`
  };

  // NOLINTBEGIN(google-explicit-constructor)
  Code() = default;
  Code(bool truth);
  Code(float real);
  Code(double real);
  Code(Type type);
  Code(const Extent& integer) : kind(Kind::integer), extent(integer) {}
  Code(const Value& tensor) : kind(tensor ? Kind::value : Kind::none), value(tensor) {}
  template <std::integral Integer>
  Code(Integer integer) : Code(Extent(static_cast<std::int64_t>(integer))) {}
  template <class Item>
  Code(const std::vector<Item>& items) : kind(Kind::list), parts(items.begin(), items.end()) {}
  template <class Item>
  Code(const std::optional<Item>& item) : Code(item ? Code(*item) : Code()) {}
  // NOLINTEND(google-explicit-constructor)
  /// A string is a `word` or is `quoted`.
  Code(const char*) = delete;
  Code(Kind form, std::string_view label, std::vector<Code> operands = {})
      : kind(form), text(label), parts(std::move(operands)) {}

  bool is_none() const { return kind == Kind::none; }
  bool operator==(const Code& other) const;

  Kind kind = Kind::none;
  std::string text;
  std::vector<Code> parts;
  double number = 0;
  Extent extent;
  Value value;
};

using Codes = std::vector<Code>;

/// A constant of the language, such as `same_upper`. `word("...")` is the ellipsis of a subscript.
Code word(Word name);
/// A string that holds any text.
Code quoted(std::string_view text);
Code list(Codes items);

/// A call of a library layer. The script gives it as a pipe where that reads better.
Code call(Word layer, Codes arguments);
/// A named argument, which is left out if it is none or equals `fallback`, the layer's default.
Code named(Word name, Code value, const Code& fallback = {});

Code unary(Word op, Code a);
Code binary(Word op, Code a, Code b);
Code operator-(Code a);
Code operator+(Code a, Code b);
Code operator-(Code a, Code b);
Code operator*(Code a, Code b);
Code operator/(Code a, Code b);

/// `x[items]`, where a none adds an axis.
Code subscript(Code x, Codes items);
/// `start:stop:step`; with no arguments, the whole axis.
Code slice(Code start = {}, Code stop = {}, Code step = {});
/// `x[:, :, item]` for axis 2.
Code subscript_axis(Code x, std::int64_t axis, Code item);

/// One number if all are the same, as windows, strides and pads allow; otherwise the list.
Code compact(const Integers& numbers);
/// The value in this type, with a cast only if it has another.
Code converted(const Value& value, Type type);
/// The one element of a tensor as a number or an extent, if that is known and a literal can hold it.
std::optional<Code> literal_of(const Value& value);

}  // namespace netrun::onnx
