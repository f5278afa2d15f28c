#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>

#include "backend/checking/random_inputs.h"
#include "backend/checking/reference.h"
#include "ir/calls.h"
#include "ir/evaluator.h"
#include "tests/cuda/checks.h"
#include "tests/cuda/scripts.h"

namespace netrun::testing {
namespace {

/// Cross attention under each kind of mask. Some rows of the first two see no key.
std::string masks_script(const std::string& type, std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(input q: {0}[2, 3, {1}, {3}]
input k: {0}[2, 3, {2}, {3}]
input v: {0}[2, 3, {2}, {4}]
input noise: f32[3, {1}, {2}]
padding[n < 2, h < 1, i < 1, j < {2}] = n == 0 and (j < 70 or noise[0, 0, j] > 0)
holes[i, j] = i % 7 != 3 and noise[1, i, j] > -0.3
output padded = attention(q, k, v, mask = padding, scale = 0.6)
output sparse = attention(q, k, v, mask = holes, causal = true)
output by_key = attention(q, k, v, mask = where(noise[:2, :1][:, none] > 0, -3.0e38, noise[:2, 1:2][:, none]))
output biased = attention(q, k, v, mask = where(noise > 0.9, -3.0e38, 3 * noise))
)",
                     type, dice(65, 127), dice(130, 300), 8 * dice(3, 16), 8 * dice(3, 16));
}

/// Heads that share keys, more queries than keys under causality, a single query, and learned queries.
std::string views_script(const std::string& type, std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(weights w = random
input q: {0}[2, {1}, 6, {3}]
input cache: {0}[2, 2, 2, {2} + 9, {3}]
k[n, h < 6, t < {2}, d] = cache[0, n, h // 3, t + 5, d]
v[n < 2, h < 6, t < {2}, d] = cache[1, 0, h // 3, t, d]
output grouped = attention(transpose(q, [0, 2, 1, 3]), k, v, causal = true, scale = 0.5)
input x: {0}[1, 2, 1, 128]
input memory: {0}[1, 2, {1}, 128]
output single = attention(x, memory, memory, causal = true)
output learned = attention(cast(param(w.queries, [1, 2, 5, 128]), {0}), memory, memory)
)",
                     type, dice(200, 260), dice(33, 130), 8 * dice(4, 9));
}

/// Self-attention straight after its projections: masked, with more tiles than multiprocessors and an odd
/// batch; and causal, with the three parts of each head side by side and an 8-bit result.
const std::string projected_script = R"(weights w = random
input x: f16[31, 101, 136]
input noise: f32[31, 101]
input y: bf16[3, 37, 72]
parts = x |> Linear(w.a, 3 * 5 * 64) |> reshape([31, 101, 3, 5, 64]) |> transpose([2, 0, 3, 1, 4])
output masked = attention(parts[0], parts[1], parts[2], mask = noise[:, none, none] > -0.5)
parts = y |> Linear(w.b, 2 * 3 * 32) |> reshape([3, 37, 2, 3, 32]) |> transpose([3, 0, 2, 1, 4])
output causal = cast(attention(parts[0], parts[1], parts[2], causal = true), fp8)
)";

/// More items than thread blocks, so that every ring of stages wraps.
const std::string many_heads_script = R"(input x: f16[31, 139, 3, 11, 32]
qkv = transpose(x, [2, 0, 3, 1, 4])
output y = attention(qkv[0], qkv[1], qkv[2], scale = 0.5)
)";

/// Attention that ends in 8 bits, by head or by token, or in a gate; and norms with one result or two.
const std::string tails_script = R"(weights w = random
input x: f16[2, 3, 70, 40]
input gate: f16[2, 70, 120]
layer joined(y) = y |> transpose([0, 2, 1, 3]) |> reshape([2, 70, 120])
output bytes = quantize(attention(x, x, x, scale = 0.1), 0.03)
output small = cast(joined(attention(x, x, x, scale = 0.2)), fp8)
output gated = joined(attention(x, x, x, causal = true)) * sigmoid(gate) + param(w.shift.bias, [120])
output first = cast(LayerNorm(gate * gate, w.a), fp8)
output both = LayerNorm(gate, w.b)
output scaled = cast(both * param(w.scale.weight, [120]), fp8)
output kept = gate + LayerNorm(gate, w.c)
)";

