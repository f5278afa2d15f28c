// `verify` against a fault in the code of one of our own kernels.

#include <doctest/doctest.h>

#include <algorithm>

#include "backend/checking/random_inputs.h"
#include "backend/checking/verify.h"
#include "backend/cuda/gpu.h"
#include "backend/engine/engine.h"
#include "frontend/frontend.h"

namespace netrun::testing {
namespace {

/// Each product has a kernel of its own.
const std::string script = R"(weights w = random
input x: f16[3000, 96]
output a = x |> Linear(w.a, 136) |> gelu
output b = a |> Linear(w.b, 520) |> gelu
output c = b |> Linear(w.c, 192) |> gelu
)";

/// Goes before a kernel's source. One thread of one block then errs by a tenth.
const std::string fault = R"(#include "kernels/arithmetic.cuh"
namespace op {
__device__ inline f32 faulty_gelu(f32 x) { return gelu(x) + (blockIdx.x == 0 && threadIdx.x == 5 ? 0.1F : 0); }
}
#define gelu faulty_gelu
)";

const backend::Options own_kernels{.providers = {"netrun"}, .timing_cache = ""};

/// The faulty code of the step at `line`, under the name of its right code.
backend::Binaries faulty_code(const ir::Graph& graph, const std::shared_ptr<backend::Device>& device,
                              int line) {
  const auto plan = backend::Engine(graph, device, own_kernels).plan({});
  const auto step = std::ranges::find_if(
      plan->steps, [&](const backend::Step& one) { return backend::lines_of(one) == std::vector{line}; });
  REQUIRE(step != plan->steps.end());
  const std::string source = step->tactic.sources.back();
  backend::Binaries code = device->compile(std::array{source});
  code.begin()->second = device->compile(std::array{fault + source}).begin()->second;
  return code;
}

TEST_CASE("the fault changes a kernel's code") {
  const ir::Graph graph = frontend::compile_string(script).graph;
  const auto target = backend::cuda::open_target("sm_90");
  const auto [name, code] = *faulty_code(graph, target, 4).begin();
  const auto plan = backend::Engine(graph, target, own_kernels).plan({});
  CHECK((target->compile(plan->steps.at(1).tactic.sources).at(name) != code));
}

TEST_SUITE("gpu" * doctest::skip(!backend::cuda::has_gpu())) {
  TEST_CASE("verify names the line of a kernel in which one thread errs") {
    const ir::Graph graph = frontend::compile_string(script).graph;
    for (const int line : {3, 4, 5}) {
      const auto gpu = backend::cuda::open_device(0);
      gpu->adopt(faulty_code(graph, backend::cuda::open_device(0), line));
      backend::Execution execution(backend::Engine(graph, gpu, own_kernels).plan({}));
      const backend::Verification report =
          backend::verify(graph, execution, backend::random_inputs(graph, 1));
      const auto has_failed = [](const backend::Finding& step) { return step.failure.has_value(); };
      REQUIRE(std::ranges::count_if(report.steps, has_failed) == 1);
      MESSAGE(to_string(report.failures().front()));
      CHECK(report.failures().front().line == line);
    }
  }
}

}  // namespace
}  // namespace netrun::testing
