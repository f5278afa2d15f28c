#include <algorithm>

#include "backend/checking/random_inputs.h"
#include "ir/evaluator.h"
#include "tests/backend/fixture.h"

namespace netrun::backend::test {
namespace {

using ir::test::numbers;

/// `table[ids[i]]`, for a table of 7.
ValueId look_up(Builder& b, ValueId ids) {
  const ValueId table = b.constant({7});
  return b.formula(b.shape(ids),
                   [&](const auto& i) { return ir::read(table, Type::f32, {7}, {b.at(ids, i)}); });
}

Tensor integers(const std::vector<std::int64_t>& values) {
  Tensor tensor(Type::i64, {std::ssize(values)});
  std::ranges::copy(values, tensor.elements<std::int64_t>().begin());
  return tensor;
}

}  // namespace

TEST_CASE_FIXTURE(Fixture, "raw buffers are in their ports' formats, and an output's padding is zero") {
  Builder b;
  ir::Graph graph = b.finish({b.map(b.input(Type::f32, {1, 3, 1, 2}), ir::test::relu)});
  graph.inputs[0].formats = {Format::chw4};
  graph.outputs[0].formats = {Format::chw2};
  Execution execution(plan(graph));
  const std::vector<float> raw{1, 2, 3, 99, 4, 5, 6, 99};
  execution.set_raw_input(0, std::as_bytes(std::span(raw)));
  execution.run();
  CHECK(numbers(execution.output(0)) == std::vector<double>{1, 4, 2, 5, 3, 6});
  CHECK(numbers(execution.raw_output(0)) == std::vector<double>{1, 2, 4, 5, 3, 0, 6, 0});
  CHECK_ERROR(execution.set_raw_input(0, std::as_bytes(std::span(raw).first(6))),
              "takes 32 bytes, but its buffer has 24");
}

TEST_CASE_FIXTURE(Fixture, "a missing or misshapen input is an error") {
  Execution execution(plan(conv_chain({4})));
  CHECK_ERROR(execution.run(), "input 'x0' is missing");
  CHECK_ERROR(execution.set_input(0, Tensor(Type::f32, {2, 3, 4, 4})),
              "must be f32[1, 3, 4, 4], but is f32[2, 3, 4, 4]");
  CHECK_ERROR(execution.set_input(0, Tensor(Type::f16, {1, 3, 4, 4})), "but is f16");
}

TEST_CASE_FIXTURE(Fixture, "an index out of range is reported at its line, and the next run is clean") {
  Builder b;
  const ValueId ids = b.input(Type::i64, {2});
  const ValueId doubled = b.zip(ir::Op::add, ids, ids);
  Execution execution(plan(b.finish({doubled, look_up(b, ids)})));
  CHECK_ERROR(execution.run(std::vector{integers({0, 7})}), "test.net:3:1: error: an index is out of range");
  CHECK(numbers(execution.run(std::vector{integers({0, 6})})[0]) == std::vector<double>{0, 12});
}

TEST_CASE_FIXTURE(Fixture, "a trace shows each step's tensors, and a step runs alone on them") {
  const auto planned = plan(conv_chain({5, 6}));
  Execution execution(planned);
  execution.set_input(0, random_inputs(planned->graph, 0)[0]);
  std::size_t steps = 0;
  execution.trace(
      [&](const PlannedStep& step, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
        CHECK(numbers(outputs[0]) == numbers(ir::evaluate(step.region, inputs)[0]));
        CHECK(numbers(outputs[0]) == numbers(run_step(*device, step, step.tactic, inputs)[0]));
        ++steps;
      });
  CHECK(steps == 3);
}

TEST_CASE_FIXTURE(Fixture, "timings and profiles follow the device's clock") {
  for (const double us : {7.0, 7000.0}) {
    device->offers["cf"] = {{.actual_us = us}};
    const auto planned = plan(conv_chain({4, 4}));
    Execution execution(planned);
    execution.set_input(0, random_inputs(planned->graph, 0)[0]);
    const std::vector<double> steps = execution.profile();
    REQUIRE(steps.size() == 3);
    CHECK(steps[0] == doctest::Approx(1));
    CHECK(steps[2] == doctest::Approx(us));

    device->log.timings = 0;
    device->clock_error = [](int timing) { return timing == 4 ? 3 : 1; };
    const Timing timing = execution.time();
    CHECK(timing.median_ms == doctest::Approx((1 + 2 * us) / 1000));
    CHECK(timing.p99_ms == doctest::Approx(3 * timing.median_ms));
  }
}

TEST_CASE("random inputs are seeded, and valid as indices and masks") {
  Builder b;
  const ValueId ids = b.input(Type::i64, {500});
  const ValueId mask = b.input(Type::i64, {250, 2});
  b.input(Type::f16, {4000});
  const ValueId keep =
      b.map(mask, [](const ir::Expr& x) { return ir::binary(ir::Op::not_equal, x, ir::integer(0)); });
  const ir::Graph graph = b.finish({look_up(b, b.transpose(ids, {0})), keep});
  const std::vector<Tensor> inputs = random_inputs(graph, 1);

  const std::vector<double> indices = numbers(inputs[0]);
  CHECK(std::set(indices.begin(), indices.end()) == std::set<double>{0, 1, 2, 3, 4, 5, 6});
  const std::vector<double> flags = numbers(inputs[1]);
  CHECK(std::set(flags.begin(), flags.end()) == std::set<double>{0, 1});
  for (std::size_t i = 0; i < flags.size(); i += 2) REQUIRE(flags[i] == 1);
  double squares = 0;
  for (const double x : numbers(inputs[2])) squares += x * x;
  CHECK(squares / 4000 == doctest::Approx(1).epsilon(0.05));

  CHECK(numbers(random_inputs(graph, 1)[2]) == numbers(inputs[2]));
  CHECK(numbers(random_inputs(graph, 2)[2]) != numbers(inputs[2]));
}

}  // namespace netrun::backend::test
