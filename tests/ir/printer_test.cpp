#include "ir/printer.h"

#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

TEST_CASE("a graph prints a line for each of its parts") {
  const Symbol n = Symbol::dimension("n", {1, 8});
  Builder b;
  const ValueId y = b.matmul(b.input(Type::f32, {n, 3}), b.constant({2, 3}), true);
  Graph graph = b.finish({b.reduce_axis(Op::reduce_max, y, 0)});
  graph.dimensions = {{n, {4}}};
  graph.checks = {{less(n, 7), "too \"big\""}};
  graph.values[y].layout = padded_rows(2, 8);
  CHECK(to_string(graph) == R"(dim n in 1..8 @tune(4)
assert n < 7 "too \"big\""
input "x0" %0: f32[n, 3]
%1: f32[2, 3] = constant
%2: f32[n, 2] @axes(0, 1 padded to 8) = matmul(%0, %1, transpose_b = true)
%3: f32[1, 2] = [i0, i1] reduce_max(%2[k, i1] for k < n)
output "y0" %3
)");
}

TEST_CASE("a fingerprint holds what affects a kernel, and nothing else") {
  const auto build = [](int seed, bool rename, Op op = Op::add, Type type = Type::f16) {
    Builder b(seed);
    const ValueId x = b.input(type, {1, 2, 3, 3});
    const ValueId y = b.conv(x, b.weight(type, {2, 2, 3, 3}));
    Graph graph = b.finish({b.zip(op, x, y)});
    if (rename) {
      graph.inputs[0].name = graph.values[y].name = graph.nodes.back().name = "other";
      graph.nodes.back().locations.clear();
    }
    return graph;
  };
  const std::string plain = fingerprint(build(0, false));
  CHECK(fingerprint(build(1, true)) == plain);
  CHECK(fingerprint(build(0, false, Op::subtract)) != plain);
  CHECK(fingerprint(build(0, false, Op::add, Type::bf16)) != plain);
  Graph laid_out = build(0, false);
  laid_out.values[0].layout = channels_last(4, 8);
  CHECK(fingerprint(laid_out) != plain);
  Graph looser = build(0, false);
  looser.nodes[2].allows_tf32 = true;
  CHECK(fingerprint(looser) != plain);
}

TEST_CASE("a fingerprint numbers indices by position") {
  const auto build = [](bool reversed) {
    const Symbol first = Symbol::index(reversed ? "p" : "q", 3);
    const Symbol second = Symbol::index("r", 3);
    const std::vector<Symbol> k = reversed ? std::vector{second, first} : std::vector{first, second};
    Builder b;
    const ValueId x = b.input(Type::f32, {9});
    return b.finish({b.formula({}, [&](const Subscripts&) {
      return reduce(Op::reduce_sum, k, b.at(x, {3 * Extent(k[0]) + k[1]}));
    })});
  };
  CHECK(fingerprint(build(false)) == fingerprint(build(true)));
}

}  // namespace
}  // namespace netrun::ir::test
