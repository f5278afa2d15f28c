// A quick sample of random networks. `random_networks` tries many.

#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>

#include "backend/checking/compare.h"
#include "backend/cuda/gpu.h"
#include "backend/plan.h"
#include "io/file.h"
#include "ir/parallel.h"
#include "tests/random/generator/generator.h"
#include "tests/random/trial/coverage.h"

namespace netrun::testing::random {
namespace {

std::string script_of(std::uint64_t seed, const Bench& bench) {
  return write_script(random_recipe(seed, bench.most_elements));
}

/// Of seeds from 0 on, with their own scripts unless one is given.
std::vector<Outcome> try_seeds(const Bench& bench, int count, const std::string& script = "") {
  std::vector<Outcome> outcomes(count);
  ir::parallel_for(count, [&](std::int64_t seed) {
    outcomes[seed] = try_script(script.empty() ? script_of(seed, bench) : script, seed, bench);
  });
  return outcomes;
}

Coverage check_seeds(const Bench& bench, int count, const std::string& script = "") {
  Coverage coverage;
  for (int seed = 0; const Outcome& outcome : try_seeds(bench, count, script)) {
    CHECK_MESSAGE(!outcome.failure, "seed ", seed, ": ", outcome.failure.value_or(Failure{}).message);
    coverage.add(outcome.steps);
    ++seed;
  }
  return coverage;
}

/// The shrunk scripts of faults that were found.
void check_found(const Bench& bench, int seeds) {
  for (const auto& file : std::filesystem::directory_iterator(NETRUN_SOURCE_DIR "/tests/random/found")) {
    INFO(file.path().filename().string());
    check_seeds(bench, seeds, io::read_text(file.path()));
  }
}

/// A step that rounds to fp8 may err by more than `nudge` does.
bool is_target(const backend::Step& step) {
  const auto is_call = [](const ir::Node& node) { return node.as<ir::Call>() != nullptr; };
  return !step.is_general() && std::ranges::any_of(step.region.nodes, is_call) &&
         backend::coarsest_rounding(step.region) != Type::fp8;
}

/// The CPU, with `sabotage` after each product of floats.
Bench faulty_bench(void (*sabotage)(const backend::Bindings&, const ir::Value& result)) {
  Bench bench = open_bench("cpu");
  bench.tamper = [=](const backend::Step& step, backend::Tactic& tactic) {
    const ir::Value result = step.region.values[step.region.outputs.front().value];
    if (!is_float(result.type) || !is_target(step)) return;
    tactic.name += "_faulty";
    tactic.bind = [=, bind = tactic.bind](const backend::Bindings& bindings, backend::Stream& stream) {
      return [=, launch = bind(bindings, stream)] {
        launch();
        sabotage(bindings, result);
      };
    };
  };
  return bench;
}

/// Moves the first element by a quarter, or by a quarter of itself if that is more.
void nudge(const backend::Bindings& bindings, const ir::Value& result) {
  const Tensor first(result.type, {1});
  std::copy_n(static_cast<std::byte*>(bindings.outputs[0]), first.bytes(), first.data());
  const Tensor wide = first.to(Type::f32);
  float& value = wide.elements<float>()[0];
  value += std::max(std::abs(value), 1.0F) / 4;
  std::copy_n(wide.to(result.type).data(), first.bytes(), static_cast<std::byte*>(bindings.outputs[0]));
}

bool met_fault(const Outcome& outcome) {
  return std::ranges::any_of(outcome.steps, [](const Use& step) { return step.tactic.ends_with("_faulty"); });
}

TEST_CASE("random networks match the reference on the CPU") {
  const Coverage coverage = check_seeds(open_bench("cpu"), 300);
  for (const std::string kind : {"onednn/conv", "onednn/matmul", "attention", "evaluator", "wait"})
    CHECK_MESSAGE(coverage.steps_of(kind) > 0, kind);
}

TEST_CASE("random networks keep their meaning when they are lowered for a GPU, and reach its kernels") {
  Bench hopper = open_bench("sm_90");
  Bench ampere = open_bench("sm_80");
  hopper.most_elements = ampere.most_elements = 8000;
  const Coverage coverage = check_seeds(hopper, 200);
  for (const std::string kind : {"halo", "wgmma_split", "attending", "patch", "depthwise", "thin",
                                 "attention", "norm", "rows", "formula", "cudnn", "cublas"})
    CHECK_MESSAGE(coverage.steps_of(kind) > 0, kind);
  check_seeds(ampere, 40);
}

TEST_CASE("what random networks found stays mended") {
  for (const char* device : {"cpu", "sm_90", "sm_80"}) check_found(open_bench(device), 4);
}

TEST_CASE("one wrong element in a product is noticed") {
  const std::vector<Outcome> outcomes = try_seeds(faulty_bench(nudge), 100);
  CHECK(std::ranges::count_if(outcomes, met_fault) >= 40);
  for (std::size_t seed = 0; seed < outcomes.size(); ++seed)
    CHECK_MESSAGE(outcomes[seed].failure.has_value() == met_fault(outcomes[seed]), "seed ", seed);
}

TEST_CASE("a step that reads memory which nothing wrote is noticed") {
  const auto add_stale = [](const backend::Bindings& bindings, const ir::Value& result) {
    auto* bytes = static_cast<std::byte*>(bindings.outputs[0]);
    const std::size_t end = backend::storage_of(result).bytes;
    for (std::size_t i = 0; i < size_of(result.type); ++i) bytes[i] |= bytes[end + i];
  };
  const Bench bench = faulty_bench(add_stale);
  CHECK(try_script("input x: f32[4, 9]\noutput y = matmul(x, x, transpose_b = true)", 0, bench).failure);
}

TEST_CASE("a failure shrinks to a few small lines") {
  const Bench bench = faulty_bench(nudge);
  const auto lines = [](const std::string& script) { return std::ranges::count(script, '\n'); };
  std::uint64_t seed = 0;
  while (lines(script_of(seed, bench)) < 16 || !try_script(script_of(seed, bench), seed, bench).failure)
    ++seed;
  const std::string small =
      shrink_failure(seed, *try_script(script_of(seed, bench), seed, bench).failure, bench, 200);
  INFO(small);
  CHECK(lines(small) <= 8);
  CHECK(try_script(small, seed, bench).failure);
}

TEST_SUITE("gpu" * doctest::skip(!backend::cuda::has_gpu())) {
  TEST_CASE("random networks match the reference on the GPU") { check_seeds(open_bench("cuda"), 12); }
  TEST_CASE("what random networks found stays mended on the GPU") { check_found(open_bench("cuda"), 2); }
}

}  // namespace
}  // namespace netrun::testing::random
