#pragma once

#include <set>

#include "frontend/onnx/code.h"
#include "frontend/onnx/model.h"

namespace netrun::onnx {

class Builder;

/// A rule cannot translate its node. All such nodes of a model are reported together.
struct Refusal {
  /// Completes "Resize with ...".
  std::string reason;
};

/// One node, as its rule sees it. An attribute or an input that the rule never looks at makes the node
/// unsupported, so nothing is ignored by accident. A malformed node is an `Error`.
class Operation {
 public:
  Operation(Builder& builder, const Node& node, std::int64_t opset, std::vector<Value> inputs);

  const std::string& type() const { return node_.type; }
  std::int64_t opset() const { return opset_; }
  std::size_t output_count() const { return node_.outputs.size(); }
  std::string result_name() const { return node_.outputs.empty() ? "" : node_.outputs[0]; }
  bool wants_output(std::size_t position) const;

  // Inputs.

  std::size_t input_count() const { return inputs_.size(); }
  bool has_input(std::size_t position) const;
  Value input(std::size_t position);
  /// As code, an omitted input is none.
  Value optional_input(std::size_t position);
  std::vector<Value> inputs();
  /// For an input that may be one of ONNX's sequences of tensors.
  bool is_sequence(std::size_t position) const;
  std::vector<Value> input_sequence(std::size_t position);
  /// `value`, ready to broadcast against `shape`. Only a constant 1 stretches, so an axis that is 0 or 1
  /// long, as that of `x[:1]`, is required to be 1 where it meets a longer one.
  Value stretchable(const Value& value, const Shape& shape);
  /// The input, ready to broadcast against the others.
  Value broadcast_input(std::size_t position);
  /// The same, or a plain number where that gives the same shape and type.
  Code operand(std::size_t position);

  // Inputs that are needed at build time. The node is refused if they are known only at run time.

  Tensor input_tensor(std::size_t position);
  Integers input_integers(std::size_t position);
  std::vector<double> input_reals(std::size_t position);
  bool depends_on_data(std::size_t position);
  /// Integers that may also depend on dimensions, or on data if they are not negative.
  Shape input_extents(std::size_t position);

  // Attributes. One that has no fallback is required.

  bool has(const std::string& name) const { return node_.attributes.contains(name); }
  std::int64_t integer(const std::string& name, std::optional<std::int64_t> fallback = {});
  bool flag(const std::string& name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  float real(const std::string& name, std::optional<float> fallback = {});
  std::string text(const std::string& name, std::optional<std::string> fallback = {});
  Integers integers(const std::string& name, std::optional<Integers> fallback = {});
  std::vector<float> reals(const std::string& name);
  std::vector<std::string> texts(const std::string& name);
  Tensor tensor(const std::string& name);
  const Graph& graph(const std::string& name);
  /// An attribute that holds one of ONNX's element types.
  Type element_type(const std::string& name, std::optional<Type> fallback = {});
  /// Counted from the start.
  std::int64_t axis(const std::string& name, std::optional<std::int64_t> fallback, std::int64_t rank);
  /// What early opsets give as the attribute `name` and later ones as an input; nothing if there is neither.
  std::optional<Integers> integers_or_input(const std::string& name, std::size_t position);
  /// For an attribute that cannot change the result.
  void ignore(const std::string& name) { read_attributes_.insert(name); }

  // Results on the way.

  /// Gives the type and shape of `code`, and lets it be used twice.
  Value evaluate(const Code& code);
  /// The same for a layer that gives a list of tensors.
  std::vector<Value> evaluate_list(const Code& code);
  Value constant(Tensor tensor);
  /// The result of an operator that gives one of ONNX's sequences.
  Value sequence(std::vector<Value> items);

  /// Makes the node unsupported. `reason` completes "Resize with ...".
  [[noreturn]] static void refuse(std::string reason);
  /// Refuses the node if the rule has passed over an attribute or an input.
  void check_all_read() const;

  Builder& builder() const { return builder_; }

 private:
  Value any_input(std::size_t position);
  template <class T>
  T attribute(const std::string& name, std::optional<T> fallback);

  Builder& builder_;
  const Node& node_;
  std::int64_t opset_;
  std::vector<Value> inputs_;
  std::set<std::size_t> read_inputs_;
  std::set<std::string> read_attributes_;
};

/// `axis` counted from the start. One that is out of range is an `Error`.
std::int64_t from_start(std::int64_t axis, std::int64_t rank);
Integers from_start(Integers axes, std::int64_t rank);

}  // namespace netrun::onnx
