#include "backend/tail.h"

#include "tests/ir/builder.h"

namespace netrun::backend {
namespace {

using namespace ir;
using namespace ir::test;

/// What a formula after a convolution may read, at the formula's own indices.
struct Terms {
  Expr call;
  Expr bias;
  Expr residual;
  Expr bias_along_width;
  Expr transposed_call;
};

struct Fixture {
  std::optional<Tail> match(const std::function<Expr(const Terms&)>& body) {
    builder = Builder();
    const ValueId x = builder.input(Type::f16, {1, 3, 4, 4});
    const ValueId residual = builder.input(Type::f16, {1, 4, 4, 4});
    bias = builder.constant({4, 1});
    const ValueId y = builder.conv(x, builder.graph.add_constant(Tensor(Type::f16, {4, 3, 1, 1})));
    builder.finish({builder.formula(builder.shape(y), [&](const Subscripts& i) {
      return body({.call = builder.at(y, i),
                   .bias = convert(builder.at(bias, {i[1], 0}), Type::f16),
                   .residual = builder.at(residual, i),
                   .bias_along_width = convert(builder.at(bias, {i[3], 0}), Type::f16),
                   .transposed_call = builder.at(y, {i[0], i[1], i[3], i[2]})});
    })});
    return match_tail(builder.graph);
  }

  Builder builder;
  ValueId bias = -1;
};

TEST_CASE_FIXTURE(Fixture, "a tail's terms come in any order") {
  const auto tail = match([](const Terms& t) { return relu(add(t.residual, add(t.bias, t.call))); });
  REQUIRE(tail);
  CHECK(tail->activation == Tail::Activation::relu);
  CHECK(tail->residual == 1);
  CHECK(numbers(*tail->bias) == numbers(*constant_of(builder.graph, bias)));
  CHECK(tail->call->as<Call>()->layer == "conv");
}

TEST_CASE_FIXTURE(Fixture, "each part of a tail is optional") {
  const auto converted = match([](const Terms& t) { return convert(t.call, Type::f32); });
  REQUIRE(converted);
  CHECK((!converted->bias && !converted->residual && converted->activation == Tail::Activation::none));

  Builder alone;
  const ValueId a = alone.input(Type::f32, {2, 2});
  const Graph region = alone.finish({alone.matmul(a, a, false)});
  CHECK(match_tail(region)->output == region.outputs[0].value);
}

TEST_CASE_FIXTURE(Fixture, "anything else is no tail") {
  CHECK_FALSE(match([](const Terms& t) { return add(t.call, t.bias_along_width); }));
  CHECK_FALSE(match([](const Terms& t) { return add(t.transposed_call, t.bias); }));
  CHECK_FALSE(match([](const Terms& t) { return add(t.call, t.call); }));
  CHECK_FALSE(match([](const Terms& t) { return add(t.residual, t.bias); }));
  CHECK_FALSE(match([](const Terms& t) { return add(relu(t.call), t.residual); }));
  CHECK_FALSE(match([](const Terms& t) { return multiply(t.call, t.bias); }));
  CHECK_FALSE(match([](const Terms& t) { return binary(Op::maximum, t.call, literal(1, Type::f16)); }));
  CHECK_FALSE(match([](const Terms& t) { return cast(t.call, Type::bf16); }));
  CHECK_FALSE(match([](const Terms& t) { return convert(convert(t.call, Type::i32), Type::f16); }));
}

}  // namespace
}  // namespace netrun::backend
