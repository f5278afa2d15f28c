#include "tests/embedding/fixture.h"

namespace netrun::testing {
namespace {

using Numbers = std::vector<std::int64_t>;

constexpr const char* windows = R"(dim size in 4..16 @tune(7, 8)
input x: f32[1, 2, size, 9] @range(-1, 1)
weights w = random
y = conv(x, param(w.kernel, [4, 2, 3, 2]), stride = 2, pad_mode = same_upper) @name("stem") @metadata("first")
z = blend_pool(y, 2, 1, 0.25, pre_pad = [1, 0], post_pad = 1)
output out = 2 * z
)";

void check_windows(const std::vector<LayerInfo>& layers, std::int64_t rows_before) {
  REQUIRE(layers.size() == 3);
  const LayerInfo& conv = layers[0];
  CHECK((conv.name == "stem" && conv.kind == "conv" && conv.source.line == 4));
  CHECK(conv.metadata == std::vector<std::string>{"first"});
  CHECK(std::get<Numbers>(conv.arguments.at("window")) == Numbers{3, 2});
  CHECK(std::get<Numbers>(conv.arguments.at("stride")) == Numbers{2, 2});
  CHECK(std::get<Numbers>(conv.arguments.at("pre_pad")) == Numbers{rows_before, 0});
  CHECK(std::get<Numbers>(conv.arguments.at("post_pad")) == Numbers{1, 1});
  CHECK(std::get<std::string>(conv.arguments.at("pad_mode")) == "same_upper");
  CHECK(conv.inputs.at(0).range == DynamicRange{-1, 1});
  CHECK(conv.outputs.at(0).shape == Numbers{1, 4, 4, 5});

  const LayerInfo& pool = layers[1];
  CHECK((pool.name == "z" && pool.kind == "blend_pool"));
  CHECK(std::get<double>(pool.arguments.at("factor")) == 0.25);
  CHECK(std::get<bool>(pool.arguments.at("exclude_pad")));
  CHECK(std::get<Numbers>(pool.arguments.at("window")) == Numbers{2, 2});
  CHECK(std::get<Numbers>(pool.arguments.at("pre_pad")) == Numbers{1, 0});
  CHECK(std::get<Numbers>(pool.arguments.at("post_pad")) == Numbers{1, 1});
  CHECK(pool.inputs.at(0).name == conv.outputs.at(0).name);
  CHECK((layers[2].kind == "formula" && layers[2].outputs.at(0).name == "out"));
}

TEST_CASE("layers have their resolved arguments at each profile, in a network and in its engine file") {
  const Scratch scratch;
  const Network network = Network::from_string(windows);
  check_windows(network.layers(), 1);
  const BuildOptions options = untuned(Device::open("cpu"));
  network.build(options).save(scratch / "windows.engine");
  const Engine engine = Engine::load(scratch / "windows.engine", options);
  REQUIRE(engine.profiles() == std::vector<Dims>{{{"size", 7}}, {{"size", 8}}});
  check_windows(engine.layers(engine.profiles()[0]), 1);
  check_windows(engine.layers(engine.profiles()[1]), 0);
  CHECK(engine.inspect(engine.profiles()[1]).inputs.at(0).shape == Numbers{1, 2, 8, 9});
}

TEST_CASE("a dynamic range is set and cleared in a copy of the network") {
  const Network network = Network::from_string(windows);
  const std::string inner = network.layers()[0].outputs.at(0).name;
  const Network changed =
      network.with_ranges({{"x", std::nullopt}, {inner, DynamicRange{-3, 4}}, {"out", DynamicRange{0, 6}}});
  CHECK_FALSE(changed.layers()[0].inputs.at(0).range);
  CHECK(changed.layers()[1].inputs.at(0).range == DynamicRange{-3, 4});
  CHECK(network.layers()[0].inputs.at(0).range);
  const Inspection built = changed.build(untuned(Device::open("cpu"))).inspect();
  CHECK_FALSE(built.inputs.at(0).range);
  CHECK(built.outputs.at(0).range == DynamicRange{0, 6});

  CHECK_ERROR(network.with_ranges({{"nothing", std::nullopt}}), "no tensor named 'nothing'");
  CHECK_ERROR(network.with_ranges({{"x", DynamicRange{1, 0}}}), "finite and ascending");
  CHECK_ERROR(Network::from_string("input i: i32[1]\noutput o = i").with_ranges({{"i", DynamicRange{0, 1}}}),
              "only a float tensor");
}

}  // namespace
}  // namespace netrun::testing
