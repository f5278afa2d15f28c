#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "frontend/diagnostics.h"
#include "frontend/syntax.h"
#include "ir/graph.h"

// What an expression of a script evaluates to.

namespace netrun::frontend {

struct Value;
struct Builtin;
struct File;
class Recorder;
class WeightSet;
using Values = std::vector<Value>;

struct None {};

/// Stands for a value whose error has been reported. Whatever uses it gives poison too, silently.
struct Poison {};

enum class PadMode : std::uint8_t {
  explicit_round_down,
  explicit_round_up,
  same_upper,
  same_lower,
  caffe_round_down,
  caffe_round_up
};

std::string_view to_string(PadMode mode);

/// How firmly a value holds its type when it meets another. A result has the firmest origin of its operands.
enum class Origin : std::uint8_t {
  number,  // made of literals and dimensions alone
  weight,  // made of float weights and numbers alone; worked out in f32 at least
  tensor,
};

/// `type` is the one that the script sees. The graph may hold the elements in another, as it does for
/// weights.
struct TensorValue {
  ir::ValueId id = -1;
  Type type = Type::f32;
  ir::Shape shape;
  Origin origin = Origin::tensor;
  /// The elements of a shape tensor.
  std::optional<ir::Shape> contents;
};

/// One element that is known only at run time: a formula's index, a read, or arithmetic on dimensions that
/// is not an extent. Its reads name values of the graph, until a formula numbers them as its operands.
struct Scalar {
  ir::Expr expr;
  Origin origin = Origin::tensor;
  /// Bounds the height of `expr`.
  int height = 0;
};

class List {
 public:
  explicit List(Values items);
  const Values& items() const { return *items_; }
  /// The sum of `bulk_of` over the items.
  std::size_t bulk() const { return bulk_; }
  /// Whether another value holds these same items.
  bool is_shared() const { return items_.use_count() > 1; }

 private:
  std::shared_ptr<const Values> items_;
  int depth_ = 1;
  std::size_t bulk_ = 0;
};

struct Layer {
  const syntax::Statement* statement = nullptr;
  /// Null for the library.
  File* file = nullptr;

  const syntax::Layer& definition() const { return std::get<syntax::Layer>(statement->form); }
};

struct Scope {
  WeightSet* weights = nullptr;
  std::string path;
};

struct Module {
  const File* file = nullptr;
};

/// An integer is an `ir::Extent`, which may use dimensions.
struct Value : std::variant<None, Poison, bool, ir::Extent, double, std::string, List, Type, Format, PadMode,
                            Layer, const Builtin*, Scope, Module, TensorValue, Scalar> {
  using variant::variant;

  template <class T>
  const T* as() const {
    return std::get_if<T>(this);
  }
  template <class T>
  bool is() const {
    return as<T>() != nullptr;
  }
};

/// A layer that cannot be written in the language itself.
struct Builtin {
  std::string name;
  /// Empty if it takes any number of arguments, by position.
  std::vector<std::string> parameters;
  /// The parameters after these default to `none`.
  std::size_t required = 0;
  std::function<Value(Recorder&, const Values&)> run;
};

/// Roughly the memory that a value takes, in items of a list. A list counts all the values in it.
std::size_t bulk_of(const Value& value);
/// Fails if a list of this bulk, or a string of this many bytes, is past `limits::length`.
void check_length(std::size_t length);
/// Fails if the shape has too many axes.
void check_axes(const ir::Shape& shape);
/// The same, and if a tensor that has to be stored would be too large at even its least size.
void check_storable(Type type, const ir::Shape& shape);
/// Fails if an integer, or an extent of a tensor, is written with too many parts.
void check_extents(const Value& value);

bool any_poison(const Values& values);
Value to_list(const ir::Shape& shape);

/// For messages: "the integer 3", "a tensor f16[batch, 3]".
std::string describe(const Value& value);
/// As `str` gives it: "3", "f16[batch, 3]".
std::string to_text(const Value& value);

// These fail unless the value is of the right kind. `what` names it in the message.

[[noreturn]] void fail_kind(std::string_view what, std::string_view kind, const Value& value);
const ir::Extent& as_extent(const Value& value, std::string_view what);
std::int64_t as_integer(const Value& value, std::string_view what);
const std::string& as_string(const Value& value, std::string_view what);
const Values& as_list(const Value& value, std::string_view what);
ir::Shape as_shape(const Value& value, std::string_view what);
Type as_type(const Value& value, std::string_view what);

/// The value of a build-time float, integer or boolean.
std::optional<double> number_of(const Value& value);

/// Python's truth of a build-time value; nothing for one that is known only at run time.
std::optional<bool> truth_of(const Value& value);

}  // namespace netrun::frontend
