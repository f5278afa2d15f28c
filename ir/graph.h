#pragma once

#include <netrun/tensor.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/expr.h"
#include "ir/layout.h"
#include "ir/location.h"

namespace netrun::ir {

struct Graph;
/// A position in `Graph::values`.
using ValueId = int;

/// A dynamic range: where a float tensor's values are expected to lie. It changes no result by itself.
struct Range {
  double min = 0;
  double max = 0;

  bool operator==(const Range&) const = default;
};

/// A tensor in the graph. Everything but `layout`, which the back end chooses, is in logical order.
struct Value {
  Type type = Type::f32;
  Shape shape;
  /// For people; may be empty and need not be unique.
  std::string name;
  Layout layout;
  std::optional<Range> range;
  /// Only for a result of a `Stage`: its true shape, in the symbols of `Measure`s. `shape` is then the upper
  /// bound, and the elements lie row-major at the start of the buffer.
  std::optional<Shape> measured;
};

struct Constant {
  Tensor tensor;
  /// Its name among the weights; empty for any other constant.
  std::string weight{};
};

/// Defines its one output element by element. Views and concatenation are formulas too, which only read.
struct Formula {
  /// One for each axis of the output, with that axis's extent.
  std::vector<Symbol> indices;
  /// Of the output's type.
  Expr body;
};

using Attribute = std::variant<bool, Extent, double, std::string, Shape>;

/// A layer kept whole, so that a tactic can recognise it. `calls.h` lists the ones that tactics know.
struct Call {
  std::string layer;
  /// The layer's arguments that are neither tensors nor `none`, by parameter name.
  std::map<std::string, Attribute> attributes;
  /// Its inputs and outputs pair up with the node's, and its input ports bear the parameters' names.
  std::shared_ptr<const Graph> definition;
};

/// One of the few operations that no formula can say. `primitives.h` describes their operands.
struct Primitive {
  enum class Kind : std::uint8_t { sort, scan, scatter, compaction, nms, assertion, store };

  Kind kind = Kind::sort;
  /// Of a scan or a scatter.
  int axis = 0;
  /// How those two join elements: `add`, `multiply`, `minimum` or `maximum`. A scatter without one replaces.
  std::optional<Op> combine;
  /// A sort puts the greatest first, a scan starts at the end, and a scatter counts negatives from there.
  bool reverse = false;
  /// A scan leaves each element out of its own result.
  bool exclusive = false;
  /// Of an assertion.
  std::string message;
};

/// Runs one of two graphs. Each has the node's inputs and outputs as its ports.
struct Branch {
  /// A boolean: either input 0 of the node, or an expression in dimensions.
  Expr condition;
  std::shared_ptr<const Graph> then;
  std::shared_ptr<const Graph> otherwise;
};

/// Runs a graph round after round. The node takes the first carried values, then what every round reads. It
/// gives the last carried values, then each further output of the body, stacked on a new first axis.
struct Loop {
  /// Its inputs are the node's, and last the round's number, an i64.
  std::shared_ptr<const Graph> body;
  int carried = 0;
  /// The most rounds. A loop without it stacks nothing.
  std::optional<Extent> count;
  /// The first carried value is a boolean, and no round starts once it is false. Rows not reached are 0.
  bool is_conditional = false;
};

/// Makes its input, an i64 scalar, the value of a symbol that the extents of later nodes may use. Its output
/// is a copy. `specialize` moves those nodes into a `Stage`.
struct Measure {
  Symbol symbol;
};

/// What has to wait for extents that depend on data: a graph with dimensions of its own, which is planned
/// when they are known. The first of them are the node's first inputs, and the body's ports are the others.
struct Stage {
  std::shared_ptr<const Graph> body;
  /// The values of its remaining dimensions.
  Shape extents;
};

/// One use of a library layer, for queries. No pass reads it.
struct LayerUse {
  std::string kind;
  std::map<std::string, Attribute> arguments;
};

struct Node {
  std::variant<Constant, Formula, Call, Primitive, Branch, Loop, Measure, Stage> operation;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// Every place that the node came from, since passes merge nodes. The first is the one to blame.
  std::vector<Location> locations;
  /// From `@name` and `@metadata`.
  std::string name;
  std::vector<std::string> metadata;
  /// Products of f32 may round their operands to TF32.
  bool allows_tf32 = false;
  std::shared_ptr<const LayerUse> layer_use;

  template <class Operation>
  const Operation* as() const {
    return std::get_if<Operation>(&operation);
  }
};

/// An input or output. An output's value may be any value: an input, a constant, or another output's.
struct Port {
  std::string name;
  ValueId value = -1;
  /// The allowed formats.
  std::vector<Format> formats{Format::linear};
  /// Names for the positions of the last axis, from `@labels`.
  std::vector<std::string> labels;
  Location location;
  /// From `@broadcast`: the value's first axis has extent 1, and that item serves the whole batch.
  bool is_broadcast = false;
  /// From `@host`.
  bool on_host = false;
  /// The elements of a shape tensor, in row-major order. Those of an input are dimensions.
  std::optional<Shape> contents;
  /// From `@alias`: the position of the input whose buffer this output updates.
  std::optional<int> alias;
};

struct Dimension {
  Symbol symbol;
  /// From `@tune`; empty, or one value for each optimization profile.
  std::vector<std::int64_t> tuned;
  Location location;
};

/// A condition on dimensions that could not be proved at build time, to be checked when shapes are set.
struct Check {
  /// A boolean with no reads.
  Expr condition;
  std::string message;
  Location location;
};

/// Nodes are in dependency order, and each value is an input or is defined by one node.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// A call's definition has neither of these, and uses its caller's dimensions. The body of a branch or a
  /// loop has only checks, which matter if it can run.
  std::vector<Dimension> dimensions;
  std::vector<Check> checks;

  ValueId add_value(Value value);
  /// Appends a node with one output, which it returns.
  ValueId add_node(Node node, Value output);
  ValueId add_constant(Tensor tensor, std::string name = {});
};

/// Who defines and who reads each value, as positions in `Graph::nodes`. Stale once the graph changes.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  /// -1 for an input.
  int producer(ValueId value) const { return producers_[value]; }
  /// Each reading node once, in order.
  const std::vector<int>& consumers(ValueId value) const { return consumers_[value]; }
  bool is_output(ValueId value) const { return outputs_[value]; }

 private:
  std::vector<int> producers_;
  std::vector<std::vector<int>> consumers_;
  std::vector<bool> outputs_;
};

/// The tensor of a value that a `Constant` defines, or null.
const Tensor* constant_of(const Graph& graph, ValueId value);

/// The place to blame for a node; it may be empty.
Location place_of(const Node& node);

/// Every extent in a call's attributes or a layer's arguments.
Shape extents_in(const std::map<std::string, Attribute>& attributes);

/// Whether `read` takes the element at `indices` themselves. An axis of extent 1 may have subscript 0.
bool reads_in_place(const Expr& read, const std::vector<Symbol>& indices);

}  // namespace netrun::ir
