// Softmax and norms of every kind, in one pass over memory.

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>

#include "backend/checking/random_inputs.h"
#include "backend/checking/reference.h"
#include "ir/evaluator.h"
#include "tests/cuda/checks.h"
#include "tests/cuda/scripts.h"

namespace netrun::testing {
namespace {

/// Rows of odd lengths, that lie along memory.
std::string along_script(std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(weights w = random
input x: f16[{0}, {1}]
input long: f32[3, {2}]
input tokens: bf16[{0}, {3}]
output weights = softmax(4 * x)
output logarithms = log_softmax(long)
output rms = rms_norm(tokens, param(w.a.weight, [{3}]))
)",
                     dice(5, 70), 2 * dice(20, 150) + 1, dice(5000, 9000), 8 * dice(20, 300));
}

/// Rows of several axes, or that lie across memory.
std::string images_script(std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(weights w = random
input planar: f16[3, 24, {0}, {1}]
input last: f16[3, 24, {0}, {1}] @format(hwc8)
gain, bias = param(w.a.weight, [24]), param(w.a.bias, [24])
output groups = silu(group_norm(planar + 8, 4, gain, bias))
output groups_last = group_norm(last, 4) @format(hwc8)
output instances = instance_norm(last, gain, bias) @format(hwc8)
output classes = softmax(planar, axis = 1)
)",
                     dice(5, 30), dice(5, 30));
}

/// Rows so long that the blocks of a cluster share them.
std::string long_script(std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(input last: f16[3, 40, {}] @format(hwc8)
input long: f32[2, {}]
output groups = relu(group_norm(last + 8, 5)) @format(hwc8)
output instances = instance_norm(last) @format(hwc8)
output weights = softmax(long)
)",
                     dice.list(2, 50, 70), dice(30000, 40000));
}

TEST_CASE("a softmax or a norm is one step") {
  const std::string start = R"(weights w = random
input x: f16[32, 64, 28, 28]
input last: f16[32, 64, 28, 28] @format(hwc8)
gain = param(w.a.weight, [64])
output y = )";
  for (const char* layer :
       {"softmax(x)", "softmax(x, axis = 1)", "log_softmax(x)", "rms_norm(x)", "normalize(x)",
        "instance_norm(x, gain, gain)", "instance_norm(last, gain, gain) @format(hwc8)",
        "silu(group_norm(x, 8, gain, gain))", "silu(group_norm(last, 8, gain, gain)) @format(hwc8)",
        "layer_norm(x)"}) {
    INFO(std::string(layer));
    const auto plan = hopper_plan(start + layer + "\n");
    CHECK(plan->steps.size() == 1);
    CHECK(steps_on(*plan, "rows") == 1);
  }
}

const std::string maximum_script = R"(input x: f16[512, 1024]
output scores = x * 0.3
output best = scores == max(x * 0.3, axes = 1, keep = true)
)";

TEST_CASE("a maximum is rounded before it is compared with a stored row") {
  const backend::Tactic tactic = hopper_plan(maximum_script)->steps.back().tactic;
  REQUIRE(tactic.name.starts_with("rows"));
  CHECK(tactic.sources[0].find("f32(cast_to<f16>(") != std::string::npos);
}

TEST_CASE("the reference of that step finds each row's maximum") {
  const auto plan = hopper_plan(maximum_script);
  const Tensor x = backend::random_inputs(plan->graph, 1)[0];
  const std::vector<Tensor> whole = ir::evaluate(plan->graph, std::vector{x});
  const ir::Graph& region = plan->steps.back().region;
  std::vector<Tensor> inputs;
  for (const ir::ValueId value : plan->steps.back().inputs)
    inputs.push_back(value == plan->graph.inputs[0].value ? x : whole[0]);
  const Tensor best = backend::step_reference(region, inputs)[0].tensor;
  CHECK(std::ranges::count(best.elements<bool>(), true) >= 512);
  CHECK(backend::within(backend::compare(best, whole[1]), {}));
}

TEST_CASE("kernels for rows compile with no spill") {
  std::set<std::string> sources;
  for (const std::string& script : {along_script(1), images_script(2), long_script(3)})
    add_sources(*hopper_plan(script), sources);
  check_compiles_cleanly(sources);
}

TEST_SUITE("gpu" * doctest::skip(!backend::cuda::has_gpu())) {
  TEST_CASE("rows along memory match the reference") { check_every_tactic(along_script(1), "rows"); }
  TEST_CASE("each row finds its maximum") { check_chosen_tactics(maximum_script, "rows"); }
  TEST_CASE("rows of images match the reference") { check_every_tactic(images_script(2), "rows"); }
  TEST_CASE("rows that a cluster shares match the reference") { check_every_tactic(long_script(3), "x8"); }
}

}  // namespace
}  // namespace netrun::testing
