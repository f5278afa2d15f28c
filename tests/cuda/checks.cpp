#include "tests/cuda/checks.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>

#include "backend/checking/random_inputs.h"
#include "backend/checking/reference.h"
#include "backend/checking/verify.h"
#include "backend/cuda/compiler.h"
#include "ir/evaluator.h"
#include "ir/parallel.h"
#include "ir/verifier.h"

namespace netrun::testing {
namespace {

constexpr int hopper_architecture = 90;

bool contains(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

std::shared_ptr<const backend::Plan> plan_on_own_kernels(const ir::Graph& graph) {
  static const std::shared_ptr<backend::Device> gpu = backend::cuda::open_device(0);
  return backend::Engine(graph, gpu, {.providers = {"netrun"}}).plan({});
}

void check_tactics(const std::string& script, const std::string& kernel, bool all_tactics) {
  INFO(script);
  const ir::Graph graph = frontend::compile_string(script).graph;
  const auto plan = plan_on_own_kernels(graph);
  backend::Execution execution(plan);
  const backend::Verification found =
      backend::verify(graph, execution, backend::random_inputs(plan->graph, 1),
                      {.all_tactics = all_tactics, .tactic_filter = kernel});
  for (const Diagnostic& failure : found.failures()) FAIL_CHECK(failure.message);
  const auto uses_kernel = [&](const backend::Finding& step) {
    return step.tactic.find(kernel) != std::string::npos;
  };
  if (plan->device->target() == "sm_90") CHECK(std::ranges::any_of(found.steps, uses_kernel));
}

}  // namespace

backend::Engine hopper_engine(ir::Graph graph) {
  return {std::move(graph), backend::cuda::open_target("sm_90"), {.providers = {"netrun", "plugin"}}};
}

std::shared_ptr<const backend::Plan> hopper_plan(const std::string& script) {
  return hopper_engine(frontend::compile_string(script).graph).plan({});
}

std::shared_ptr<const backend::Plan> check_lowering(const std::string& script) {
  INFO(script);
  const ir::Graph graph = frontend::compile_string(script).graph;
  auto plan = hopper_engine(graph).plan({});
  ir::verify(plan->graph);
  const std::vector<Tensor> inputs = backend::random_inputs(plan->graph, 1);
  const std::vector<Tensor> results = ir::evaluate(plan->graph, inputs);
  const std::vector<backend::Reference> references = backend::network_reference(graph, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const backend::Difference difference = backend::compare(results[i], references[i].tensor);
    CHECK_MESSAGE(backend::within(difference, references[i].tolerance),
                  backend::describe(difference, references[i].tolerance));
  }
  return plan;
}

void add_sources(const backend::Plan& plan, std::set<std::string>& sources) {
  for (const backend::PlannedStep& step : plan.steps)
    sources.insert(step.tactic.sources.begin(), step.tactic.sources.end());
}

void check_compiles_cleanly(const std::set<std::string>& distinct) {
  const std::vector<std::string> sources(distinct.begin(), distinct.end());
  REQUIRE(!sources.empty());
  std::vector<backend::cuda::Compilation> results(sources.size());
  ir::parallel_for(std::ssize(sources), [&](std::int64_t i) {
    results[i] = backend::cuda::compile_source(sources[i], hopper_architecture);
  });
  for (std::size_t i = 0; i < sources.size(); ++i) {
    INFO(sources[i], results[i].log);
    CHECK(contains(results[i].log, " 0 bytes spill stores, 0 bytes spill loads"));
    // ptxas reports a lost wgmma pipeline or an ignored setmaxnreg only in such a line.
    CHECK(!contains(results[i].log, "C75"));
    CHECK(contains(results[i].ptx, "griddepcontrol.wait"));
    // Such a load may be hoisted above that wait.
    CHECK(!contains(results[i].ptx, "ld.global.nc"));
  }
}

std::ptrdiff_t steps_on(const backend::Plan& plan, std::string_view kernel) {
  return std::ranges::count_if(plan.steps,
                               [&](const auto& step) { return step.tactic.name.starts_with(kernel); });
}

void check_every_tactic(const std::string& script, const std::string& kernel) {
  check_tactics(script, kernel, true);
}

void check_chosen_tactics(const std::string& script, const std::string& kernel) {
  check_tactics(script, kernel, false);
}

void check_overlap_changes_nothing(const std::string& example, const ir::Dims& dims) {
  const ir::Graph graph =
      frontend::compile_file(NETRUN_SOURCE_DIR "/examples/" + example, {.weights = "random"}).graph;
  const auto plan = backend::Engine(graph, backend::cuda::open_device(0)).plan(dims);
  backend::Execution execution(plan);
  // Inputs alternate, so that a stale read would show.
  const std::array inputs{backend::random_inputs(plan->graph, 1), backend::random_inputs(plan->graph, 2)};
  std::vector<Tensor> expected;
  for (const std::vector<Tensor>& tensors : inputs) {
    for (std::size_t port = 0; port < tensors.size(); ++port) execution.set_input(port, tensors[port]);
    execution.trace([](const auto&, auto, auto) {});
    expected.push_back(execution.output(0));
  }
  for (int run = 0; run < 100; ++run) {
    const backend::Difference difference =
        backend::compare(execution.run(inputs[run % 2])[0], expected[run % 2]);
    REQUIRE(backend::within(difference, {}));
  }
}

}  // namespace netrun::testing
