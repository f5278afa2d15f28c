#include <netrun/error.h>

#include <numeric>

#include "ir/analysis.h"
#include "ir/evaluator.h"
#include "ir/passes/passes.h"
#include "ir/printer.h"
#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

Expr costly(const Expr& x) { return unary(Op::tanh, x); }

std::vector<std::string> fused(Builder& b, const std::vector<ValueId>& outputs) {
  const Graph graph = b.finish(outputs);
  const Graph result = fuse_formulas(graph);
  CHECK(largest_error(widen_floats(graph), widen_floats(result)) < 1e-6);
  return bodies(result);
}

TEST_CASE("views go into all their readers, and views that cancel vanish") {
  Builder b;
  const ValueId x = b.input(Type::f32, {4, 6});
  const ValueId turned = b.transpose(x, {1, 0});
  SUBCASE("two readers") {
    CHECK(fused(b, {b.map(turned, costly), b.map(turned, relu)}) ==
          std::vector<std::string>{"tanh(in0[i1, i0])", "maximum(in0[i1, i0], f32(0))"});
  }
  SUBCASE("there and back") {
    CHECK(fused(b, {b.transpose(b.reshape(b.reshape(turned, {3, 8}), {6, 4}), {1, 0})}).empty());
  }
}

TEST_CASE("work is not repeated") {
  Builder b;
  const ValueId x = b.input(Type::f32, {4, 6});
  const ValueId row = b.input(Type::f32, {6});
  SUBCASE("two readers") {
    const ValueId shared = b.map(x, costly);
    CHECK(fused(b, {b.map(shared, relu), b.map(shared, costly)}).size() == 3);
  }
  SUBCASE("two readers that become one") {
    const ValueId shared = b.map(x, costly);
    const ValueId left = b.map(shared, relu);
    CHECK(fused(b, {b.zip(Op::add, left, b.map(shared, costly))}) ==
          std::vector<std::string>{"maximum(t0, f32(0)) + tanh(t0) where t0 = tanh(in0[i0, i1])"});
  }
  SUBCASE("a broadcast") { CHECK(fused(b, {b.along(1, Op::add, x, b.map(row, costly))}).size() == 2); }
  SUBCASE("a broadcast of something trivial") {
    CHECK(fused(b, {b.along(1, Op::add, x, b.map(row, relu))}).size() == 1);
  }
  SUBCASE("a window") {
    CHECK(fused(b, {b.formula({4},
                              [&, y = b.map(row, costly)](const Subscripts& i) {
                                const Symbol k = Symbol::index("k", 3);
                                return reduce(Op::reduce_sum, {k}, b.at(y, {i[0] + k}));
                              })})
              .size() == 2);
  }
  SUBCASE("a concatenation") { CHECK(fused(b, {b.concat(b.map(x, costly), x, 0)}).size() == 1); }
  SUBCASE("a reduction's operand") {
    CHECK(fused(b, {b.reduce_axis(Op::reduce_sum, b.map(x, costly), 1)}).size() == 1);
  }
}

TEST_CASE("a reduction goes only into a reader that takes each element once, outside any reduction") {
  Builder b;
  const ValueId x = b.input(Type::f32, {4, 6});
  const ValueId sums = b.reduce_axis(Op::reduce_sum, x, 1);
  SUBCASE("through a reshape") { CHECK(fused(b, {b.map(b.reshape(sums, {2, 2}), costly)}).size() == 1); }
  SUBCASE("a broadcast") { CHECK(fused(b, {b.along(0, Op::subtract, x, b.reshape(sums, {4}))}).size() == 2); }
  SUBCASE("another reduction") { CHECK(fused(b, {b.reduce_axis(Op::reduce_max, sums, 0)}).size() == 2); }
}

TEST_CASE("a call keeps its tail") {
  Builder b;
  const ValueId x = b.input(Type::f32, {4, 4});
  const ValueId tail = b.map(b.matmul(x, x, false), relu);
  SUBCASE("a reduction") { CHECK(fused(b, {b.reduce_axis(Op::reduce_sum, tail, 1)}).size() == 2); }
  SUBCASE("a view") { CHECK(fused(b, {b.map(b.transpose(tail, {1, 0}), costly)}).size() == 2); }
  SUBCASE("more elementwise work") { CHECK(fused(b, {b.zip(Op::add, tail, x)}).size() == 1); }
}

TEST_CASE("fusion keeps the bits of a convert, and the rounding of a cast") {
  for (const bool rounds : {false, true}) {
    Builder b;
    const ValueId narrow = b.map(b.input(Type::f32, {3}), [&](const Expr& x) {
      return rounds ? cast(x, Type::f16) : convert(x, Type::f16);
    });
    const ValueId wide = b.map(narrow, [](const Expr& x) { return costly(convert(x, Type::f32)); });
    CHECK(fused(b, {wide}) ==
          std::vector<std::string>{rounds ? "tanh(convert(cast(in0[i0], f16), f32))" : "tanh(in0[i0])"});
  }
}

TEST_CASE("all readers of a narrowed value see it rounded alike") {
  Builder b;
  const ValueId x =
      b.map(b.input(Type::f32, {50}), [](const Expr& value) { return convert(value, Type::f16); });
  const ValueId peak = b.reduce_axis(Op::reduce_max, x, 0);
  const ValueId is_peak =
      b.formula({50}, [&](const Subscripts& i) { return binary(Op::equal, b.at(x, i), b.at(peak, {0})); });
  const std::vector<double> flags =
      numbers(evaluate(fuse_formulas(b.finish({is_peak})), {{b.random.tensor(Type::f32, {50})}})[0]);
  CHECK(std::accumulate(flags.begin(), flags.end(), 0.0) == 1);
}

TEST_CASE("a gather goes through a view, and its fault is still blamed on its own line") {
  Builder b;
  const ValueId table = b.transpose(b.input(Type::f32, {5, 2}), {1, 0});
  const ValueId ids = b.input(Type::i64, {20});
  const ValueId rows = b.formula({20, 5}, [&](const Subscripts& i) {
    return read(table, Type::f32, b.shape(table), {b.at(ids, {i[0]}), integer(i[1])});
  });
  const Graph graph = fuse_formulas(b.finish({b.map(rows, costly)}));
  REQUIRE(graph.nodes.size() == 1);
  CHECK(graph.nodes[0].locations.size() == 3);
  CHECK_THROWS_WITH_AS(evaluate(graph, inputs_for(graph)), doctest::Contains("test.net:2:1"), Error);
}

TEST_CASE("expressions stay small in deep graphs") {
  Builder b;
  ValueId x = b.input(Type::f32, {6, 10});
  for (int layer = 0; layer < 1000; ++layer) {
    // Shuffles do not simplify, and each one doubles a subscript.
    x = layer < 100 ? b.reshape(b.transpose(b.reshape(x, {4, 15}), {1, 0}), {6, 10})
                    : b.zip(Op::add, b.map(x, costly), b.map(x, relu));
    if (layer >= 100) x = b.map(x, costly);
  }
  const std::vector<std::string> texts = fused(b, {x});
  CHECK(texts.size() < 100);
  for (const std::string& text : texts) CHECK(text.size() < 10000);
}

}  // namespace
}  // namespace netrun::ir::test
