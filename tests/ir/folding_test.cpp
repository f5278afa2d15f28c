#include "ir/passes/passes.h"
#include "ir/printer.h"
#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

const Tensor& operand_of(const Graph& graph, const Node& node, int operand) {
  const Tensor* tensor = constant_of(graph, node.inputs.at(operand));
  REQUIRE(tensor != nullptr);
  return *tensor;
}

Graph optimized(Builder& b, const std::vector<ValueId>& outputs) {
  const Graph graph = b.finish(outputs);
  Graph result = optimize(graph, keep_all);
  CHECK(largest_error(widen_floats(graph), result) < 2e-3);
  return result;
}

ValueId conv_norm(Builder& b, ValueId x) {
  return b.batch_norm(b.conv(x, b.weight(Type::f16, {4, 4, 3, 3})));
}

TEST_CASE("residual blocks leave one kernel and one tail for each convolution") {
  Builder b;
  const ValueId x = b.input(Type::f16, {2, 4, 5, 5});
  const ValueId branch = conv_norm(b, b.map(conv_norm(b, x), relu));
  const ValueId projected = b.map(b.zip(Op::add, conv_norm(b, x), branch), relu);
  const ValueId y = b.map(b.zip(Op::add, projected, conv_norm(b, projected)), relu);
  const Graph graph = optimized(b, {b.reduce_axis(Op::reduce_sum, y, 3)});
  const std::vector<std::string> texts = bodies(graph);
  REQUIRE(texts.size() == 4);
  CHECK(texts[0] == "maximum(in0[i0, i1, i2, i3] + convert(in1[i1], f16), f16(0))");
  CHECK(texts[1] == "maximum((in0[i0, i1, i2, i3] + in1[i0, i1, i2, i3]) + convert(in2[i1], f16), f16(0))");
  CHECK(texts[2] == "maximum((in0[i0, i1, i2, i3] + convert(in1[i1], f16)) + in2[i0, i1, i2, i3], f16(0))");
  CHECK(nodes_of<Constant>(graph).size() == 4 + 3);
  CHECK(operand_of(graph, nodes_of<Formula>(graph)[1], 2).type() == Type::f32);
  for (const Node& call : nodes_of<Call>(graph)) CHECK(operand_of(graph, call, 1).type() == Type::f16);
}

TEST_CASE("a scaled kernel is rounded once") {
  for (const bool transposed : {false, true}) {
    Builder b;
    const ValueId weights = b.constant({16, 16});
    const ValueId scales = b.constant({16}, 0.5, 2);
    const auto narrowed = [&](ValueId id) {
      return b.map(id, [](const Expr& x) { return convert(x, Type::f16); });
    };
    const ValueId product = b.matmul(b.input(Type::f16, {3, 16}), narrowed(weights), transposed);
    const Tensor expected(Type::f32, {16, 16});
    for (int i = 0; i < 256; ++i) {
      expected.elements<float>()[i] =
          constant_of(b.graph, weights)->elements<float>()[i] *
          constant_of(b.graph, scales)->elements<float>()[transposed ? i / 16 : i % 16];
    }
    const Graph graph = optimized(b, {b.along(1, Op::multiply, product, narrowed(scales))});
    CHECK(bodies(graph).empty());
    CHECK(numbers(operand_of(graph, nodes_of<Call>(graph)[0], 1)) == numbers(expected.to(Type::f16)));
  }
}