std::string norms_script(std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(weights w = random
input x: f16[3, {0}, {1}]
input skip: f16[{0}, {1}]
input narrow: bf16[{0}, 24]
input wide: f32[5, {2}]
output added = LayerNorm(x + skip + 8, w.a)
output plain = layer_norm(narrow)
output long = LayerNorm(wide, w.b)
)",
                     dice(5, 40), 8 * dice(33, 120), 8 * dice(200, 512));
}

/// Two layers of a post-norm encoder, whose norms see rows around `mean` with an `outlier` in each.
std::string encoder_script(const std::string& type, int mean, int outlier, std::uint32_t seed) {
  Dice dice(seed);
  return fmt::format(R"(weights w = random
const c = {2}
input tokens: {0}[2, {1}, c]
layer AddNorm(y, x, w) {{
  offsets[j < c] = {3} + ({5}.0 if j == 7 else 0.0)
  return LayerNorm(x + Linear(y, w.dense, c) + cast(offsets, {0}), w.norm)
}}
x = tokens
for i in range(2) {{
  q, k, v = [x |> Linear(w.part[i][p], c) |> reshape([2, {1}, -1, 32]) |> transpose([0, 2, 1, 3]) for p in range(3)]
  x = attention(q, k, v) |> transpose([0, 2, 1, 3]) |> reshape([2, {1}, c]) |> AddNorm(x, w.first[i])
  x = x |> Linear(w.up[i], {4}) |> gelu |> AddNorm(x, w.second[i])
}}
output y = x
)",
                     type, dice(20, 90), 32 * dice(3, 7), mean, dice(100, 300), outlier);
}

/// A norm whose statistics one matmul leaves, and which the next applies to its input and to its residual.
std::string folded_script(std::uint32_t seed) {
  return fmt::format(R"(weights w = random
input x: f16[{}, 136]
offsets[j < 96] = 20.0 if j != 5 else -2000.0
y = LayerNorm(Linear(x, w.a, 96) + cast(offsets, f16), w.b)
output z = gelu(Linear(y, w.c, 96)) + y
)",
                     Dice(seed)(20, 60));
}

/// Its rows fit f16, but their products with the kernel do so only after the norm.
const std::string large_rows_script = R"(weights w = random
input x: f16[40, 64]
y = layer_norm(8000 * tanh(Linear(x, w.a, 64)), full([64], 32, f16))
output z = Linear(y, w.b, 48)
)";

/// A weight switches a matmul off, which leaves a slice of the norm to be another matmul's residual.
const std::string sliced_norm_script = R"(weights w = random
input x: f16[3, 16, 64]
input z: f16[3, 8, 64]
n = x |> Linear(w.a, 64) |> LayerNorm(w.n)
output p = Linear(n, w.b, 64)
r = n + where(param(w.gate, []) > 100, matmul(x, param(w.d, [64, 64])), 0)
output y = r[:, :8] + Linear(z, w.c, 64)
)";

const std::string patches_script = R"(weights w = random
input image: f16[2, 3, 35, 50]
input wave: f16[1, 1, 100]
output tokens = image |> Conv(w.a, 40, [8, 16], stride = [8, 16]) |> relu |> reshape([2, 40, -1]) |> transpose([0, 2, 1])
output frames = conv(wave, param(w.b.weight, [5, 1, 12]), stride = 12)
)";

/// The relative error of `graph`'s first output, with all its roundings, against the script's exact one.
double error_of(const ir::Graph& graph, const ir::Graph& script) {
  const std::vector<Tensor> inputs = backend::random_inputs(script, 1);
  return backend::compare(ir::evaluate(graph, inputs)[0], backend::step_reference(script, inputs)[0].tensor)
      .relative_norm;
}

/// Of each matmul.
std::vector<std::int64_t> matmul_rows(const backend::Plan& plan) {
  std::vector<std::int64_t> rows;
  for (const ir::Node& node : plan.graph.nodes) {
    if (const auto matmul = ir::as_matmul(plan.graph, node)) rows.push_back(matmul->m);
  }
  return rows;
}

TEST_CASE("an encoder's layer is four matmuls, of which the first also attends") {
  const auto plan = check_lowering(encoder_script("f16", 0, 30, 1));
  CHECK(steps_on(*plan, "wgmma") == 8);
  CHECK(std::ranges::count_if(plan->steps,
                              [](const auto& step) { return step.tactic.name.ends_with("attending"); }) == 2);
  CHECK(steps_on(*plan, "norm") == 1);
  CHECK(plan->steps.size() == 9);
}

