#include "ir/verifier.h"

#include <stdexcept>

#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

void rejects(const Graph& graph, const char* fault) {
  CHECK_THROWS_WITH_AS(verify(graph), doctest::Contains(fault), std::logic_error);
}

TEST_CASE("the verifier names the broken rule") {
  Builder b;
  const ValueId x = b.input(Type::f32, {4, 3});
  Graph graph = b.finish({b.map(b.matmul(x, b.constant({3, 2}), false), relu)});
  REQUIRE_NOTHROW(verify(graph));
  auto& formula = std::get<Formula>(graph.nodes[2].operation);
  const Subscripts i(formula.indices.begin(), formula.indices.end());
  const auto rejects_change = [&](const char* fault, const std::function<void(Graph&)>& change) {
    Graph changed = graph;
    change(changed);
    rejects(changed, fault);
  };
  const auto rejects_body = [&](const char* fault, const Expr& body) {
    rejects_change(fault, [&](Graph& changed) { std::get<Formula>(changed.nodes[2].operation).body = body; });
  };
  rejects_change("read before it is defined", [](Graph& g) { std::swap(g.nodes[1], g.nodes[2]); });
  rejects_change("defined twice", [](Graph& g) { g.nodes.push_back(g.nodes[0]); });
  rejects_change("does not exist", [](Graph& g) { g.nodes[2].outputs = {99}; });
  rejects_change("never defined", [](Graph& g) { g.add_value({}); });
  rejects_change("output is not defined", [](Graph& g) { g.outputs[0].value = -1; });
  rejects_change("constant differs", [](Graph& g) { g.values[1].shape[0] = 4; });
  rejects_change("ports of its definition", [](Graph& g) { g.values[0].shape[0] = 3; });
  rejects_change("no definition",
                 [](Graph& g) { std::get<Call>(g.nodes[1].operation).definition = nullptr; });
  rejects_change("do not span", [](Graph& g) { g.values[3].shape[0] = 9; });
  rejects_change("negative", [](Graph& g) { g.values[0].shape[0] = -1; });
  rejects_change("not a dimension", [](Graph& g) { g.values[0].shape[0] = Symbol::dimension("n", {1, 4}); });
  rejects_change("permutation", [](Graph& g) { g.values[0].layout.order = {0, 0}; });
  rejects_change("pads an axis", [](Graph& g) { g.values[0].layout = {.vector_axis = 2, .lanes = 8}; });
  rejects_change("not boolean", [](Graph& g) { g.checks.push_back({integer(1)}); });
  rejects_body("output's type", literal(0, Type::f16));
  rejects_body("no such operand", read(1, Type::f32, i));
  rejects_body("type or rank", read(0, Type::f32, Subscripts{i[0]}));
  rejects_body("not bound", read(0, Type::f32, Subscripts{i[0], Symbol::index("stray", 2)}));
  rejects_body("not its own", reduce(Op::reduce_sum, {formula.indices[0]}, formula.body));
  rejects_body("number of arguments",
               std::make_shared<const ExprNode>(ExprNode{.op = Op::add, .arguments = {formula.body}}));
  rejects_body("wrong type",
               std::make_shared<const ExprNode>(ExprNode{.op = Op::exp, .arguments = {integer(1)}}));
  rejects_body("out of range", read(0, Type::f32, Subscripts{i[0] + 1, i[1]}));
  rejects_body("out of range",
               select(less(i[0], 3), read(0, Type::f32, Subscripts{i[0] - 1, i[1]}), formula.body));
  rejects_body("has no check",
               rebuild(*read(0, Type::f32, i), {integer(0), convert(formula.body, Type::i64)}));
  rejects_body("more than its axis", read(0, Type::f32, {5, 2}, {integer(i[0] + 2), integer(i[1])}));
}

TEST_CASE("a read may rely on the graph's checks") {
  const Symbol n = Symbol::dimension("n", {1, 9});
  Builder b;
  const ValueId x = b.input(Type::f32, {5});
  Graph graph = b.finish({b.formula({n}, [&](const Subscripts& i) { return read(x, Type::f32, i); })});
  graph.dimensions = {{n}};
  rejects(graph, "out of range");
  graph.checks = {{less(n, 6)}};
  CHECK_NOTHROW(verify(graph));
}

}  // namespace
}  // namespace netrun::ir::test
