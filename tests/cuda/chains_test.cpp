#include <doctest/doctest.h>

#include <algorithm>

#include "backend/checking/random_inputs.h"
#include "backend/checking/reference.h"
#include "backend/cuda/gpu.h"
#include "backend/planning/alternatives.h"
#include "backend/planning/lowering.h"
#include "backend/running/execution.h"
#include "frontend/frontend.h"
#include "tests/cuda/checks.h"
#include "tests/cuda/scripts.h"

namespace netrun::testing {
namespace {

using backend::Step;
using backend::Tactic;

struct Case {
  Step step;
  std::vector<Tactic> tactics;
};

/// With one multiprocessor in mind, a small problem gets the large tiles and long loops of a large batch.
backend::cuda::Target one_multiprocessor() {
  backend::cuda::Target target = backend::cuda::typical_target("sm_90");
  target.multiprocessors = 1;
  return target;
}

/// The largest merged steps that our chains can run, with their tactics for `target`.
std::vector<Case> chains_in(const ir::Graph& graph, const ir::Dims& dims,
                            const backend::cuda::Target& target) {
  const auto device = backend::cuda::open_target("sm_90");
  const backend::Alternatives alternatives = backend::find_alternatives(
      backend::lower(graph, dims, *device), *device, {.providers = std::array{std::string("netrun")}});
  std::vector<Case> cases;
  for (const int root : alternatives.roots) {
    const Step& step = alternatives.units[root].step;
    Case found{step, backend::cuda::open_target(target)->offer(step)};
    std::erase_if(found.tactics, [](const Tactic& tactic) {
      return !tactic.name.starts_with("depthwise") && !tactic.name.starts_with("thin");
    });
    if (!found.tactics.empty()) cases.push_back(std::move(found));
  }
  return cases;
}

std::vector<Case> chains_in(const std::string& script,
                            const backend::cuda::Target& target = backend::cuda::typical_target("sm_90")) {
  return chains_in(frontend::compile_string(script).graph, {}, target);
}

std::vector<std::ptrdiff_t> calls_in(const std::vector<Case>& cases) {
  std::vector<std::ptrdiff_t> counts;
  for (const Case& each : cases) {
    counts.push_back(std::ranges::count_if(
        each.step.region.nodes, [](const ir::Node& node) { return node.as<ir::Call>() != nullptr; }));
  }
  return counts;
}

void check_tactics(const std::vector<Case>& cases) {
  const auto gpu = backend::cuda::open_device(0);
  if (gpu->target() != "sm_90") return;

  std::vector<std::string> sources;
  for (const Case& each : cases) {
    for (const Tactic& tactic : each.tactics) sources.push_back(tactic.sources[0]);
  }
  REQUIRE(!sources.empty());
  gpu->compile(sources);
  for (const auto& [step, tactics] : cases) {
    const std::vector<Tensor> inputs = backend::random_inputs(step.region, 1);
    const std::vector<backend::Reference> references = backend::step_reference(step.region, inputs);
    for (const Tactic& tactic : tactics) {
      const std::vector<Tensor> results = backend::run_step(*gpu, step, tactic, inputs);
      for (std::size_t i = 0; i < results.size(); ++i) {
        const backend::Difference difference = backend::compare(results[i], references[i].tensor);
        CHECK_MESSAGE(within(difference, references[i].tolerance), step.name, " ", tactic.name, ": ",
                      describe(difference, references[i].tolerance));
      }
    }
  }
}

TEST_CASE("a depthwise convolution takes in its 1x1 neighbours and its mean") {
  const std::vector<Case> cases = chains_in(depthwise_script("f16", 1));
  REQUIRE(calls_in(cases) == std::vector<std::ptrdiff_t>{3, 3, 2, 2, 1, 1, 3, 2});
  CHECK(cases[3].step.outputs.size() == 2);
  CHECK(cases[4].step.region.values[cases[4].step.region.outputs[0].value].shape.size() == 2);
}

TEST_CASE("a narrow product takes in the formula before it, or a second product") {
  CHECK(calls_in(chains_in(gates_script("f16", 3))) == std::vector<std::ptrdiff_t>{1, 1, 2, 2});
}

TEST_CASE("each block of MobileNetV2 can be one step, and each of EfficientNet-B0 three") {
  const auto chains = [](const std::string& name) {
    const auto script = frontend::compile_file(NETRUN_SOURCE_DIR "/examples/" + name, {.weights = "random"});
    return chains_in(script.graph, {{"batch", 128}}, backend::cuda::typical_target("sm_90")).size();
  };
  CHECK(chains("mobilenet_v2.net") == 17);
  CHECK(chains("efficientnet_b0.net") == 3 * 16);
}

TEST_CASE("a fused mean sees a cast to fp8 rounded") {
  const auto plan = hopper_plan(R"(weights w = random
input x: f16[32, 96, 28, 28] @format(hwc8)
codes = cast(Conv(x, w.a, 96, 5, pad = 2, groups = 96), fp8)
output y = mean(cast(codes, f32), axes = [2, 3])
)");
  REQUIRE(plan->steps.size() == 1);
  CHECK(plan->steps[0].tactic.sources[0].find("cast_to<fp8>") != std::string::npos);
}

TEST_SUITE("gpu" * doctest::skip(!backend::cuda::has_gpu())) {
  TEST_CASE("chains around depthwise convolutions match the reference") {
    check_tactics(chains_in(depthwise_script("f16", 1)));
  }
  TEST_CASE("chains around depthwise convolutions match the reference in large tiles") {
    check_tactics(chains_in(depthwise_script("bf16", 2), one_multiprocessor()));
  }
  TEST_CASE("chains of narrow products match the reference") {
    check_tactics(chains_in(gates_script("f16", 3)));
    check_tactics(chains_in(gates_script("bf16", 4), one_multiprocessor()));
  }
}

}  // namespace
}  // namespace netrun::testing
