#include <doctest/doctest.h>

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

  TEST_CASE("grouped and transposed convolutions match the reference") {
    check_every_tactic(groups_script("f16", 11), "wgmma");
  }

  TEST_CASE("f32 products match the reference") {
    check_every_tactic(groups_script("f32", 14), "fma");
    check_every_tactic(matmuls_script("f32", 15), "fma");
    check_every_tactic(convolutions_script(2, "f32", 16), "fma");
  }

  TEST_CASE("TF32 products match the reference") {
    check_every_tactic(groups_script("tf32", 12), "wgmma");
    check_every_tactic("precision tf32\n" + matmuls_script("f32", 13), "wgmma");
  }

  TEST_CASE("sums of two convolutions match the reference") {
    check_every_tactic(shortcuts_script(4), "wgmma");
  }

  TEST_CASE("first convolutions match the reference") {
    for (const std::string kernel : {"patch", "strips"}) {
      check_every_tactic(stems_script("f16", 5), kernel);
      check_every_tactic(stems_script("bf16", 6), kernel);
    }
  }

  TEST_CASE("pairs of products match the reference") { check_chosen_tactics(pairs_script(), "pair"); }

  TEST_CASE("matmuls match the reference") { check_every_tactic(matmuls_script("f16", 7), "wgmma"); }

  TEST_CASE("persistent tiles match the reference") { check_every_tactic(large_script(), "wgmma"); }

  TEST_CASE("blocks that load an operand together match the reference") {
    check_every_tactic(paired_script(), "_shared_");
  }

  TEST_CASE("int8 products match the reference") {
    check_every_tactic(bytes_script("i8", 9), "wgmma");
    check_every_tactic(byte_pairs_script("i8"), "pair");
  }

  TEST_CASE("fp8 products match the reference") {
    check_every_tactic(bytes_script("fp8", 10), "wgmma");
    check_every_tactic(byte_pairs_script("fp8"), "pair");
  }

  TEST_CASE("a chain of overlapping steps gives the same bits on every run") {
    check_overlap_changes_nothing("resnet50.net", {{"batch", 2}});
  }
}

}  // namespace
}  // namespace netrun::testing