TEST_CASE("folded norms are as accurate as whole ones, whatever the rows' mean and outliers") {
  for (const auto& [mean, outlier] : {std::pair{0, 30}, {100, 30}, {0, 3000}}) {
    const ir::Graph script = frontend::compile_string(encoder_script("f16", mean, outlier, 2)).graph;
    const ir::Graph whole = ir::fuse_formulas(script);
    CHECK(error_of(hopper_engine(script).plan({})->graph, script) < 1.25 * error_of(whole, script));
  }
}

TEST_CASE("a folded norm's product does not overflow where it is stored") {
  CHECK(steps_on(*check_lowering(large_rows_script), "norm") == 0);
}

TEST_CASE("a tail works out moments only for its own rows") {
  const auto plan = check_lowering(sliced_norm_script);
  CHECK(steps_on(*plan, "norm") == 0);
  CHECK(plan->steps.back().tactic.sources[0].find("load_moments") == std::string::npos);
}

TEST_CASE("a norm stays whole if its gain would push a kernel out of f16's range, or if others read it") {
  const auto script = [](const std::string& gain, const std::string& more) {
    return fmt::format(R"(weights w = random
input x: f16[9, 64]
y = layer_norm(Linear(x, w.a, 64), full([64], {}, f16))
output z = Linear(y, w.b, 8)
{})",
                       gain, more);
  };
  CHECK(steps_on(*check_lowering(script("2.0", "")), "norm") == 0);
  CHECK(steps_on(*check_lowering(script("0.0002", "")), "norm") == 1);
  CHECK(steps_on(*check_lowering(script("2.0", "output first = y[0]")), "norm") == 1);
}

TEST_CASE("matmuls of one input merge unless that would cost them their tails") {
  const std::string start = R"(weights w = random
input x: f16[3, 5, 40]
a = Linear(x, w.a, 24)
b = matmul(x, param(w.b.weight, [40, 17]))
c = 0.5 * Linear(x, w.c, 8)
)";
  const std::string views =
      "output p = transpose(a, [1, 0, 2])\noutput q = b[:, 1:]\noutput r = sum(c, axes = 1)\n";
  CHECK(matmul_rows(*check_lowering(start + views)).size() == 1);
  CHECK(
      matmul_rows(*check_lowering(start + "output p = gelu(a)\noutput q = b\noutput r = sum(c, axes = 1)\n"))
          .size() == 3);
}

TEST_CASE("a tail whose choice has the sums on both sides still reads them") {
  const auto plan = hopper_plan(R"(weights w = random
input x: f16[4096, 512]
input s: f16[]
output y = s * concat([matmul(x, param(w.a, [512, 512])), matmul(x, param(w.b, [512, 512]))], -1)
)");
  REQUIRE(plan->steps.size() == 1);
  const std::string& source = plan->steps[0].tactic.sources[0];
  // The first mention declares the parameter.
  CHECK(source.find("sums", source.find("& sums,") + 3) != std::string::npos);
}

TEST_CASE("matmuls on flattened tokens keep their tails, and the norm between them dissolves") {
  const auto plan = check_lowering(R"(weights w = random
input x: f16[2, 9, 64]
layer Flat(x: [b, t, c], w) = x |> reshape([-1, c]) |> Linear(w, c) |> reshape([b, t, c])
h = x + Flat(x, w.a)
output y = h + (h |> LayerNorm(w.b) |> Flat(w.c) |> gelu |> Flat(w.d))
)");
  CHECK(plan->steps.size() == 3);
}

TEST_CASE("a convolution of whole patches is a matmul with a row for each") {
  CHECK(matmul_rows(*check_lowering(patches_script)) == std::vector<std::int64_t>{12, 8});
}

TEST_CASE("rows that nothing reads are not computed") {
  const std::string start = R"(weights w = random
input tokens: f16[3, 7, 32]
x = Linear(tokens, w.a, 32)
x = x - mean(x, axes = 1, keep = true)
x = x + (x |> LayerNorm(w.b) |> Linear(w.c, 48) |> gelu |> Linear(w.d, 32))
output third = x[:, 2]
)";
  CHECK(matmul_rows(*check_lowering(start)) == std::vector<std::int64_t>{7, 1, 1});
  CHECK(matmul_rows(*check_lowering(start + "output last = x[:, -1]\n")) ==
        std::vector<std::int64_t>{7, 7, 7});
}

