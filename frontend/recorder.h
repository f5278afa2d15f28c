#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "frontend/contents.h"
#include "frontend/value.h"

namespace netrun::frontend {

/// What `@name`, `@metadata` and `@precision` say about the operations that are being recorded.
struct Annotations {
  std::string name;
  std::vector<std::string> metadata;
  std::optional<Type> precision;
  /// Of products, from `@precision(i8)` or `(fp8)`, under which `precision` is f16.
  std::optional<Type> eight_bits;
};

/// Builds the graph as the script is evaluated.
class Recorder {
 public:
  /// `where` gives the place in the user's script that is being evaluated.
  explicit Recorder(std::function<ir::Location()> where);

  /// From `precision`.
  std::optional<Type> precision;
  bool allows_tf32 = false;
  std::optional<Type> eight_bits;
  Annotations annotations;
  /// Inside the library, `@precision` has been applied to the arguments, and f32 statistics stay f32.
  bool in_library = false;
  /// Inside a formula, a full subscript is a `Scalar` and not a new tensor.
  bool in_formula = false;

  /// The graph that is being built: the network's, or the definition of a call.
  ir::Graph& graph() { return drafts_.back().graph; }
  /// The type of a weight that meets no float tensor.
  Type default_float() const { return annotations.precision.value_or(precision.value_or(Type::f32)); }

  TensorValue add_input(ir::Port port, Type type, ir::Shape shape);
  TensorValue add_constant(Tensor tensor, std::string name, Origin origin);

  Scalar read(const TensorValue& tensor, const std::vector<Scalar>& subscripts);
  /// Reads at the last of `indices`, and at 0 on an axis of extent 1.
  Scalar read_broadcast(const TensorValue& tensor, const std::vector<ir::Symbol>& indices);
  /// The tensor with `element` at each of `indices`.
  TensorValue define(std::vector<ir::Symbol> indices, Scalar element);
  /// Applies `function` to elements of the tensors among `operands`, broadcast, and to the others as they
  /// are.
  Value map(const Values& operands, const std::function<Value(const Values&)>& function);

  /// A number or a scalar becomes a tensor of rank 0.
  TensorValue as_tensor(const Value& value, std::string_view what);
  /// The reverse.
  Scalar as_element(const Value& value, std::string_view what);
  /// A tensor that the graph holds in exactly this type.
  TensorValue stored_as(const TensorValue& tensor, Type type);
  /// The same in the tensor's own type, which for a weight is `default_float`.
  TensorValue stored(const TensorValue& tensor);
  /// Converts the float tensors in `value` to the type of `@precision`, if that applies here.
  Value covered(const Value& value);

  /// Records what `body` does to `arguments` as one call. A list stands for several outputs.
  Value call(const std::string& layer, const std::vector<std::string>& parameters, const Values& arguments,
             const std::function<Value(const Values&)>& body);

  /// Fails if the condition on dimensions cannot hold, and has it checked with the shapes if it may not.
  void require(const ir::Expr& condition, const std::function<Failure()>& problem);
  void require_equal(const ir::Extent& a, const ir::Extent& b, const std::function<Failure()>& problem);
  void require_extent(const ir::Extent& extent);
  ir::Shape broadcast(const ir::Shape& a, const ir::Shape& b);

  /// Names the values in [first, end) that have no name yet.
  void name_values(ir::ValueId first, ir::ValueId end, const std::string& name);

  // bodies.cpp

  /// What a side of a branch, or a round of a loop, has recorded.
  struct Body {
    std::vector<ir::Node> nodes;
    std::vector<ir::Check> checks;
  };

  /// Appends a node that is neither a constant, a formula nor a call.
  std::vector<TensorValue> add_operation(ir::Node node, const std::vector<ir::Value>& outputs);
  void add_assertion(const Scalar& condition, std::string message);
  /// The extent that an integer turns out to be in the run. Past `limit`, it is clamped or an error.
  ir::Extent measure(const Value& count, const ir::Extent& limit, bool clamps);

  /// A tensor that no node defines, since it is to be an input of a body.
  TensorValue add_parameter(Type type, ir::Shape shape);
  /// What `action` records goes to the end of `body`, and not into the graph.
  void record(Body& body, const std::function<void()>& action);
  /// Puts it into the graph after all.
  void splice(const Body& body);
  /// The body as a graph, as `ir::cut_body` makes one.
  ir::Graph close(const Body& body, std::vector<ir::ValueId>& inputs,
                  const std::vector<ir::ValueId>& outputs);

 private:
  struct Measured {
    ir::Extent extent;
    /// The output of its node.
    ir::ValueId value = -1;
  };

  struct Draft {
    ir::Graph graph;
    /// Values that depend on an input.
    std::set<ir::ValueId> varying;
    /// Sums, squares and exponentials of narrow floats, and what is worked out from them alone. They are
    /// held in f32, so that a norm that a script spells out cannot overflow, however it is fused.
    std::set<ir::ValueId> widened;
    /// Conversions already made, so that a weight that is used twice is stored once.
    std::map<std::pair<ir::ValueId, Type>, ir::ValueId> conversions;
    Contents contents;
    /// By the arguments of `measure`, so that one count gives one extent.
    std::map<std::tuple<ir::ValueId, ir::Extent, bool>, Measured> measures;
  };

  TensorValue with_contents(TensorValue tensor) const;
  ir::ValueId add_node(ir::Node node, ir::Value output);
  ir::ValueId add_formula(std::vector<ir::Symbol> indices, const ir::Expr& body);
  bool should_widen(const ir::Expr& body);

  std::function<ir::Location()> where_;
  std::vector<Draft> drafts_{1};
  /// How often each name has been given to a measured extent.
  std::map<std::string, int> measure_names_;
};

/// Whether the expression reads any tensor.
bool has_reads(const ir::Expr& expr);

}  // namespace netrun::frontend
