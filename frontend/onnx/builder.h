#pragma once

#include <deque>
#include <map>

#include "frontend/onnx/definition.h"
#include "frontend/session.h"

namespace netrun::onnx {

/// Gives an input's elements, if they are to be had.
using InputReader = std::function<std::optional<Tensor>(const Value& input)>;

/// Makes and owns the script's values. It learns their types and shapes from the interpreter, and folds
/// arithmetic on constants and on shapes.
class Builder {
 public:
  /// The module that new values belong to.
  std::string scope;
  /// For the rules that need an input's elements at build time.
  InputReader read_input;

  Extent dimension(const std::string& name, ir::Interval range);
  /// A tensor of which only the type and shape are known.
  Value input(Type type, Shape shape);
  Value constant(Tensor tensor, std::string name = {});
  Value sequence(std::vector<Value> items);

  /// What the interpreter finds wrong with the code is an `Error`.
  Value evaluate(const Code& code);
  /// One value for a tensor, or those of a list.
  std::vector<Value> evaluate_all(const Code& code);

  frontend::Session& session() { return session_; }

 private:
  Value define(Definition definition);
  /// Leaves the result in the session, under the temporary name of the value that it gives.
  Value run(const Code& code);
  Value settle(Value value);
  Value literal(const Shape& elements, Type type, const Shape& shape);

  frontend::Session session_;
  std::deque<Definition> definitions_;
  /// By the text of their code, so that what a model computes twice is written once.
  std::map<std::string, std::vector<Value>> known_;
};

/// The elements of a value, if they follow from constants and from what `read_input` gives.
std::optional<Tensor> compute(const Value& value, const InputReader& read_input = {});

}  // namespace netrun::onnx
