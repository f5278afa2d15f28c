// One build serves every size. `NETRUN_TEST_SHAPES` sets how many random shapes each network runs at.

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <random>

#include "backend/checking/random_inputs.h"
#include "backend/checking/verify.h"
#include "backend/cpu/cpu.h"
#include "backend/engine/size_classes.h"
#include "backend/running/execution.h"
#include "tests/cuda/checks.h"

namespace netrun::testing {
namespace {

constexpr std::array control_networks{"recurrent", "loops", "branches"};

ir::Graph network(const std::string& name) {
  return frontend::compile_file(NETRUN_SOURCE_DIR "/tests/ranges/networks/" + name + ".net").graph;
}

/// The least shape, and then seeded ones that are small as often as large, and round as often as not.
std::vector<ir::Dims> random_shapes(const ir::Graph& graph, int count) {
  if (const char* wanted = std::getenv("NETRUN_TEST_SHAPES")) count = std::stoi(wanted);
  std::mt19937 random(1);
  std::vector<ir::Dims> shapes(count);
  for (int i = 0; i < count; ++i) {
    for (const ir::Dimension& dimension : graph.dimensions) {
      const auto [min, max] = dimension.symbol.range();
      const double position = i == 0 ? 0 : std::sqrt(static_cast<double>(random() % 1000) / 999);
      std::int64_t value = min - 1 + std::llround(std::pow(max - min + 1, position));
      if (i % 2 == 1 && value / 8 * 8 > min) value = value / 8 * 8;
      shapes[i][dimension.symbol.name()] = value;
    }
  }
  return shapes;
}

void check_at(const backend::Engine& engine, const ir::Dims& dims, bool all_tactics) {
  INFO(backend::describe(dims));
  const auto plan = engine.plan(dims);
  backend::Execution execution(plan);
  const std::vector<Tensor> inputs = backend::random_inputs(ir::specialize(engine.graph(), dims), 1);
  for (const Diagnostic& failure :
       backend::verify(engine.graph(), execution, inputs, {.all_tactics = all_tactics}).failures())
    FAIL_CHECK(failure.message);
}

/// No shape gets a plan of its own, and nothing is planned or compiled.
void check_ranges(const std::string& name, const std::shared_ptr<backend::Device>& device, int shapes,
                  std::vector<std::string> providers = {}) {
  INFO(name);
  int stages = 0;
  const backend::Engine engine(
      network(name), device, {.providers = std::move(providers), .on_progress = [&](auto...) { ++stages; }});
  engine.build_general();
  stages = 0;
  for (const ir::Dims& dims : random_shapes(engine.graph(), shapes)) check_at(engine, dims, false);
  CHECK(engine.plans().empty());
  CHECK(stages == 0);
}

std::vector<std::shared_ptr<const backend::Plan>> general_plans_for_hopper(const std::string& name) {
  const backend::Engine engine = hopper_engine(network(name));
  engine.build_general();
  std::vector<std::shared_ptr<const backend::Plan>> plans;
  const backend::SizeClasses classes(engine.graph());
  for (const backend::SizeClass& size_class : classes.all()) {
    plans.push_back(engine.plan(size_class.typical)->general);
    REQUIRE(plans.back() != nullptr);
  }
  return plans;
}

TEST_CASE("each profile has a size class, and a shape takes the one whose work is nearest") {
  const ir::Graph graph = frontend::compile_string(R"(
    dim batch in 1..256 @tune(1, 8, 128)
    input x: f16[batch, 64, 56, 56]
    output y = -x)")
                              .graph;
  const backend::SizeClasses classes(graph);
  const auto typical_for = [&](std::int64_t batch) {
    return classes.all()[classes.find({{"batch", batch}})].typical.at("batch");
  };
  for (const std::int64_t profile : {1, 8, 128}) CHECK(typical_for(profile) == profile);
  CHECK(typical_for(9) == 8);
  CHECK(typical_for(200) == 128);
  for (std::int64_t batch = 1; batch <= 256; ++batch) {
    CHECK(2 * batch <= 5 * typical_for(batch));
    CHECK(2 * typical_for(batch) <= 5 * batch);
  }
}

TEST_CASE("a general plan refuses the sizes that the network does") {
  const backend::Engine engine(frontend::compile_string(R"(
    dim n in 1..64 @tune(8)
    input x: f32[n]
    assert n % 4 != 3, "three are left over"
    output y = x + 1)")
                                   .graph,
                               backend::cpu::open_device());
  engine.build();
  CHECK(engine.plan({{"n", 6}})->general != nullptr);
  CHECK_THROWS_WITH_AS(engine.plan({{"n", 7}}), doctest::Contains("three are left over"), Error);
  CHECK_THROWS_WITH_AS(engine.plan({{"n", 65}}), doctest::Contains("outside its range 1..64"), Error);
}

TEST_CASE("general plans are right on the CPU") {
  for (const std::string name :
       {"residual", "inverted", "encoder", "decoder", "norms", "formulas", "libraries"})
    check_ranges(name, backend::cpu::open_device(), 3);
}

TEST_CASE("general branches and loops are right on the CPU") {
  for (const char* name : control_networks) check_ranges(name, backend::cpu::open_device(), 8);
}

TEST_CASE("a general body refuses a size only if it runs at it") {
  const backend::Engine engine(frontend::compile_string(R"(
    dim n in 0..64 @tune(8)
    dim m in 1..64 @tune(8)
    dim rounds in 0..200000 @tune(2)
    input x: f32[n]
    input z: f32[m]
    y = x
    if n > 4 { y = x + z }
    for i in range(rounds) { y *= z }
    output result = y)")
                                   .graph,
                               backend::cpu::open_device());
  engine.build_general();
  const auto plan = [&](int n, int m, int rounds) {
    return engine.plan({{"n", n}, {"m", m}, {"rounds", rounds}});
  };
  CHECK(plan(9, 9, 3)->general != nullptr);
  check_at(engine, {{"n", 3}, {"m", 9}, {"rounds", 0}}, true);
  check_at(engine, {{"n", 3}, {"m", 3}, {"rounds", 40001}}, false);
  CHECK_THROWS_WITH_AS(plan(5, 9, 0), doctest::Contains("do not broadcast"), Error);
  CHECK_THROWS_WITH_AS(plan(3, 9, 1), doctest::Contains("do not broadcast"), Error);
  CHECK_THROWS_WITH_AS(plan(3, 3, 100001), doctest::Contains("this loop has 100001 rounds"), Error);
  CHECK(engine.plans().empty());
}

TEST_CASE("no general plan waits for what the dimensions decide") {
  const backend::Engine engine(frontend::compile_string(R"(
    dim n in 1..64
    input x: f32[n]
    size, y = n, x
    while size > 1 { size //= 2; y *= 2 }
    output result = y)")
                                   .graph,
                               backend::cpu::open_device());
  engine.build_general();
  CHECK(steps_on(*engine.plan({{"n", 9}}), "unrolled") == 1);
}

TEST_CASE("general plans for Hopper hold the code of their bodies, which compiles with no spill") {
  const auto plans = general_plans_for_hopper("recurrent");
  const auto is_loop = [](const backend::PlannedStep& step) { return step.name.starts_with("loop"); };
  const auto loop = std::ranges::find_if(plans.back()->steps, is_loop);
  REQUIRE(loop != plans.back()->steps.end());
  const std::vector<std::string>& sources = loop->tactic.sources;
  const auto product = std::ranges::find_if(
      sources, [](const std::string& source) { return source.find("gemm.cuh") != std::string::npos; });
  REQUIRE(product != sources.end());
  check_compiles_cleanly({*product, sources.back()});
}

TEST_CASE("general plans for Hopper use its own kernels, which compile with no spill") {
  const std::map<std::string, std::vector<std::string>> kernels{{"residual", {"wgmma", "patch", "formula"}},
                                                                {"inverted", {"depthwise", "thin"}},
                                                                {"encoder", {"attention", "norm"}},
                                                                {"decoder", {"attention"}},
                                                                {"norms", {"rows"}}};
  std::set<std::string> sources;
  for (const auto& [name, wanted] : kernels) {
    const auto plans = general_plans_for_hopper(name);
    for (const std::string& kernel : wanted) {
      INFO(name, " on ", kernel);
      std::vector<std::string> own;
      for (const auto& plan : plans) {
        for (const backend::PlannedStep& step : plan->steps) {
          if (step.is_general() && step.tactic.name.starts_with(kernel))
            own.insert(own.end(), step.tactic.sources.begin(), step.tactic.sources.end());
        }
      }
      REQUIRE(!own.empty());
      sources.insert({own.front(), own.back()});
    }
  }
  check_compiles_cleanly(sources);
}

TEST_CASE("a softmax or a norm is one general step") {
  for (const auto& plan : general_plans_for_hopper("norms")) CHECK(plan->steps.size() == 4);
}

TEST_SUITE("gpu" * doctest::skip(!backend::cuda::has_gpu())) {
  TEST_CASE("general plans are right on the GPU") {
    const auto gpu = backend::cuda::open_device(0);
    for (const char* name : {"residual", "inverted", "encoder", "decoder", "norms", "formulas", "joined"}) {
      SUBCASE(name) { check_ranges(name, gpu, 12, {"netrun"}); }
    }
    SUBCASE("libraries") { check_ranges("libraries", gpu, 6); }
  }

  TEST_CASE("general branches and loops are right on the GPU") {
    const auto gpu = backend::cuda::open_device(0);
    for (const char* name : control_networks) {
      SUBCASE(name) { check_ranges(name, gpu, 12); }
    }
  }

  TEST_CASE("every general tactic is right") {
    const auto gpu = backend::cuda::open_device(0);
    for (const char* name : {"residual", "inverted", "encoder", "norms", "formulas", "joined"}) {
      SUBCASE(name) {
        const backend::Engine engine(network(name), gpu, {.providers = {"netrun"}});
        engine.build_general();
        for (const ir::Dims& dims : random_shapes(engine.graph(), 3)) check_at(engine, dims, true);
      }
    }
  }
}

}  // namespace
}  // namespace netrun::testing