TEST_CASE("a scale moves into the kernel only where that is right") {
  Builder b;
  const Tensor kernel = b.random.tensor(Type::f16, {4, 4, 1, 1});
  const ValueId y = b.conv(b.input(Type::f16, {1, 4, 4, 4}), b.graph.add_constant(kernel));
  const ValueId scales = b.weight(Type::f16, {4});
  const auto times = [&](ValueId x, double scale) {
    return b.map(x, [&](const Expr& value) { return multiply(value, literal(scale, value->type)); });
  };
  const auto keeps_kernel = [&](const std::vector<ValueId>& outputs) {
    const Graph graph = optimized(b, outputs);
    return operand_of(graph, nodes_of<Call>(graph)[0], 1).data() == kernel.data();
  };
  SUBCASE("under an activation that reads it twice") {
    const ValueId scaled = b.along(1, Op::multiply, y, scales);
    CHECK_FALSE(keeps_kernel({b.map(scaled, [](const Expr& x) { return multiply(x, unary(Op::tanh, x)); })}));
  }
  SUBCASE("subtracted from a constant") {
    CHECK_FALSE(keeps_kernel(
        {b.map(y, [](const Expr& x) { return binary(Op::subtract, literal(1, Type::f16), x); })}));
  }
  SUBCASE("only a bias") { CHECK(keeps_kernel({b.along(1, Op::add, y, scales)})); }
  SUBCASE("another reader") { CHECK(keeps_kernel({b.along(1, Op::multiply, y, scales), b.map(y, relu)})); }
  SUBCASE("also an output") { CHECK(keeps_kernel({b.along(1, Op::multiply, y, scales), y})); }
  SUBCASE("read again unscaled") {
    CHECK(keeps_kernel(
        {b.map(y, [](const Expr& x) { return add(multiply(x, literal(3, Type::f16)), relu(x)); })}));
  }
  SUBCASE("along another axis") { CHECK(keeps_kernel({b.along(2, Op::multiply, y, scales)})); }
  SUBCASE("after an activation") { CHECK(keeps_kernel({b.along(1, Op::multiply, b.map(y, relu), scales)})); }
  SUBCASE("after a cast") {
    CHECK(keeps_kernel({times(b.map(y, [](const Expr& x) { return cast(x, Type::f16); }), 3)}));
  }
  SUBCASE("too small for f16") { CHECK(keeps_kernel({times(y, 1e-6)})); }
  SUBCASE("a result too large for f16") {
    CHECK(keeps_kernel({times(b.map(y, [](const Expr& x) { return convert(x, Type::f32); }), 6e4)}));
  }
}

TEST_CASE("a constant that needs no change keeps its memory") {
  Builder b;
  const ValueId table = b.constant({4, 6});
  const std::byte* data = constant_of(b.graph, table)->data();
  const ValueId kernel = b.reshape(b.map(table, [](const Expr& x) { return x; }), {3, 8});
  const Graph graph = optimized(b, {b.matmul(b.input(Type::f32, {2, 3}), kernel, false)});
  CHECK(operand_of(graph, nodes_of<Call>(graph)[0], 1).data() == data);
}

TEST_CASE("scalars become literals, and broadcasts are not stored") {
  Builder b;
  const ValueId x = b.input(Type::f32, {40000, 40000});
  const ValueId scalar =
      b.map(b.constant({1}, 9, 9), [](const Expr& value) { return unary(Op::sqrt, value); });
  const ValueId row = b.constant({40000});
  const ValueId spread = b.formula(b.shape(x), [&](const Subscripts& i) { return b.at(row, {i[1]}); });
  const ValueId full = b.formula(b.shape(x), [&](const Subscripts&) { return b.at(scalar, {0}); });
  const Graph graph = b.finish({b.zip(Op::multiply, b.zip(Op::add, x, spread), full), full});
  CHECK(nodes_of<Constant>(fold_constants(graph)).size() == 1);
  CHECK(bodies(optimize(graph, keep_all)) ==
        std::vector<std::string>{"f32(3)", "(in0[i0, i1] + in1[i1]) * f32(3)"});
}

TEST_CASE("constant parts of a formula are hoisted, unless they lean on a guard") {
  Builder b;
  const ValueId x = b.input(Type::f32, {3, 5});
  const ValueId table = b.constant({4}, 1, 2);
  SUBCASE("free") {
    const ValueId y = b.formula({3, 4}, [&](const Subscripts& i) {
      return multiply(b.at(x, i), unary(Op::log, b.at(table, {i[1]})));
    });
    CHECK(bodies(optimized(b, {y})) == std::vector<std::string>{"in0[i0, i1] * in1[i1]"});
  }
  SUBCASE("guarded") {
    const ValueId y = b.formula({3, 5}, [&](const Subscripts& i) {
      return select(less(0, i[1]), unary(Op::log, b.at(table, {i[1] - 1})), b.at(x, i));
    });
    CHECK(bodies(optimized(b, {y})) ==
          std::vector<std::string>{"select(0 < i1, log(in0[i1 - 1]), in1[i0, i1])"});
  }
}

TEST_CASE("a large table is stored narrow even though only formulas read it") {
  Builder b;
  const ValueId x = b.input(Type::f16, {300, 300});
  const Graph graph = optimized(b, {b.zip(Op::add, x, b.weight(Type::f16, {300, 300}))});
  CHECK(operand_of(graph, nodes_of<Formula>(graph)[0], 1).type() == Type::f16);
}

}  // namespace
}  // namespace netrun::ir::test
