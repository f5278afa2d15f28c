#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "backend/cuda/compiler.h"
#include "backend/cuda/gpu.h"
#include "backend/engine.h"
#include "frontend/frontend.h"
#include "ir/parallel.h"
#include "tests/cuda/scripts.h"

namespace netrun::testing {
namespace {

constexpr int hopper_architecture = 90;

bool contains(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

backend::Engine hopper_engine(ir::Graph graph) {
  return {std::move(graph), backend::cuda::open_target("sm_90"), {.providers = {"netrun"}}};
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

TEST_CASE("the examples' kernels compile for Hopper with no spill and no lost pipelining") {
  std::set<std::string> sources;
  for (const auto& file : std::filesystem::directory_iterator(NETRUN_SOURCE_DIR "/examples")) {
    if (!file.is_regular_file() || file.path().extension() != ".net") continue;
    const backend::Engine engine =
        hopper_engine(frontend::compile_file(file.path(), {.weights = "random"}).graph);
    for (const ir::Dims& dims : backend::profiles_of(engine.graph()))
      add_sources(*engine.plan(dims), sources);
  }
  check_compiles_cleanly(sources);
}

TEST_CASE("kernels for odd sizes compile for Hopper with no spill and no lost pipelining") {
  std::set<std::string> sources;
  for (const std::string& script :
       {convolutions_script(1, "f16", 1), convolutions_script(3, "bf16", 3), shortcuts_script(4),
        sliding_script(8), stems_script("bf16", 6), matmuls_script("f16", 7), large_script()}) {
    add_sources(*hopper_engine(frontend::compile_string(script).graph).plan({}), sources);
  }
  check_compiles_cleanly(sources);
}

TEST_CASE("ResNet-50 takes one step for its stem, and none for its shortcuts") {
  const auto script =
      frontend::compile_file(NETRUN_SOURCE_DIR "/examples/resnet50.net", {.weights = "random"});
  const auto plan = hopper_engine(script.graph).plan({{"batch", 1}});
  CHECK(plan->steps.front().tactic.name.starts_with("patch"));
  CHECK(steps_on(*plan, "wgmma") >= 48);
  CHECK(plan->steps.size() <= 51);
}

}  // namespace
}  // namespace netrun::testing
