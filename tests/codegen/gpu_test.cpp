#include "backend/cuda/gpu.h"

#include <doctest/doctest.h>

#include "backend/cuda/providers.h"
#include "tests/codegen/run.h"

namespace netrun::backend::cuda::test {
namespace {

/// Planning for fewer multiprocessors gives small problems the schedules of large ones.
void check_all_tactics(const std::vector<Case>& cases, int multiprocessors) {
  Target target = typical_target("sm_90");
  target.multiprocessors = multiprocessors;
  std::vector<std::vector<Tactic>> offers;
  std::vector<std::string> sources;
  for (const Case& test : cases) {
    offers.push_back(offer_formula(test.step, target));
    REQUIRE_MESSAGE(!offers.back().empty(), test.step.name);
    for (const Tactic& tactic : offers.back())
      sources.insert(sources.end(), tactic.sources.begin(), tactic.sources.end());
  }
  gpu().compile(sources);
  const std::unique_ptr<Stream> stream = gpu().create_stream();
  for (std::size_t i = 0; i < cases.size(); ++i) {
    for (const Tactic& tactic : offers[i]) check_tactic(cases[i], tactic, *stream);
  }
}

TEST_SUITE("gpu" * doctest::skip(!has_gpu())) {
  TEST_CASE("generated kernels compute every operation on every type") {
    check_all_tactics(operation_cases(), 132);
  }

  TEST_CASE("every schedule agrees with the evaluator") { check_all_tactics(access_cases(), 132); }

  TEST_CASE("so do the schedules of problems that fill the GPU") { check_all_tactics(large_cases(), 1); }

  TEST_CASE("random formulas in random layouts agree with the evaluator") {
    check_all_tactics(random_cases(10), 132);
  }
}

}  // namespace
}  // namespace netrun::backend::cuda::test
