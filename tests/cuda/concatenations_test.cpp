// Concatenations whose parts are written straight to their places.

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ir/passes/editing.h"
#include "ir/slices.h"
#include "tests/cuda/checks.h"
#include "tests/cuda/scripts.h"

namespace netrun::testing {
namespace {

/// `x` comes from a convolution, as do the results of `unit`.
std::string with_image(const std::string& type, std::uint32_t seed, const std::string& body) {
  Dice dice(seed);
  return fmt::format(R"(precision {0}
weights w = random
input image: {0}[{1}, 16, {2}, {3}] @format(hwc8)
layer unit(x, w, channels, window = 1) = x |> Conv(w, channels, window, pad = window // 2) |> relu
x = unit(image, w.first, 32)
{4}
output y = unit(joined, w.last, 24, 3) @format(hwc8)
)",
                     type, dice(1, 3), 4 * dice(1, 4) + 2, 4 * dice(1, 4) + 2, body);
}

const std::string branches = R"(
joined = concat([unit(x, w.a, 24), unit(x, w.b, 40, 3), max_pool(x, 3, stride = 1, pad = 1), unit(x, w.c, 13)], 1))";

const std::string dense_block = R"(joined = x
for i in range(3) {
  joined = concat([joined, joined |> BatchNorm(w.norm[i]) |> relu |> unit(w.grow[i], 8 + 8 * i, 1 + i // 2 * 2)], 1)
})";

const std::string skip = R"(low = x |> max_pool(2, stride = 2) |> unit(w.a, 16, 3)
joined = concat([resize(low, shape(x)[2:]), x], 1))";

/// Halves of one tensor, one of which a depthwise and a dense convolution read.
const std::string split_block = R"(kept, taken = x[:, :16], x[:, 16:]
filtered = taken |> Conv(w.a, 16, 3, pad = 1, groups = 16)
joined = concat([kept, taken, filtered, unit(filtered, w.b, 16, 3) + taken, unit(taken, w.c, 8)], 1))";

/// An input, a repeated part, a part of two concatenations, and a part that is an output.
const std::string awkward_parts = R"(a, b = unit(x, w.a, 8), unit(x, w.b, 16)
output also = b @format(hwc8)
other = concat([a, x], 1) |> unit(w.c, 8)
joined = concat([image, x, x, b, a, other], 1))";

const std::string awkward_result = R"(joined = concat([x, unit(x, w.a, 8)], 1)
output also = joined @format(hwc8))";

const std::string unaligned = "joined = concat([unit(x, w.a, 12), x], 1)";

const std::array bodies{branches, dense_block, skip, split_block, awkward_parts, awkward_result, unaligned};

/// The steps that only move elements.
std::ptrdiff_t copies_in(const std::string& body) {
  const auto plan = check_lowering(with_image("f16", 1, body));
  return std::ranges::count_if(plan->steps, [](const backend::PlannedStep& step) {
    return std::ranges::any_of(step.region.nodes, [](const ir::Node& node) {
      return ir::is_concatenation(node) ||
             (node.as<ir::Formula>() != nullptr && ir::is_view(node.as<ir::Formula>()->body));
    });
  });
}

TEST_CASE("a concatenation between convolutions takes no step") {
  CHECK(copies_in(branches) == 0);
  CHECK(copies_in(dense_block) == 0);
  CHECK(copies_in(split_block) == 0);
  // Upsampling writes its half.
  CHECK(copies_in(skip) == 1);
}

TEST_CASE("what cannot lie in a concatenation is copied") {
  CHECK(copies_in(awkward_parts) == 5);
  CHECK(copies_in(awkward_result) == 1);
  CHECK(copies_in(unaligned) == 1);
}

TEST_CASE("the parts of a concatenation lie at their channels") {
  for (const std::string& body : {branches, dense_block, split_block, awkward_parts}) {
    const auto plan = hopper_plan(with_image("f16", 2, body));
    const std::vector<backend::Place>& places = plan->memory.places;
    REQUIRE(std::ranges::any_of(plan->graph.nodes, ir::is_concatenation));
    for (const ir::Node& node : plan->graph.nodes) {
      if (!ir::is_concatenation(node)) continue;
      std::size_t position = places[node.outputs[0]].position;
      for (const ir::ValueId part : node.inputs) {
        CHECK(places[part].kind == backend::Place::Kind::arena);
        CHECK(places[part].position == position);
        position += 2 * plan->graph.values[part].shape[1].value();
      }
    }
  }
}

TEST_SUITE("gpu" * doctest::skip(!backend::cuda::has_gpu())) {
  TEST_CASE("concatenations match the reference") {
    for (std::uint32_t seed = 0; const std::string& body : bodies) {
      check_chosen_tactics(with_image(seed % 2 == 0 ? "f16" : "bf16", seed, body), "");
      ++seed;
    }
  }

  TEST_CASE("every kernel reads and writes slices") {
    for (const char* kernel : {"depthwise", "wgmma_64x32"})
      check_every_tactic(with_image("f16", 7, split_block), kernel);
    check_every_tactic(with_image("f16", 8, dense_block), "thin");
    check_every_tactic(with_image("f16", 9, skip), "formula");
  }
}

}  // namespace
}  // namespace netrun::testing
