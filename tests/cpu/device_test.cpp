#include <algorithm>
#include <cmath>

#include "backend/checking/reference.h"
#include "backend/checking/verify.h"
#include "backend/cpu/clamped_tail.h"
#include "backend/cpu/cpu.h"
#include "backend/engine/engine.h"
#include "tests/evaluator/products.h"
#include "tests/scratch.h"

namespace netrun::backend {
namespace {

using namespace ir;
using namespace ir::test;

constexpr std::array float_types{Type::f32, Type::f16, Type::bf16};

Step random_step(int seed) {
  Builder builder(seed);
  const Type type = float_types[seed % 3];
  ValueId y = seed % 2 == 0 ? random_conv(builder, type) : random_matmul(builder, type);
  if (builder.random.below(2) == 0) {
    const ValueId residual = builder.input(type, builder.shape(y));
    y = builder.formula(builder.shape(y), [&](const Subscripts& i) {
      return relu(add(builder.at(y, i), builder.at(residual, i)));
    });
  }
  Step step{.region = builder.finish({y})};
  for (Value& value : step.region.values) value.layout = random_layout(builder.random, value.shape.size());
  return step;
}

TEST_CASE("a bias, a residual and a clip after a convolution let NaN through") {
  Builder builder;
  const ValueId x = builder.input(Type::f32, {2, 19, 3, 5});
  const ValueId y = builder.conv(x, builder.constant({19, 19, 1, 1}));
  const ValueId bias = builder.constant({19});
  Step step{.region = builder.finish({builder.formula(builder.shape(y), [&](const Subscripts& i) {
    const Expr sum = add(add(builder.at(y, i), builder.at(bias, {i[1]})), builder.at(x, i));
    return binary(Op::minimum, relu(sum), literal(0.5, Type::f32));
  })})};
  for (Value& value : step.region.values) {
    if (value.shape == builder.shape(y)) value.layout = channels_last(4, 1);
  }
  const std::vector<Tensor> inputs = inputs_for(step.region);
  inputs[0].elements<float>()[7] = NAN;
  const Reference reference = step_reference(step.region, inputs)[0];
  CHECK(std::ranges::count_if(reference.tensor.elements<float>(), [](float v) { return std::isnan(v); }) ==
        19);
  const auto device = cpu::open_device();
  for (const Tactic& tactic : device->offer(step)) {
    CHECK(within(compare(run_step(*device, step, tactic, inputs)[0], reference.tensor), reference.tolerance));
  }
  CHECK(cpu::match_clamped_tail(step.region).has_value());
}

TEST_CASE("every tactic for a call and its tail gives the reference, in any layouts") {
  const auto device = cpu::open_device();
  constexpr int seeds = 300;
  int on_onednn = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const Step step = random_step(seed);
    const std::vector<Tensor> inputs = inputs_for(step.region);
    const Reference reference = step_reference(step.region, inputs)[0];
    for (const Tactic& tactic : device->offer(step)) {
      const Difference difference = compare(run_step(*device, step, tactic, inputs)[0], reference.tensor);
      INFO("seed ", seed, ", ", tactic.provider, ": ", describe(difference, reference.tolerance));
      CHECK(within(difference, reference.tolerance));
      on_onednn += tactic.provider == "onednn" ? 1 : 0;
    }
  }
  CHECK(on_onednn > seeds * 3 / 4);
}

TEST_CASE("random networks pass verification with every tactic") {
  for (int seed = 0; seed < 60; ++seed) {
    const Graph graph = random_graph(seed, float_types[seed % 3]);
    Execution execution(Engine(graph, cpu::open_device()).plan({}));
    const Verification report = verify(graph, execution, inputs_for(graph), {.all_tactics = true});
    for (const Diagnostic& failure : report.failures()) FAIL_CHECK("seed ", seed, ": ", to_string(failure));
    CHECK(report.outputs.size() == graph.outputs.size());
  }
}

TEST_CASE("a convolution, its norm and its relu are one oneDNN step, which passes NaN on") {
  Builder builder;
  const ValueId x = builder.input(Type::f32, {1, 32, 16, 16});
  const ValueId y = builder.batch_norm(builder.conv(x, builder.constant({32, 32, 3, 3})));
  const Graph graph = builder.finish({builder.map(y, relu)});
  Execution execution(Engine(graph, cpu::open_device()).plan({}));
  const auto& steps = execution.plan().steps;
  const auto step =
      std::ranges::find(steps, "onednn", [](const PlannedStep& s) { return s.tactic.provider; });
  REQUIRE(step != steps.end());
  CHECK(nodes_of<Formula>(step->region).size() == 1);

  const std::vector<Tensor> inputs = inputs_for(graph);
  inputs[0].elements<float>()[0] = NAN;
  const std::vector<double> result = numbers(execution.run(inputs)[0]);
  CHECK(std::ranges::count_if(result, [](double number) { return std::isnan(number); }) == 32 * 4);
}

TEST_CASE("an index out of range is an error at its line, and the next run is unharmed") {
  Builder builder;
  const ValueId table = builder.constant({3});
  const ValueId ids = builder.input(Type::i64, {2});
  const ValueId y = builder.map(ids, [&](const Expr& id) { return read(table, Type::f32, {3}, {id}); });
  Execution execution(Engine(builder.finish({y}), cpu::open_device()).plan({}));
  const std::vector<Tensor> inputs{Tensor(Type::i64, {2})};
  inputs[0].elements<std::int64_t>()[1] = 3;
  CHECK_ERROR(execution.run(inputs), "test.net:2:1: error: an index is out of range");
  inputs[0].elements<std::int64_t>()[1] = 2;
  CHECK(numbers(execution.run(inputs)[0])[1] == numbers(*constant_of(builder.graph, table))[2]);
}

}  // namespace
}  // namespace netrun::backend
