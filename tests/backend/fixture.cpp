#include "tests/backend/fixture.h"

#include <cstdlib>

#include "ir/evaluator.h"
#include "ir/verifier.h"

namespace netrun::backend::test {

Fixture::Fixture() {
  ::setenv("NETRUN_CACHE_DIR", (scratch / "cache").c_str(), 1);
  options.on_warning = [this](const Diagnostic& warning) { warnings.push_back(to_string(warning)); };
  options.on_trial = [this](const Trial& trial) { trials.push_back(trial); };
}

std::shared_ptr<const Plan> Fixture::tuned(const ir::Graph& graph, double seconds) {
  options.tune_seconds = seconds;
  return Engine(graph, device, options).build({});
}

ValueId conv_relu(Builder& builder, ValueId x, std::int64_t channels) {
  const ValueId kernel = builder.constant({channels, builder.shape(x)[1].value(), 3, 3}, -0.3, 0.4);
  return builder.map(builder.conv(x, kernel), ir::test::relu);
}

ir::Graph conv_chain(const std::vector<std::int64_t>& channels) {
  Builder builder;
  const ir::Symbol batch = ir::Symbol::dimension("batch", {1, 8});
  builder.graph.dimensions.push_back({batch, {1, 2}});
  ValueId x = builder.input(Type::f32, {batch, 3, 4, 4});
  for (const std::int64_t count : channels) x = conv_relu(builder, x, count);
  return builder.finish({x});
}

Names patterns_of(const Plan& plan) {
  Names patterns;
  for (const Step& step : plan.steps) patterns.push_back(pattern_of(step));
  return patterns;
}

Names tactics_of(const Plan& plan, const std::string& pattern) {
  Names names;
  for (const PlannedStep& step : plan.steps) {
    if (pattern_of(step) == pattern) names.push_back(step.tactic.name);
  }
  return names;
}

void check_results(const ir::Graph& graph, const std::shared_ptr<const Plan>& plan) {
  ir::verify(plan->graph);
  const ir::Graph reference = ir::specialize(graph, plan->dims);
  const std::vector<Tensor> inputs = ir::test::inputs_for(reference);
  const std::vector<Tensor> expected = ir::evaluate(reference, inputs);
  Execution execution(plan);
  execution.run(inputs);
  execution.run();
  for (std::size_t port = 0; port < expected.size(); ++port) {
    const Tensor output = execution.output(port);
    REQUIRE(output.shape() == expected[port].shape());
    const std::vector<double> actual = ir::test::numbers(output);
    const std::vector<double> wanted = ir::test::numbers(expected[port]);
    double scale = 1;
    for (const double number : wanted) scale = std::max(scale, std::abs(number));
    for (std::size_t i = 0; i < actual.size(); ++i) REQUIRE(std::abs(actual[i] - wanted[i]) <= 1e-5 * scale);
  }
}

}  // namespace netrun::backend::test
