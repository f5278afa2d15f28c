// What the file tests cannot show: the form of the graph, options, and text that is awkward to keep in a
// file.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "frontend/frontend.h"
#include "frontend/weights.h"
#include "io/file.h"
#include "ir/calls.h"
#include "ir/evaluator.h"
#include "ir/passes/passes.h"
#include "ir/printer.h"
#include "ir/verifier.h"

namespace netrun::frontend {
namespace {

const std::filesystem::path examples = std::filesystem::path(NETRUN_SOURCE_DIR) / "examples";

ir::Graph graph_of(const std::string& text, const Options& options = {}) {
  ir::Graph graph = compile_string(text, options).graph;
  ir::verify(graph);
  return graph;
}

std::string errors_of(const std::string& text, const Options& options = {}) {
  try {
    graph_of(text, options);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

const ir::Node& first_call(const ir::Graph& graph) {
  const auto found = std::find_if(graph.nodes.begin(), graph.nodes.end(),
                                  [](const ir::Node& node) { return node.as<ir::Call>(); });
  REQUIRE(found != graph.nodes.end());
  return *found;
}

std::string repeat(const std::string& part, int times) {
  std::string text;
  while (times-- > 0) text += part;
  return text;
}

TEST_CASE("calls that tactics know are one formula with no run-time check") {
  for (const std::string operation :
       {"conv(x, k, stride = 2, pad = 1, groups = 2)", "max_pool(x, 3, 2, pad = 1)",
        "matmul(x, x, transpose_b = true)", "avg_pool(x, 3, 2, pad = 1, exclude_pad = true)"}) {
    CAPTURE(operation);
    const ir::Graph graph = ir::specialize(
        graph_of("dim n in 4..64; input x: f16[2, 4, n, 9]; input k: f16[4, 2, 3, 3]; output y = " +
                 operation),
        {{"n", 8}});
    const ir::Graph& definition = *first_call(graph).as<ir::Call>()->definition;
    CHECK(definition.nodes.size() == 1);
    CHECK(ir::to_string(definition).find("checked_index") == std::string::npos);
  }
}

TEST_CASE("a convolution's attributes have the padding mode resolved") {
  const ir::Graph graph = graph_of(
      "input x: f32[1, 4, 6, 7]; input k: f32[8, 2, 3, 2]\n"
      "output y = conv(x, k, stride = [2, 1], pad_mode = same_lower, groups = 2)");
  const ir::Conv conv = ir::as_conv(graph, first_call(graph)).value();
  CHECK(conv.groups == 2);
  CHECK(conv.axes == std::vector<ir::WindowAxis>{{6, 3, 3, 2, 1, 1}, {7, 7, 2, 1, 1, 1}});
}

TEST_CASE("views read without run-time checks") {
  const ir::Graph graph = graph_of(R"(
    input x: f32[3, 5]
    output y = concat([x, x[:, ::-2], pad(x, [1, 2], "reflect"), pad(x, [2, 0]), x[:, :0]], 1) |> reshape([-1, 3]) |> transpose)");
  CHECK(ir::to_string(graph).find("checked_index") == std::string::npos);
}

TEST_CASE("precision sets the type of products, and tf32 is only on request") {
  const std::string script = "precision f16; input x: f32[2, 2]; output y = matmul(x, x)";
  const auto product_type = [](const ir::Graph& graph) {
    return graph.values[first_call(graph).outputs[0]].type;
  };
  CHECK(product_type(graph_of(script)) == Type::f16);
  CHECK(product_type(graph_of(script, {.precision = "bf16"})) == Type::bf16);
  CHECK(product_type(graph_of(script + " @precision(f32)")) == Type::f32);
  CHECK(first_call(graph_of(script, {.precision = "tf32"})).allows_tf32);
  CHECK_FALSE(first_call(graph_of(script, {.precision = "f32"})).allows_tf32);
  CHECK(errors_of(script, {.precision = "half"}).find("not 'half'") != std::string::npos);
}

TEST_CASE("attributes and locations reach the graph") {
  const ir::Graph graph = graph_of(R"(dim a in 1..8 @tune(2); dim b in 1..8 @tune(1, 4)
    input x: f16[a, 3, b, 2] @format(hwc8, chw2) @name("camera:0")
    layer f(x) @metadata("inner") = relu(x)
    y = f(x) @name("step") @metadata("outer")
    output z = y)");
  CHECK(graph.dimensions[0].tuned == std::vector<std::int64_t>{2, 2});
  CHECK(graph.inputs[0].name == "camera:0");
  CHECK(graph.inputs[0].formats == std::vector{Format::hwc8, Format::chw2});
  REQUIRE(graph.nodes.size() == 1);
  CHECK(graph.nodes[0].name == "step");
  CHECK(graph.nodes[0].metadata == std::vector<std::string>{"outer", "inner"});
  const ir::Location& where = graph.nodes[0].locations.at(0);
  CHECK(where.line == 3);
  CHECK(where.layer == "f");
  CHECK(where.caller->line == 4);
}

TEST_CASE("an unproved equality is checked when shapes are set") {
  const ir::Graph graph =
      graph_of("dim m in 1..4; dim n in 1..4; input a: f32[m]; input b: f32[n]; output y = a + b");
  CHECK_NOTHROW(ir::specialize(graph, {{"m", 3}, {"n", 3}}));
  CHECK_THROWS_AS(ir::specialize(graph, {{"m", 3}, {"n", 1}}), Error);
}

TEST_CASE("a call along a broadcast batch keeps all its items") {
  const auto softmax_shape = [](int axis) {
    const ir::Graph graph = ir::share_broadcasts(
        graph_of(fmt::format("input x: f32[5, 3] @broadcast\noutput y = softmax(x, {})", axis)));
    return ir::to_string(graph.values[first_call(graph).inputs[0]].shape);
  };
  CHECK(softmax_shape(0) == "[5, 3]");
  CHECK(softmax_shape(1) == "[1, 3]");
}

TEST_CASE("a loop in a body keeps a condition on a ranged dimension") {
  const ir::Graph script = graph_of(R"(dim n in 1..8
input flag: bool[]
i = tensor(0)
if flag { while i < n { i += 1 } }
output rounds = i)");
  const ir::Graph graph = ir::specialize(ir::generalize(script, {{"n", 2}}, {"n"}), {{"n", 5}});
  const Tensor flag(Type::boolean, {});
  flag.elements<bool>()[0] = true;
  CHECK(ir::evaluate(graph, {&flag, 1})[0].elements<std::int64_t>()[0] == 5);
}

TEST_CASE("CRLF and a byte order mark read like a clean file") {
  const std::string clean = "input x: f32[2]\ny = x\n  + 1 # one\noutput z = y\n";
  const std::string saved = "\xEF\xBB\xBFinput x: f32[2]\r\ny = x\r\n  + 1 # one\r\noutput z = y";
  CHECK(ir::to_string(graph_of(saved)) == ir::to_string(graph_of(clean)));
}

TEST_CASE("deep nesting is an error and not a crash") {
  constexpr int depth = 20'000;
  for (const std::string& text :
       {repeat("(", depth) + "1" + repeat(")", depth), repeat("-", depth) + "1", "1" + repeat(" + 1", depth),
        "1" + repeat(" |> abs", depth), "[1]" + repeat("[:]", depth), "1" + repeat(" < 2", depth),
        "1\n" + repeat("if true {", depth) + repeat("}", depth)}) {
    CHECK(errors_of("output y = " + text).find("nested too deeply") != std::string::npos);
  }
}

TEST_CASE("a damaged script gives a sound graph or an Error") {
  const std::string script = io::read_text(examples / "bert.net");
  const Options small{.settings = {{"width", "12"}, {"depth", "1"}}, .weights = "random"};
  std::mt19937 random(7);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::string text = script;
    const std::size_t place = random() % text.size();
    text.replace(place, random() % 8, script.substr(random() % script.size(), random() % 4));
    CAPTURE(text);
    refused += errors_of(text, small).empty() ? 0 : 1;
  }
  CHECK(refused > 100);
}

TEST_CASE("random weights depend on name and seed alone, and variances are positive") {
  const auto draw = [](const std::string& name, std::uint64_t seed) {
    const Tensor tensor = random_weight(name, {1000}, seed);
    return std::vector(tensor.elements<float>().begin(), tensor.elements<float>().end());
  };
  CHECK(draw("a.weight", 1) == draw("a.weight", 1));
  CHECK(draw("a.weight", 1) != draw("a.weight", 2));
  CHECK(draw("a.weight", 1) != draw("b.weight", 1));
  const std::vector<float> variances = draw("bn.running_var", 0);
  CHECK(*std::min_element(variances.begin(), variances.end()) > 0.5F);
}

TEST_CASE("random weights keep a deep residual network's activations moderate") {
  std::string script = io::read_text(examples / "resnet50.net");
  script.replace(script.find("224, 224"), 8, "32, 32");
  const ir::Graph graph = ir::specialize(graph_of(script, {.weights = "random"}), {{"batch", 1}});
  const std::vector<Tensor> image{random_weight("image", {3072}, 0).reshaped({1, 3, 32, 32}).to(Type::f16)};
  const Tensor logits = ir::evaluate(graph, image).at(0);
  float largest = 0;
  for (const float logit : logits.elements<float>()) {
    REQUIRE(std::isfinite(logit));
    largest = std::max(largest, std::abs(logit));
  }
  CHECK(largest > 0.1F);
  CHECK(largest < 1000);
}

}  // namespace
}  // namespace netrun::frontend
