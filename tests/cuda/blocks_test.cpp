// What convolutional networks put around their products.

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>

#include "ir/calls.h"
#include "tests/cuda/checks.h"
#include "tests/cuda/scripts.h"

namespace netrun::testing {
namespace {

/// Blocks that go to channels-last for their matmuls, and back for the shortcut.
std::string transposed_script(std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(precision f16
weights w = random
input image: f16[{}, 24, {}] @format(hwc8)
x = image
for i in range(2) {{
  tokens = x |> Conv(w.filter[i], 24, 3, pad = 1, groups = 24) |> transpose([0, 2, 3, 1]) |> Linear(w.mix[i], 24)
  x += param(w.scale[i].weight, [24, 1, 1]) * transpose(tokens, [0, 3, 1, 2])
}}
output y = x |> Conv(w.last, 16, 2, stride = 2) @format(hwc8)
)",
                     dice(1, 3), dice.list(2, 5, 19));
}

/// Convolutions of few channels in one and three dimensions.
std::string first_layers_script(const std::string& type, std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(precision {0}
weights w = random
input clip: f32[2, 3, {1}]
input wave: {0}[3, 1, {2}]
output frames = clip |> Conv(w.a, 24, [3, 7, 7], stride = [1, 2, 2], pad = [1, 3, 3]) |> relu
output odd = clip |> Conv(w.b, 16, [2, 3, 3], dilation = [{3}], stride = [{4}], pre_pad = [{5}], post_pad = [{6}])
output samples = wave |> Conv(w.c, 40, 10, stride = 5, pad = {7})
)",
                     type, dice.list(3, 7, 13), dice(100, 300), dice.list(3, 1, 2), dice.list(3, 1, 3),
                     dice.list(3, 0, 2), dice.list(3, 0, 2), dice(0, 4));
}

/// Two units of a ShuffleNet, whose halves are no multiple of 8 wide.
std::string shuffled_script(std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(precision f16
weights w = random
input image: f16[{0}, 2 * {1}, {2}] @format(hwc8)
x = image
for i in range(2) {{
  branch = x[:, {1}:] |> Conv(w.a[i], {1}, 1) |> relu |> Conv(w.b[i], {1}, 3, pad = 1, groups = {1})
    |> Conv(w.c[i], {1}, 1) |> relu
  both = concat([x[:, :{1}], branch], 1)
  x = both |> reshape([{0}, 2, {1}, {2}]) |> transpose([0, 2, 1, 3, 4]) |> reshape(shape(x))
}}
output last = 1 / (Conv(x, w.d, 2 * {1}, 1) ** 2 + 1) + image @format(hwc8)
output planar = Conv(x, w.e, {1}, 3)
)",
                     dice(1, 3), 8 * dice(1, 5) + dice(1, 7), dice.list(2, 5, 15));
}

/// Blocks whose sum is read by the next shortcut, and by the next norm.
std::string preactivated_script(std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(precision f16
weights w = random
input image: f16[{0}, {1}, {2}] @format(hwc8)
x = image |> Conv(w.first, {1}, 1)
for i in range(2) {{
  x += x |> BatchNorm(w.norm[i]) |> relu |> Conv(w.conv[i], {1}, 3, pad = 1)
}}
output y = x @format(hwc8)
)",
                     dice(1, 3), dice(17, 70), dice.list(2, 5, 19));
}

/// Transposed convolutions with and without a crop, one of them into a concatenation.
std::string upsampling_script(std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(precision f16
weights w = random
input x: f16[{}, 24, {}] @format(hwc8)
doubled = x |> Deconv(w.a, 16, 2, stride = 2)
cropped = x |> Deconv(w.b, 24, 4, stride = 2, pad = 1) |> BatchNorm(w.norm) |> relu
output y = concat([doubled, cropped], 1) |> Conv(w.c, 8, 1) @format(hwc8)
output odd = x |> Deconv(w.d, 8, [3, 5], stride = [2, 3], pad = [1, 2], output_pad = 1) @format(hwc8)
)",
                     dice(1, 3), dice.list(2, 3, 13));
}

TEST_CASE("a convolution also stores the next block's activation") {
  CHECK(check_lowering(preactivated_script(1))->steps.size() == 3);
}

TEST_CASE("a transposed convolution stores its phases interleaved") {
  CHECK(check_lowering(upsampling_script(1))->steps.size() == 4);
}

TEST_CASE("a convolution does not store a view that has elements from elsewhere") {
  for (const std::string view : {"concat([y, x], 1)", "concat([x, y], 2)", "pad(y, [0, 0, 1, 1])"}) {
    INFO(view);
    const auto plan = hopper_plan(R"(weights w = random
input x: f16[8, 64, 28, 28] @format(hwc8)
y = x |> Conv(w.a, 64, 3, pad = 1) |> relu
output joined = )" + view + " @format(hwc8)\n");
    CHECK(plan->steps.size() == 2);
  }
}

TEST_CASE("a shortcut that is added after a transpose is the matmul's tail") {
  const auto plan = check_lowering(transposed_script(1));
  CHECK(plan->steps.size() == 5);
}

TEST_CASE("a convolution of few channels gathers taps into more") {
  for (const std::uint32_t seed : {1, 2, 3}) {
    const auto plan = check_lowering(first_layers_script("f16", seed));
    std::multiset<std::int64_t> channels;
    for (const ir::Node& node : plan->graph.nodes) {
      if (const auto conv = ir::as_conv(plan->graph, node)) channels.insert(conv->in_channels);
    }
    CHECK(channels == std::multiset<std::int64_t>{10, 54, 63});
  }
}

TEST_CASE("the kernels of blocks compile with no spill") {
  std::set<std::string> sources;
  for (const std::string& script : {shuffled_script(1), preactivated_script(1), upsampling_script(1)})
    add_sources(*check_lowering(script), sources);
  check_compiles_cleanly(sources);
}

TEST_SUITE("gpu" * doctest::skip(!backend::cuda::has_gpu())) {
  TEST_CASE("transposed blocks and first layers match the reference") {
    check_chosen_tactics(transposed_script(2), "");
    check_chosen_tactics(first_layers_script("f16", 4), "wgmma");
    check_chosen_tactics(first_layers_script("bf16", 5), "wgmma");
  }

  TEST_CASE("what is stored after a convolution's tail matches the reference") {
    check_every_tactic(preactivated_script(2), "wgmma_64x32");
    check_every_tactic(upsampling_script(3), "wgmma_64x32");
  }

  TEST_CASE("shuffled channels match the reference") {
    for (const char* kernel : {"thin", "wgmma_64x32"}) check_every_tactic(shuffled_script(1), kernel);
    check_chosen_tactics(shuffled_script(2), "");
  }
}

}  // namespace
}  // namespace netrun::testing
