#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "io/file.h"
#include "tests/cuda/checks.h"
#include "tests/cuda/scripts.h"

namespace netrun::testing {
namespace {

TEST_CASE("the examples' kernels compile for Hopper with no spill and no lost pipelining") {
  std::set<std::string> sources;
  for (const auto& file : std::filesystem::directory_iterator(NETRUN_SOURCE_DIR "/examples")) {
    if (!file.is_regular_file() || file.path().extension() != ".net") continue;
    frontend::Options options;
    if (io::read_text(file.path()).find("\nweights ") != std::string::npos) options.weights = "random";
    const backend::Engine engine = hopper_engine(frontend::compile_file(file.path(), options).graph);
    for (const ir::Dims& dims : backend::profiles_of(engine.graph()))
      add_sources(*engine.plan(dims), sources);
  }
  check_compiles_cleanly(sources);
}

TEST_CASE("kernels for odd sizes compile for Hopper with no spill and no lost pipelining") {
  std::set<std::string> sources;
  for (const std::string& script :
       {convolutions_script(1, "f16", 1), convolutions_script(3, "bf16", 3), shortcuts_script(4),
        sliding_script(8), pairs_script(), stems_script("bf16", 6), matmuls_script("f16", 7), large_script(),
        paired_script(), bytes_script("fp8", 10), byte_pairs_script("i8")}) {
    add_sources(*hopper_engine(frontend::compile_string(script).graph).plan({}), sources);
  }
  check_compiles_cleanly(sources);
}

TEST_CASE("kernels with groups or 32 bits compile for Hopper with no spill and no lost pipelining") {
  std::set<std::string> sources;
  for (const std::string precision : {"f16", "tf32", "f32"})
    add_sources(*hopper_plan(groups_script(precision, 14)), sources);
  check_compiles_cleanly(sources);
}

TEST_CASE("grouped and transposed convolutions run on the tensor cores, in f32 only if TF32 is allowed") {
  CHECK(steps_on(*check_lowering(groups_script("f16", 11)), "wgmma") == 4);
  CHECK(steps_on(*hopper_plan(groups_script("tf32", 12)), "wgmma") == 4);
  CHECK(steps_on(*hopper_plan(groups_script("f32", 12)), "wgmma") == 0);
}

TEST_CASE("products in a row are one step, whether or not others read the tensor between them") {
  CHECK(steps_on(*hopper_engine(frontend::compile_string(pairs_script()).graph).plan({}), "wgmma_pair") == 2);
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
