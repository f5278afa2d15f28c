// Attention and layer norms as people and exporters spell them out.

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/passes.h"
#include "tests/cuda/checks.h"

namespace netrun::testing {
namespace {

const std::string operands = R"(weights w = random
input q: f16[2, 3, 9, 16]
input k: f16[2, 3, 9, 16]
input v: f16[2, 3, 9, 24]
input ids: i64[2, 9]
input bias: f16[3, 9, 9]
keep = (ids != 0)[:, none, none, :]
past[i < 9, j < 9] = j <= i
products = matmul(q, transpose(k, [0, 1, 3, 2]))
)";

/// What the one attention in the lowered script is like, or `none`.
std::string attention_in(const std::string& ending) {
  const auto plan = check_lowering(operands + ending + "\n");
  for (const ir::Node& node : plan->graph.nodes) {
    const std::optional<ir::Attention> attention = ir::as_attention(plan->graph, node);
    if (!attention) continue;
    const ir::Value* mask = attention->mask ? &plan->graph.values[*attention->mask] : nullptr;
    return fmt::format(
        "{:.2f}{}{}", attention->scale, attention->causal ? " causal" : "",
        mask != nullptr ? fmt::format(" {}{}", to_string(mask->type), to_string(mask->shape)) : "");
  }
  return "none";
}

std::string attention_on(const std::string& weights) {
  return attention_in("output y = matmul(" + weights + ", v)");
}

TEST_CASE("spelled-out attention becomes the call") {
  CHECK(attention_on("softmax(products / sqrt(16))") == "0.25");
  CHECK(attention_on("softmax(matmul(q * 0.5, k * 0.25, transpose_b = true) + bias)") ==
        "0.12 f32[1, 3, 9, 9]");
  CHECK(attention_on("cast(softmax(cast(products, f32) * 0.5), f16)") == "0.50");
  CHECK(attention_on("softmax(where(keep, products, -inf))") == "1.00 bool[2, 1, 1, 9]");
  CHECK(attention_on("softmax(where(~past, -1.0e4, 0.5 * products))") == "0.50 causal");
  CHECK(attention_in("e = exp(products * 0.1)\noutput y = matmul(e / sum(e, axes = -1, keep = true), v)") ==
        "0.10");
  CHECK(attention_in("output y = matmul(softmax(matmul(q[0], k[1], transpose_b = true)), v[0])") == "1.00");
  CHECK(attention_in("output y = matmul(softmax(products[:, :1]), v)") == "1.00");
}

TEST_CASE("a finite fill still weighs all keys alike in a row that it covers") {
  CHECK(attention_in(
            "some[i < 9, j < 9] = j < i\noutput y = matmul(softmax(where(some, products, -1.0e4)), v)") ==
        "1.00 f32[1, 1, 9, 9]");
}

TEST_CASE("what only resembles attention is left alone") {
  CHECK(attention_on("softmax(products, axis = 2)") == "none");
  CHECK(attention_on("softmax(products) * 2") == "none");
  CHECK(attention_on("softmax(products * bias)") == "none");
  CHECK(attention_on("softmax(tanh(products))") == "none");
  CHECK(attention_on("softmax(-products)") == "none");
  CHECK(attention_on("softmax(sqrt(products * products))") == "none");
  CHECK(attention_on("softmax(where(past, products, -1.0e4) / 5000)") == "none");
  CHECK(attention_on("softmax(where(past, products, -3))") == "none");
}

TEST_CASE("masks take their simplest form") {
  const auto under = [](const std::string& mask) {
    return attention_in("output y = attention(q, k, v, mask = " + mask + ")");
  };
  CHECK(under("past & keep") == "0.25 causal bool[2, 1, 1, 9]");
  CHECK(under("where(expand(keep, [2, 1, 9, 9]), 0.0, -inf)") == "0.25 bool[2, 1, 1, 9]");
  CHECK(under("(1 - cast(expand(keep, [2, 3, 9, 9]), f32)) * -1.0e9") == "0.25 f32[2, 1, 1, 9]");
  CHECK(under("full([2, 1, 9, 9], 0, f16)") == "0.25");
  CHECK(under("transpose(past, [1, 0])") == "0.25 bool[9, 9]");
}

/// How many operands the one layer norm in the lowered script has, or 0.
std::size_t norm_in(const std::string& ending) {
  const auto plan = check_lowering(R"(weights w = random
input x: f16[5, 24]
input other: f16[5, 24]
g, b = param(w.n.weight, [24]), param(w.n.bias, [24])
layer average(x) = mean(x, axes = -1, keep = true)
d = x - average(x)
)" + ending + "\n");
  for (const ir::Node& node : plan->graph.nodes) {
    if (ir::as_layer_norm(plan->graph, node)) return node.inputs.size();
  }
  return 0;
}

TEST_CASE("spelled-out layer norms become the call, with their gain and bias") {
  CHECK(norm_in("output y = d / sqrt(average(d ** 2) + 1e-5) * g + b") == 3);
  CHECK(norm_in("output y = b + g * (x - average(x)) * rsqrt(0.1 + average(d * d))") == 3);
  CHECK(norm_in("output y = d * (sum(d ** 2, axes = 1, keep = true) / 24 + 1e-5) ** -0.5 + other") == 1);
  CHECK(norm_in("z = cast(x + other, f32)\nc = z - average(z)\noutput y = cast(c * rsqrt(average(c ** 2) + "
                "1e-5) * g, f16)") == 2);
}

// The evaluator rounds every value that it stores, so only the graph shows this.
TEST_CASE("a cast to a norm's own type stays for the formula that follows it") {
  const auto plan = check_lowering(R"(input x: f16[4, 32]
input z: f32[4, 32]
output y = z - cast(standardize(cast(x, f32), [1]), f16)
)");
  CHECK(std::ranges::any_of(plan->graph.nodes, [](const ir::Node& node) {
    return node.as<ir::Formula>() != nullptr && ir::has_op(node.as<ir::Formula>()->body, ir::Op::cast);
  }));
}

TEST_CASE("what only resembles a layer norm is left alone") {
  CHECK(norm_in("output y = d / sqrt(sum(d ** 2, axes = 1, keep = true) / 23 + 1e-5)") == 0);
  CHECK(norm_in("output y = d / (sqrt(average(d ** 2)) + 1e-5)") == 0);
  CHECK(norm_in("output y = d / sqrt(average(x ** 2) + 1e-5)") == 0);
  CHECK(norm_in("output y = sqrt(d * d / (average(d * d) + 1e-5))") == 0);
  CHECK(norm_in("output y = sqrt(d * d) * rsqrt(average(d * d) + 1e-5)") == 0);
  CHECK(norm_in("c = x - average(other)\noutput y = c / sqrt(average(c ** 2) + 1e-5)") == 0);
  CHECK(norm_in("c = x - mean(x, axes = 0)\noutput y = c / sqrt(mean(c ** 2, axes = 0) + 1e-5)") == 0);
}

TEST_CASE("calls are raised for a range of sizes, where the softmax is a call too") {
  const auto raised = [](int axis) {
    const ir::Graph script = frontend::compile_string(fmt::format(R"(dim t in 1..99
input x: f16[2, t, 16]
d = x - mean(x, axes = -1, keep = true)
h = d * rsqrt(mean(d * d, axes = -1, keep = true) + 1e-5)
output y = matmul(softmax(matmul(h, h, transpose_b = true) / 4, axis = {}), x)
)",
                                                                  axis))
                                 .graph;
    const ir::Graph graph = ir::raise_calls(ir::generalize(script, {{"t", 9}}, {"t"}),
                                            [](const auto&, const auto&) { return true; });
    return std::ranges::count_if(graph.nodes, [&](const ir::Node& node) {
      return ir::as_attention(graph, node) || ir::as_layer_norm(graph, node);
    });
  };
  CHECK(raised(2) == 2);
  CHECK(raised(1) == 1);
}

TEST_CASE("a spelled-out GELU gets the code of the library's") {
  for (const char* gelu :
       {"gelu(h)", "h * 0.5 * (1 + erf(h / sqrt(2)))", "h * (erf(h / 1.4142135) + 1) * 0.5"}) {
    const auto plan = hopper_plan(fmt::format(
        "weights w = random\ninput x: f16[200, 256]\nh = Linear(x, w.a, 256)\noutput y = {}\n", gelu));
    REQUIRE(plan->steps.size() == 1);
    CHECK(plan->steps[0].tactic.sources[0].find("op::gelu") != std::string::npos);
  }
}

}  // namespace
}  // namespace netrun::testing
