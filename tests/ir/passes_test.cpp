#include "ir/passes/passes.h"

#include <netrun/error.h>

#include "ir/evaluator.h"
#include "ir/printer.h"
#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

TEST_CASE("every pass keeps the results of random graphs and leaves nothing dead") {
  const std::vector<std::pair<std::string, std::function<Graph(const Graph&)>>> passes{
      {"remove_dead_nodes", remove_dead_nodes},
      {"remove_copies", remove_copies},
      {"specialize", [](const Graph& graph) { return specialize(graph, {}); }},
      {"inline_calls", [](const Graph& graph) { return inline_calls(graph, keep_none); }},
      {"fuse_formulas", fuse_formulas},
      {"fold_scales", fold_scales},
      {"fold_constants", fold_constants},
      {"optimize", [](const Graph& graph) { return optimize(graph, keep_all); }},
      {"optimize without calls", [](const Graph& graph) { return optimize(graph, keep_none); }}};
  for (int seed = 0; seed < 100; ++seed) {
    // Rounding in f64 is far too small to hide a mistake.
    const Graph graph = random_graph(seed, Type::f64);
    for (const auto& pass : passes) {
      const Graph changed = pass.second(graph);
      CAPTURE(seed);
      CAPTURE(pass.first);
      REQUIRE(largest_error(graph, changed) < 1e-11);
      REQUIRE(to_string(remove_dead_nodes(changed)) == to_string(changed));
      REQUIRE(remove_dead_nodes(changed).values.size() == changed.values.size());
    }
  }
}

TEST_CASE("optimized f16 graphs stay near their widened selves") {
  for (int seed = 100; seed < 200; ++seed) {
    const Graph graph = random_graph(seed, Type::f16);
    const Graph optimized = optimize(graph, keep_all);
    CAPTURE(seed);
    REQUIRE(largest_error(widen_floats(graph), optimized) < 5e-3);
    for (const Port& port : optimized.outputs) REQUIRE(optimized.values[port.value].type == Type::f16);
  }
}

TEST_CASE("widening leaves only casts to round") {
  Builder b;
  const ValueId half = b.graph.add_constant(b.random.tensor(Type::f16, {1}, 2048, 2048));
  const ValueId odd = b.map(half, [](const Expr& x) { return add(x, literal(1, Type::f16)); });
  const ValueId rounded = b.map(odd, [](const Expr& x) { return cast(x, Type::f16); });
  const std::vector<Tensor> results = evaluate(widen_floats(b.finish({odd, rounded})), {});
  CHECK(results[0].type() == Type::f32);
  CHECK(numbers(results[0])[0] == 2049);
  CHECK(numbers(results[1])[0] == 2048);
}

TEST_CASE("specializing fixes extents everywhere, and refuses bad dimensions") {
  const auto build = [](Builder& b, const Extent& n) {
    const ValueId x = b.conv(b.input(Type::f32, {n, 2, n + 1, 3}), b.constant({4, 2, 3, 3}));
    return b.finish({b.reduce_axis(Op::reduce_sum, b.reshape(x, {n + 1, 12 * n}), 1)});
  };
  const Symbol n = Symbol::dimension("n", {0, 8});
  Builder symbolic;
  Graph graph = build(symbolic, n);
  const Location line_2 = graph.nodes[1].locations[0];
  graph.dimensions = {{.symbol = n, .location = line_2}};
  graph.checks = {{binary(Op::not_equal, binary(Op::shift_left, integer(n), integer(1)), integer(10)),
                   "five is unlucky", line_2}};
  for (const int value : {0, 1, 3}) {
    Builder fixed;
    CHECK(largest_error(build(fixed, value), specialize(graph, {{"n", value}})) == 0);
  }
  CHECK_THROWS_WITH_AS(specialize(graph, {{"n", 9}}),
                       doctest::Contains("test.net:2:1: error: 'n' is 9, outside its range 0..8"), Error);
  CHECK_THROWS_WITH_AS(specialize(graph, {{"n", 5}}),
                       doctest::Contains("test.net:2:1: error: five is unlucky"), Error);
  CHECK_THROWS_WITH_AS(specialize(graph, {}), doctest::Contains("'n' has no value"), Error);
}

TEST_CASE("an inlined call hands its origin to its parts, and may return its input") {
  Builder inner;
  const ValueId argument = inner.input(Type::f32, {3});
  const auto definition = std::make_shared<const Graph>(inner.finish({argument, inner.map(argument, relu)}));
  Builder b;
  const ValueId x = b.input(Type::f32, {3});
  const std::vector<ValueId> results{b.graph.add_value(b.graph.values[x]),
                                     b.graph.add_value(b.graph.values[x])};
  b.graph.nodes.push_back({.operation = Call{"pair", {}, definition},
                           .inputs = {x},
                           .outputs = results,
                           .locations = {{.line = 40}},
                           .name = "both",
                           .metadata = {"note"}});
  const Graph graph = b.finish(results);
  const Graph inlined = inline_calls(graph, keep_none);
  CHECK(largest_error(graph, inlined) == 0);
  REQUIRE(nodes_of<Formula>(inlined).size() == 2);
  for (const Node& node : inlined.nodes) {
    CHECK(node.locations[0].line == 40);
    CHECK(node.name == "both");
    CHECK(node.metadata == std::vector<std::string>{"note"});
  }
}

}  // namespace
}  // namespace netrun::ir::test
