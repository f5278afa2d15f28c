#pragma once

#include <deque>
#include <map>

#include "frontend/onnx/script.h"
#include "frontend/session.h"

namespace netrun::onnx {

/// Gives an input's elements, if they are to be had.
using InputReader = std::function<std::optional<Tensor>(const Value& input)>;

/// Makes and owns the script's values. It learns their types and shapes from the interpreter, and folds
/// arithmetic on constants and on shapes.
class Builder {
 public:
  /// Adds to the script's symbols and assertions.
  explicit Builder(Script& script) : script_(script) {}

  /// The module that new values belong to.
  std::string scope;
  /// For the rules that need an input's elements at build time.
  InputReader read_input;
  /// How often each random node has been translated, by the name of its result.
  std::map<std::string, std::uint32_t> draws;

  Extent dimension(const std::string& name, ir::Interval range);
  /// A tensor of which only the type and shape are known.
  Value input(Type type, Shape shape);
  Value constant(Tensor tensor, std::string name = {});
  Value sequence(std::vector<Value> items);

  /// What the interpreter finds wrong with the code is an `Error`.
  Value evaluate(const Code& code);
  /// One value for a tensor, or those of a list.
  std::vector<Value> evaluate_all(const Code& code);

  /// Has the run check a boolean.
  void require(const Code& condition, std::string message);
  /// The same for all of the script, wherever the builder is.
  void require_at_top(const Code& condition, std::string message);

  // builder_control.cpp

  /// The elements of a small integer tensor as extents, which the run measures where they depend on data.
  Shape measure(const Value& value);
  /// The script's setting for the most that such an extent can be.
  Extent limit();

  /// What `action` defines belongs to a new body of a branch or a loop, whose region it returns.
  int in_new_region(const std::function<void()>& action);
  /// A tensor that a branch or a loop assigns to.
  Value variable(Type type, Shape shape);
  void add_control(Control control);
  /// Stacks what a loop has appended to a variable that has the shape of one row.
  Value stack(const Value& rows, const std::optional<Extent>& count);
  /// Whether the shape uses no symbol of this region or of one within it.
  bool holds_outside(const Shape& shape, int region) const;
  /// Gives each of these axes a new symbol with this range, which stands for `shape(value)[axis]`.
  void rename_axes(const Value& value, const std::map<std::size_t, ir::Interval>& axes);

  frontend::Session& session() { return session_; }

 private:
  Value define(Definition definition);
  /// Leaves the result in the session, under the temporary name of the value that it gives.
  Value run(const Code& code);
  /// The interpreter's own symbols for extents that depend on data have no names in a script.
  void rename_measured_axes(const Value& value);
  Value settle(Value value);
  Value literal(const Shape& elements, Type type, const Shape& shape);

  /// Binds the value's name to a tensor of its type and shape.
  void bind_unknown(const Value& value);
  Extent add_symbol(Definition::Kind kind, Code code, ir::Interval range);

  Script& script_;
  int region_ = 0;
  int region_count_ = 0;
  std::optional<Extent> limit_;
  /// By the text of their code.
  std::map<std::string, Extent> measures_;
  frontend::Session session_;
  std::deque<Definition> definitions_;
  /// By the text of their code, so that what a model computes twice is written once.
  std::map<std::string, std::vector<Value>> known_;
};

/// The elements of a value, if they follow from constants and from what `read_input` gives.
std::optional<Tensor> compute(const Value& value, const InputReader& read_input = {});

}  // namespace netrun::onnx