TEST_CASE("attention computes one query alone, unless its mask depends on the query") {
  const auto queries = [](const std::string& mask) {
    const auto plan = check_lowering(fmt::format(R"(input x: f16[2, 3, 9, 32]
input m: bool[9, 9]
output y = attention(x, x, x, {})[:, :, 4]
)",
                                                 mask));
    std::int64_t count = 0;
    for (const ir::Node& node : plan->graph.nodes) {
      if (const auto attention = ir::as_attention(plan->graph, node))
        count += plan->graph.values[attention->queries].shape[2].value();
    }
    return count;
  };
  CHECK(queries("mask = m[0]") == 1);
  CHECK(queries("mask = m") == 9);
  CHECK(queries("causal = true") == 9);
}

TEST_CASE("attention reads and writes views with no copy") {
  CHECK(hopper_plan(many_heads_script)->steps.size() == 1);
}

TEST_CASE("attention and norms take elementwise tails") {
  const auto plan = check_lowering(tails_script);
  CHECK(steps_on(*plan, "attention") == 3);
  CHECK(steps_on(*plan, "norm") == 3);
  CHECK(steps_on(*plan, "formula") == 1);  // which lays x out by token
}

TEST_CASE("attention that the kernel cannot take is computed by formulas") {
  const std::string script = "input x: f16[1, 2, 9, {}]\noutput y = attention(x, x, x, scale = {})\n";
  CHECK(steps_on(*hopper_plan(fmt::format(fmt::runtime(script), 32, 0.5)), "attention") == 1);
  CHECK(steps_on(*hopper_plan(fmt::format(fmt::runtime(script), 32, -0.5)), "attention") == 0);
  CHECK(steps_on(*hopper_plan(fmt::format(fmt::runtime(script), 36, 0.5)), "attention") == 0);
  CHECK(steps_on(*hopper_plan(fmt::format(fmt::runtime(script), 136, 0.5)), "attention") == 0);
}

TEST_CASE("attention and norms of odd sizes compile with no spill and no lost pipelining") {
  std::set<std::string> sources;
  for (const std::string& script :
       {masks_script("f16", 3), views_script("bf16", 4), norms_script(5), tails_script, projected_script})
    add_sources(*hopper_plan(script), sources);
  check_compiles_cleanly(sources);
}

TEST_SUITE("gpu" * doctest::skip(!backend::cuda::has_gpu())) {
  TEST_CASE("attention under masks matches the reference") {
    check_every_tactic(masks_script("f16", 3), "attention");
  }

  TEST_CASE("attention through views matches the reference") {
    check_every_tactic(views_script("bf16", 4), "attention");
  }

  TEST_CASE("persistent attention matches the reference") {
    check_every_tactic(many_heads_script, "attention");
  }

  TEST_CASE("attention merged with its projections matches the reference") {
    check_every_tactic(projected_script, "attending");
  }

  TEST_CASE("the tails of attention and norms match the reference") {
    for (const char* kernel : {"attention", "norm"}) check_every_tactic(tails_script, kernel);
  }

  TEST_CASE("cuDNN's attention matches the reference on grouped heads and other keys") {
    check_every_tactic(R"(input q: f16[2, 70, 6, 64]
input cache: f16[2, 2, 90, 2, 64]
k[n, h < 6, t, d] = cache[0, n, t, h // 3, d]
v[n, h < 6, t, d] = cache[1, n, t, h // 3, d]
output y = attention(transpose(q, [0, 2, 1, 3]), k, v, scale = 0.3)
)",
                       "cudnn");
  }

  TEST_CASE("layer norms match the reference") { check_every_tactic(norms_script(5), "norm"); }

  TEST_CASE("folded norms match the reference") {
    for (const std::string& script : {folded_script(7), large_rows_script, sliced_norm_script})
      check_every_tactic(script, "wgmma");
  }

  TEST_CASE("an encoder's overlapping steps give the same bits on every run") {
    check_overlap_changes_nothing("bert.net", {{"batch", 3}, {"tokens", 77}});
  }
}

}  // namespace
}  // namespace netrun::testing
