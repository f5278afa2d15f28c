#include "tests/ir/builder.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/evaluator.h"
#include "ir/passes/editing.h"
#include "ir/printer.h"
#include "ir/verifier.h"

namespace netrun::ir {

doctest::String toString(const Extent& extent) { return to_string(extent).c_str(); }

namespace test {

std::int64_t Random::between(std::int64_t min, std::int64_t max) {
  return min + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(max - min + 1));
}

Tensor Random::tensor(Type type, const std::vector<std::int64_t>& shape, double min, double max) {
  const Tensor result(Type::f64, shape);
  for (double& element : result.elements<double>())
    element = min + (max - min) * static_cast<double>(between(0, 99999)) / 1e5;
  return result.to(type);
}

Expr add(const Expr& a, const Expr& b) { return binary(Op::add, a, b); }
Expr multiply(const Expr& a, const Expr& b) { return binary(Op::multiply, a, b); }
Expr relu(const Expr& x) { return binary(Op::maximum, x, literal(0, x->type)); }
Expr less(const Extent& a, const Extent& b) { return binary(Op::less, integer(a), integer(b)); }

Expr inside(const Extent& subscript, const Extent& extent) {
  return select(binary(Op::less_equal, integer(0), integer(subscript)), less(subscript, extent),
                literal(0, Type::boolean));
}

Location Builder::next_line() const {
  static const auto source = std::make_shared<const Source>(Source{"test.net", "first\nsecond\nthird\n"});
  return {.source = source, .line = static_cast<int>(graph.nodes.size()) + 1, .column = 1};
}

ValueId Builder::input(Type type, const Shape& shape) {
  const ValueId id = graph.add_value({.type = type, .shape = shape});
  graph.inputs.push_back({.name = "x" + std::to_string(graph.inputs.size()), .value = id});
  return id;
}

ValueId Builder::constant(const std::vector<std::int64_t>& shape, double min, double max) {
  return graph.add_constant(random.tensor(Type::f32, shape, min, max));
}

ValueId Builder::weight(Type type, const std::vector<std::int64_t>& shape, double min, double max) {
  return map(constant(shape, min, max), [type](const Expr& x) { return convert(x, type); });
}

ValueId Builder::formula(const Shape& shape, const std::function<Expr(const Subscripts&)>& body) {
  const std::vector<Symbol> indices = make_indices(shape);
  return add_formula(graph, {indices, body({indices.begin(), indices.end()})}, {.locations = {next_line()}});
}

Expr Builder::at(ValueId value, const Subscripts& subscripts) const {
  std::vector<Expr> arguments;
  for (const Extent& subscript : subscripts) arguments.push_back(integer(subscript));
  return read(value, type(value), shape(value), arguments);
}

ValueId Builder::map(ValueId x, const std::function<Expr(const Expr&)>& function) {
  return formula(shape(x), [&](const Subscripts& i) { return function(at(x, i)); });
}

ValueId Builder::zip(Op op, ValueId a, ValueId b) {
  return formula(shape(a), [&](const Subscripts& i) { return binary(op, at(a, i), at(b, i)); });
}

ValueId Builder::along(int axis, Op op, ValueId a, ValueId b) {
  return formula(shape(a), [&](const Subscripts& i) { return binary(op, at(a, i), at(b, {i[axis]})); });
}

ValueId Builder::reshape(ValueId x, const Shape& to) {
  return formula(to, [&](const Subscripts& i) { return read(x, type(x), unravel(ravel(i, to), shape(x))); });
}

ValueId Builder::transpose(ValueId x, const std::vector<int>& order) {
  Shape to;
  for (const int axis : order) to.push_back(shape(x)[axis]);
  return formula(to, [&](const Subscripts& i) {
    Subscripts from(i.size());
    for (std::size_t axis = 0; axis < i.size(); ++axis) from[order[axis]] = i[axis];
    return at(x, from);
  });
}

ValueId Builder::concat(ValueId a, ValueId b, int axis) {
  Shape to = shape(a);
  const Extent split = to[axis];
  to[axis] = split + shape(b)[axis];
  return formula(to, [&](const Subscripts& i) {
    Subscripts shifted = i;
    shifted[axis] = i[axis] - split;
    return select(less(i[axis], split), at(a, i), at(b, shifted));
  });
}

ValueId Builder::reduce_axis(Op op, ValueId x, int axis) {
  Shape to = shape(x);
  const Symbol k = Symbol::index("k", to[axis]);
  to[axis] = 1;
  return formula(to, [&](Subscripts i) {
    i[axis] = k;
    return reduce(op, {k}, at(x, i));
  });
}

ValueId Builder::call(Call call, const Graph& definition, std::vector<ValueId> inputs) {
  call.definition = std::make_shared<const Graph>(definition);
  return graph.add_node(
      {.operation = std::move(call), .inputs = std::move(inputs), .locations = {next_line()}},
      definition.values[definition.outputs[0].value]);
}

ValueId Builder::conv(ValueId x, ValueId kernel) {
  const Shape from = shape(x);
  const Shape taps = shape(kernel);
  const Extent pad = floor_div(taps[2], 2);
  Builder inner;
  const ValueId image = inner.input(type(x), from);
  const ValueId filter = inner.input(type(x), taps);
  const ValueId y = inner.formula({from[0], taps[0], from[2], from[3]}, [&](const Subscripts& i) {
    const std::vector<Symbol> k = make_indices({taps[1], taps[2], taps[3]});
    const Extent row = i[2] + k[1] - pad;
    const Extent column = i[3] + k[2] - pad;
    const Expr pixel = select(binary(Op::bit_and, inside(row, from[2]), inside(column, from[3])),
                              inner.at(image, {i[0], k[0], row, column}), literal(0, type(x)));
    return reduce(Op::reduce_sum, k, multiply(pixel, inner.at(filter, {i[1], k[0], k[1], k[2]})));
  });
  const Shape ones{1, 1};
  const Shape pads{pad, pad};
  return call(
      {"conv",
       {{"stride", ones}, {"dilation", ones}, {"pre_pad", pads}, {"post_pad", pads}, {"groups", Extent(1)}}},
      inner.finish({y}), {x, kernel});
}

ValueId Builder::matmul(ValueId a, ValueId b, bool transpose_b) {
  Builder inner;
  const ValueId left = inner.input(type(a), shape(a));
  const ValueId right = inner.input(type(b), shape(b));
  const ValueId y = inner.formula({shape(a)[0], shape(b)[transpose_b ? 0 : 1]}, [&](const Subscripts& i) {
    const Symbol k = Symbol::index("k", shape(a)[1]);
    const Subscripts in_b = transpose_b ? Subscripts{i[1], k} : Subscripts{k, i[1]};
    return reduce(Op::reduce_sum, {k}, multiply(inner.at(left, {i[0], k}), inner.at(right, in_b)));
  });
  return call({"matmul", {{"transpose_b", transpose_b}}}, inner.finish({y}), {a, b});
}

ValueId Builder::batch_norm(ValueId x) {
  const std::vector<std::int64_t> channels{shape(x)[1].value()};
  const ValueId deviation = map(weight(type(x), channels, 0.5, 2), [](const Expr& variance) {
    return unary(Op::sqrt, add(variance, literal(1e-5, variance->type)));
  });
  x = along(1, Op::divide, along(1, Op::subtract, x, weight(type(x), channels)), deviation);
  x = along(1, Op::multiply, x, weight(type(x), channels));
  return along(1, Op::add, x, weight(type(x), channels));
}

Graph Builder::finish(const std::vector<ValueId>& outputs) {
  for (const ValueId id : outputs)
    graph.outputs.push_back({.name = "y" + std::to_string(graph.outputs.size()), .value = id});
  return graph;
}

std::vector<Tensor> inputs_for(const Graph& graph) {
  Random random(1);
  std::vector<Tensor> inputs;
  for (const Port& port : graph.inputs) {
    const Value& value = graph.values[port.value];
    // Eighths are exact in every float type, so a widened graph sees the same numbers.
    const Tensor tensor = random
                              .tensor(Type::i32, values(value.shape), is_float(value.type) ? -8 : 0,
                                      is_float(value.type) ? 8 : 3)
                              .to(Type::f64);
    if (is_float(value.type)) {
      for (double& element : tensor.elements<double>()) element /= 8;
    }
    inputs.push_back(tensor.to(value.type));
  }
  return inputs;
}

std::vector<double> numbers(const Tensor& tensor) {
  const Tensor wide = tensor.to(Type::f64);
  return {wide.elements<double>().begin(), wide.elements<double>().end()};
}

double largest_error(const Graph& reference, const Graph& changed) {
  verify(reference);
  verify(changed);
  const std::vector<Tensor> expected = evaluate(reference, inputs_for(reference));
  const std::vector<Tensor> actual = evaluate(changed, inputs_for(changed));
  REQUIRE(actual.size() == expected.size());
  double worst = 0;
  for (std::size_t output = 0; output < expected.size(); ++output) {
    REQUIRE(actual[output].shape() == expected[output].shape());
    const std::vector<double> wanted = numbers(expected[output]);
    const std::vector<double> got = numbers(actual[output]);
    double scale = 1;
    for (const double number : wanted) scale = std::max(scale, std::abs(number));
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double error = std::abs(got[i] - wanted[i]) / scale;
      worst = std::isnan(error) ? std::numeric_limits<double>::infinity() : std::max(worst, error);
    }
  }
  return worst;
}

std::vector<std::string> bodies(const Graph& graph) {
  std::vector<std::string> texts;
  for (const Node& node : nodes_of<Formula>(graph)) texts.push_back(to_string(node.as<Formula>()->body));
  return texts;
}

}  // namespace test
}  // namespace netrun::ir
