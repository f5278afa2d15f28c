#include <doctest/doctest.h>

#include <algorithm>

#include "backend/execution.h"
#include "backend/random_inputs.h"
#include "tests/cuda/checks.h"
#include "tests/cuda/scripts.h"

namespace netrun::testing {
namespace {

using backend::cuda::has_gpu;

TEST_SUITE("gpu" * doctest::skip(!has_gpu())) {
  TEST_CASE("convolutions match the reference") {
    check_every_tactic(convolutions_script(1, "f16", 1), "wgmma");
    check_every_tactic(convolutions_script(2, "f16", 2), "wgmma");
    check_every_tactic(convolutions_script(3, "bf16", 3), "wgmma");
  }

  TEST_CASE("convolutions whose taps share their input match the reference") {
    check_every_tactic(sliding_script(8), "halo");
  }

  TEST_CASE("sums of two convolutions match the reference") {
    check_every_tactic(shortcuts_script(4), "wgmma");
  }

  TEST_CASE("first convolutions match the reference") {
    check_every_tactic(stems_script("f16", 5), "patch");
    check_every_tactic(stems_script("bf16", 6), "patch");
  }

  TEST_CASE("pairs of products match the reference") { check_chosen_tactics(pairs_script(), "pair"); }

  TEST_CASE("matmuls match the reference") { check_every_tactic(matmuls_script("f16", 7), "wgmma"); }

  TEST_CASE("persistent tiles match the reference") { check_every_tactic(large_script(), "wgmma"); }

  TEST_CASE("a chain of overlapping steps gives the same bits on every run") {
    const ir::Graph graph =
        frontend::compile_file(NETRUN_SOURCE_DIR "/examples/resnet50.net", {.weights = "random"}).graph;
    const auto plan = backend::Engine(graph, backend::cuda::open_device(0)).plan({{"batch", 2}});
    backend::Execution execution(plan);
    const std::array inputs{backend::random_inputs(plan->graph, 1), backend::random_inputs(plan->graph, 2)};
    // Run a step at a time, nothing overlaps. Inputs alternate, so that a stale read would show.
    std::vector<Tensor> expected;
    for (const auto& input : inputs) {
      execution.set_input(0, input[0]);
      execution.trace([](const auto&, auto, auto) {});
      expected.push_back(execution.output(0));
    }
    for (int run = 0; run < 100; ++run) {
      const Tensor found = execution.run(inputs[run % 2])[0];
      REQUIRE(
          std::ranges::equal(found.elements<std::uint32_t>(), expected[run % 2].elements<std::uint32_t>()));
    }
  }
}

}  // namespace
}  // namespace netrun::testing
