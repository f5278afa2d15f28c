// Batches of which only some tokens reach an output.

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>

#include "ir/packed_rows.h"
#include "tests/cuda/checks.h"

namespace netrun::testing {
namespace {

/// Two layers under `mask`, an expression for [batch, 1, 1, tokens], and then `ending`. The first sentence is
/// empty, the second is full, and the others have holes and padding on either side.
std::string encoder(const std::string& mask, const std::string& ending, int width = 32) {
  return fmt::format(R"(weights w = random
precision f16
const b = 31
const t = 133
const c = {}
input ids: i64[b, t]
input noise: f32[b, t]
keep[n, i] = n == 1 or (n > 1 and n % 3 * 5 <= i and i < n * 37 % t + 9 and (n % 2 == 0 or noise[n, i] > -1))
by_key = keep[:, none, none, :]
x = LayerNorm(Embedding(ids, w.words, 50, c) + param(w.places.weight, [t + 2, c])[2:], w.first)
for i in range(2) {{
  q, k, v = [x |> Linear(w.part[i][p], c) |> reshape([b, t, 2, -1]) |> transpose([0, 2, 1, 3]) for p in range(3)]
  y = attention(q, k, v, scale = 1.0, {}) |> transpose([0, 2, 1, 3]) |> reshape([b, t, c])
  x = LayerNorm(x + Linear(y, w.mix[i], c), w.second[i])
  x = LayerNorm(x + (x |> Linear(w.up[i], 40) |> gelu |> Linear(w.down[i], c)), w.third[i])
}}
{}
)",
                     width, mask, ending);
}

const std::string boolean_mask = "mask = by_key";
const std::string added_mask = "mask = where(by_key, noise[:, none, none, :], -1.0e30)";
const std::string masked_sum = "output total = sum(where(keep[:, :, none], cast(x, f32), 0), axes = 1)";
const std::string weighted_sum = "output total = sum(x * cast(keep, f32)[:, :, none], axes = 1)";
const std::string first_token = "output first = x[:, 0]";

std::ptrdiff_t packed_attentions(const backend::Plan& plan) {
  return std::ranges::count_if(plan.graph.nodes, [&](const ir::Node& node) {
    return ir::as_packed_attention(plan.graph, node).has_value();
  });
}

TEST_CASE("tokens are packed when only unmasked ones are pooled") {
  CHECK(packed_attentions(*check_lowering(encoder(boolean_mask, masked_sum))) == 2);
  CHECK(packed_attentions(*check_lowering(encoder(added_mask, weighted_sum))) == 2);
  CHECK(packed_attentions(*check_lowering(encoder(boolean_mask + ", causal = true", masked_sum))) == 2);
}

TEST_CASE("every matmul, norm and attention on packed tokens stops at the last live row") {
  const auto plan = hopper_plan(encoder(boolean_mask, masked_sum, 256));
  const auto stops_early = [](const backend::PlannedStep& step) {
    return !step.tactic.name.starts_with("formula") &&
           ir::dead_rows_of(step.region, step.region.outputs[0].value);
  };
  CHECK(std::ranges::count_if(plan->steps, stops_early) == 15);
}

TEST_CASE("a token that is read by its position counts even where it is masked") {
  CHECK(packed_attentions(*check_lowering(encoder(boolean_mask, first_token + "\n" + masked_sum))) == 2);
  // The last layer has one query for each sentence.
  CHECK(packed_attentions(*check_lowering(encoder(added_mask, first_token))) == 1);
}

TEST_CASE("tokens stay in place when masked ones can reach an output") {
  const auto packs = [](const std::string& mask, const std::string& ending) {
    return packed_attentions(*hopper_plan(encoder(mask, ending))) > 0;
  };
  CHECK(!packs(boolean_mask, "output hidden = x"));
  CHECK(!packs(boolean_mask, "output total = sum(x, axes = 1)"));
  CHECK(!packs(boolean_mask, "output total = sum(where(keep[:, ::-1, none], x[:, ::-1], 0), axes = 1)"));
  CHECK(!packs(boolean_mask, "output total = sum(log(x * x) * cast(keep, f16)[:, :, none], axes = 1)"));
  CHECK(!packs(added_mask + ", causal = true", masked_sum));
  CHECK(!packs("mask = by_key & (noise[:, none, :, none] > 0)", masked_sum));
}

TEST_CASE("kernels for packed tokens compile with no spill and no lost pipelining") {
  std::set<std::string> sources;
  add_sources(*hopper_plan(encoder(added_mask, weighted_sum, 128)), sources);
  check_compiles_cleanly(sources);
}

TEST_SUITE("gpu" * doctest::skip(!backend::cuda::has_gpu())) {
  TEST_CASE("packed tokens match the reference with every tactic") {
    const std::string script = R"(weights w = random
input x: f16[127, 2, 133, 32]
keep[n < 127, i < 133] = i < n * 37 % 134
input noise: f32[127, 133]
shown = keep & (noise > -1)
y = attention(x, x, x, mask = shown[:, none, none, :]) |> transpose([0, 2, 1, 3]) |> reshape([127, 133, 64])
output total = sum(where(shown[:, :, none], cast(Linear(y, w.a, 32), f32), 0), axes = 1)
)";
    for (const char* kernel : {"attention", "wgmma"}) check_every_tactic(script, kernel);
  }

  TEST_CASE("packed tokens match the reference through an encoder") {
    check_chosen_tactics(encoder(boolean_mask, masked_sum, 64), "attention");
    check_chosen_tactics(encoder(added_mask, weighted_sum, 256), "attention");
    check_chosen_tactics(encoder(boolean_mask + ", causal = true", first_token + "\n" + masked_sum),
                         "attention");
  }
}

}  // namespace
}  // namespace netrun::testing
