#include "tests/backend/fixture.h"

namespace netrun::backend::test {
namespace {

/// x0: [2 * n, 3], x1: [n, m], x2: [n * m + 1].
ir::Graph three_inputs() {
  Builder b;
  const ir::Symbol n = ir::Symbol::dimension("n", {1, 1000000000});
  const ir::Symbol m = ir::Symbol::dimension("m", {2, 9});
  b.graph.dimensions = {{n, {4, 8}}, {m}};
  const ValueId x = b.input(Type::f32, {2 * ir::Extent(n), 3});
  b.input(Type::f32, {n, m});
  b.input(Type::f32, {ir::Extent(n) * m + 1});
  b.graph.inputs[1].location = {std::make_shared<ir::Source>("a.net", "\ninput x1"), 2, 7};
  return b.finish({x});
}

Tensor shaped(std::vector<std::int64_t> shape) { return {Type::f32, std::move(shape)}; }
ir::Dims dims(std::int64_t n, std::int64_t m) { return {{"n", n}, {"m", m}}; }

}  // namespace

TEST_CASE("dimensions come from inputs, then from what is given, then from the first profile") {
  const ir::Graph graph = three_inputs();
  CHECK(profiles_of(graph) == std::vector{dims(4, 2), dims(8, 2)});
  CHECK(resolve_dims(graph, {}) == dims(4, 2));
  CHECK(resolve_dims(graph, {}, {{"m", 5}}) == dims(4, 5));
  CHECK(resolve_dims(graph, {{"x1", shaped({7, 3})}}) == dims(7, 3));
  CHECK(resolve_dims(graph, {{"x0", shaped({2468, 3})}}) == dims(1234, 2));
  CHECK(resolve_dims(graph, {{"x2", shaped({36})}, {"x0", shaped({10, 3})}}) == dims(5, 7));
  CHECK(shape_at(graph, graph.values[2].shape, dims(5, 7)) == std::vector<std::int64_t>{36});
}

TEST_CASE("an input that does not fit is one located error") {
  const ir::Graph graph = three_inputs();
  const auto resolve = [&](const Tensors& inputs, const ir::Dims& given = {}) {
    resolve_dims(graph, inputs, given);
  };
  CHECK_ERROR(
      resolve({{"x1", shaped({7})}}),
      "a.net:2:7: error: input 'x1' is declared f32[n, m] but was given f32[7]: its rank must be 2, not 1");
  CHECK_ERROR(resolve({{"x1", Tensor(Type::i32, {7, 3})}}), "was given i32[7, 3]: the types differ");
  CHECK_ERROR(resolve({{"x0", shaped({2, 4})}}), "axis 1 must be 3, not 4");
  CHECK_ERROR(resolve({{"x0", shaped({7, 3})}}), "axis 0 cannot be 7 with 'n' in its range");
  CHECK_ERROR(resolve({{"x1", shaped({1, 10})}}), "axis 1 cannot be 10 with 'm' in its range 2..9");
  CHECK_ERROR(resolve({{"x0", shaped({4, 3})}, {"x1", shaped({3, 2})}}),
              "axis 0 must be 6, not 4; 'n' is 3 from axis 0 of input 'x1'");
  CHECK_ERROR(resolve({{"x1", shaped({3, 2})}}, {{"n", 5}}), "'n' is 5 as it was set");
  CHECK_ERROR(resolve({}, {{"m", 1}}), "dimension 'm' is 1, outside its range 2..9");
  CHECK_ERROR(resolve({}, {{"k", 1}}), "no dimension named 'k'; it has 'n', 'm'");
  CHECK_ERROR(resolve({{"y", shaped({1})}}), "no input named 'y'");
}

}  // namespace netrun::backend::test
