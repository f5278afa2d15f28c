#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace netrun::ir {

doctest::String toString(const Extent& extent);  // NOLINT(readability-identifier-naming): doctest's hook

namespace test {

class Random {
 public:
  explicit Random(int seed) : engine_(seed) {}

  /// Both ends included.
  std::int64_t between(std::int64_t min, std::int64_t max);
  int below(std::size_t count) { return static_cast<int>(between(0, static_cast<std::int64_t>(count) - 1)); }
  Tensor tensor(Type type, const std::vector<std::int64_t>& shape, double min = -1, double max = 1);

 private:
  std::mt19937_64 engine_;
};

using Subscripts = std::vector<Extent>;

Expr add(const Expr& a, const Expr& b);
Expr multiply(const Expr& a, const Expr& b);
Expr relu(const Expr& x);
Expr less(const Extent& a, const Extent& b);
/// As `0 <= subscript and subscript < extent`.
Expr inside(const Extent& subscript, const Extent& extent);

/// Builds graphs as the frontend does, with a formula for each operation. Node n is on line n + 1.
class Builder {
 public:
  explicit Builder(int seed = 0) : random(seed) {}

  ValueId input(Type type, const Shape& shape);
  ValueId constant(const std::vector<std::int64_t>& shape, double min = -1, double max = 1);
  /// An f32 constant converted to `type`.
  ValueId weight(Type type, const std::vector<std::int64_t>& shape, double min = -1, double max = 1);
  ValueId formula(const Shape& shape, const std::function<Expr(const Subscripts&)>& body);
  /// For the body of a formula.
  Expr at(ValueId value, const Subscripts& subscripts) const;

  ValueId map(ValueId x, const std::function<Expr(const Expr&)>& function);
  /// `b` has the shape of `a`.
  ValueId zip(Op op, ValueId a, ValueId b);
  /// `b` runs along one axis of `a`.
  ValueId along(int axis, Op op, ValueId a, ValueId b);
  ValueId reshape(ValueId x, const Shape& to);
  ValueId transpose(ValueId x, const std::vector<int>& order);
  ValueId concat(ValueId a, ValueId b, int axis);
  /// Keeps the axis, with extent 1.
  ValueId reduce_axis(Op op, ValueId x, int axis);

  /// A 2-D call that keeps the size of the image.
  ValueId conv(ValueId x, ValueId kernel);
  ValueId matmul(ValueId a, ValueId b, bool transpose_b);
  ValueId batch_norm(ValueId x);

  Shape shape(ValueId value) const { return graph.values[value].shape; }
  Type type(ValueId value) const { return graph.values[value].type; }
  Graph finish(const std::vector<ValueId>& outputs);

  Graph graph;
  Random random;

 private:
  ValueId call(Call call, const Graph& definition, std::vector<ValueId> inputs);
  Location next_line() const;
};

/// Views, elementwise work, reductions, calls and constants, joined at random.
Graph random_graph(int seed, Type type);

/// Random tensors for the inputs of a graph, the same each time.
std::vector<Tensor> inputs_for(const Graph& graph);
std::vector<double> numbers(const Tensor& tensor);
/// The largest error of any output of `changed`, relative to the largest magnitude in that of `reference`.
double largest_error(const Graph& reference, const Graph& changed);

template <class Operation>
std::vector<Node> nodes_of(const Graph& graph) {
  std::vector<Node> found;
  for (const Node& node : graph.nodes) {
    if (node.as<Operation>() != nullptr) found.push_back(node);
  }
  return found;
}

/// The text of each formula's body.
std::vector<std::string> bodies(const Graph& graph);

inline bool keep_all(const Graph& /*graph*/, const Node& /*node*/) { return true; }
inline bool keep_none(const Graph& /*graph*/, const Node& /*node*/) { return false; }

}  // namespace test
}  // namespace netrun::ir
