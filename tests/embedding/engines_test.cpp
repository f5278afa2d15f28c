#include <fstream>
#include <sstream>

#include "tests/embedding/fixture.h"

namespace netrun::testing {
namespace {

std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// Options that note all that the library says.
struct Listener {
  explicit Listener(const Device& device) {
    options.device = device;
    options.on_log = [this](std::string_view line) { (said += line) += '\n'; };
    options.on_warning = [this](const Diagnostic& warning) { (warned += to_string(warning)) += '\n'; };
  }

  BuildOptions options;
  std::string said;
  std::string warned;
};

DEVICE_TEST(loads_images,
            "a loaded engine lowers nothing, gives the same bits, verifies, and saves the same bytes") {
  const Scratch scratch;
  const Device device = Device::open(device_name);
  const Network network = Network::from_string(small_network);
  const Engine built = network.build(untuned(device));
  built.save(scratch / "first.engine");

  Listener listener(device);
  const Engine loaded = Engine::load(scratch / "first.engine", listener.options);
  for (const int batch : {2, 5}) {
    const Tensors inputs = network.random_inputs({{"batch", batch}});
    CHECK(same_bits(logits(loaded, inputs), logits(built, inputs)));
    CHECK(loaded.create_context().verify(inputs).passed());
  }
  CHECK(listener.said.find("is loaded from its image") != std::string::npos);
  CHECK(listener.said.find("lowered") == std::string::npos);
  CHECK(listener.warned.empty());
  loaded.save(scratch / "second.engine");
  CHECK((contents_of(scratch / "first.engine") == contents_of(scratch / "second.engine")));
}

DEVICE_TEST(tells_constants_apart,
            "a loaded general plan tells apart the large constants that it stores packed") {
  const Scratch scratch;
  const Network network = Network::from_string(R"(dim batch in 1..8 @tune(2)
input x: f32[batch, 8192]
weights w = random
output logits = x * param(w.gain, [8192]) + param(w.shift, [8192])
)");
  const BuildOptions options = untuned(Device::open(device_name));
  const Engine built = network.build(options);
  built.save(scratch / "wide.engine");
  const Tensors inputs = network.random_inputs({{"batch", 5}});
  CHECK(same_bits(logits(Engine::load(scratch / "wide.engine", options), inputs), logits(built, inputs)));
}

TEST_CASE("a loaded engine saves the tactics of plans that it has not run") {
  const Scratch scratch;
  const BuildOptions options = untuned(Device::open("cpu"));
  Network::from_string(small_network).build(options).save(scratch / "small.engine");
  Engine::load(scratch / "small.engine", options).save_tactics(scratch / "tactics.yaml");
  CHECK(contents_of(scratch / "tactics.yaml").find("dims: {batch: 2}") != std::string::npos);
}

DEVICE_TEST(refits, "a refitted engine equals one that is built from the new weights") {
  const Scratch scratch;
  const Device device = Device::open(device_name);
  const Network other = Network::from_string(small_network, {.seed = 7});
  const Tensors inputs = other.random_inputs();
  const Engine wanted = other.build(untuned(device));
  Network::from_string(small_network).build(untuned(device)).save(scratch / "old.engine");
  // With no budget given, any tuning would show in the log.
  Listener listener(device);
  const Engine old = Engine::load(scratch / "old.engine", listener.options);
  const Tensor before = logits(old, inputs);

  CHECK(same_bits(logits(old.refit(wanted.weights()), inputs), logits(wanted, inputs)));
  const Network from_file = Network::from_file(scratch / "old.engine", {.weights = "random", .seed = 7});
  CHECK(same_bits(logits(from_file.build(listener.options), inputs), logits(wanted, inputs)));
  CHECK(same_bits(logits(old, inputs), before));
  CHECK_FALSE(same_bits(before, logits(wanted, inputs)));
  CHECK(listener.said.find("measured") == std::string::npos);
  CHECK(listener.warned.empty());
}

constexpr const char* scaled = R"(input x: f32[2]
weights w = "absent.safetensors"
output logits = x * param(w.gain) + param(w.shift) + param(w.steps)
)";

TEST_CASE("weights come from memory, and a refit checks what it is given") {
  const Scratch scratch;
  const Tensors weights{
      {"gain", floats({2, 3})}, {"shift", floats({1, 1}).to(Type::f16)}, {"steps", integers({0, 0})}};
  Listener listener(Device::open("cpu"));
  const Engine engine = Network::from_string(scaled, {.weight_tensors = weights}).build(listener.options);
  const Tensors x{{"x", floats({10, 20})}};
  CHECK(same_bits(logits(engine, x), floats({21, 61})));
  CHECK(same_bits(logits(engine.refit({{"shift", floats({2, 4})}}), x), floats({22, 64})));
  CHECK(listener.warned.empty());
  engine.refit({{"shift", floats({2049, 4})}});
  CHECK(listener.warned.find("'shift', are rounded to the engine's f16") != std::string::npos);

  CHECK_ERROR(engine.refit({{"gian", floats({2, 4})}}), "no weight named 'gian'");
  CHECK_ERROR(engine.refit({{"gain", floats({2})}}), "is f32[2] in the engine, but was given f32[1]");
  CHECK_ERROR(engine.refit({{"gain", integers({2, 4})}}), "but was given i64[2]");
  CHECK_ERROR(engine.refit({{"shift", floats({1e6, 4})}}), "cannot hold");
  CHECK_ERROR(engine.refit({{"steps", integers({1, 1})}}), "may have decided extents");
  CHECK_ERROR(Network::from_string(scaled, {.weights = "random", .weight_tensors = weights}), "not both");

  engine.save(scratch / "scaled.engine");
  const auto reopen = [&](Tensors tensors) {
    return Network::from_file(scratch / "scaled.engine", {.weight_tensors = std::move(tensors)});
  };
  CHECK_ERROR(reopen({{"gain", floats({2, 3})}}), "has no weight 'shift'");
  Tensors more = weights;
  more["bias"] = floats({1});
  CHECK(reopen(more).warnings().at(0).message.ends_with("such as 'bias'"));
}

std::vector<std::string> tactics_of(const Engine& engine) {
  std::vector<std::string> tactics;
  for (const StepInfo& step : engine.inspect().steps) tactics.push_back(step.provider + "/" + step.tactic);
  return tactics;
}

TEST_CASE("a selector sees every candidate, narrows the choice, and is told the winners") {
  const Network network = Network::from_string(small_network);
  BuildOptions options = untuned(Device::target("sm_90"));
  options.dims = {{"batch", 2}};
  const std::vector<std::string> unselected = tactics_of(network.build(options));
  std::map<std::string, std::string> allowed;
  options.select_tactics = [&](const Dims& dims, const std::vector<StepInfo>& candidates) {
    const StepInfo& last = candidates.back();
    CHECK(dims == options.dims);
    CHECK((last.estimated_us > 0 && !last.lines.empty() && !last.inputs.at(0).strides.empty()));
    // Refusing every fused step leaves its parts.
    if (last.name.find('+') != std::string::npos) return std::vector<std::size_t>{};
    allowed[last.name] = last.tactic;
    return std::vector{candidates.size() - 1};
  };
  std::vector<StepInfo> winners;
  options.on_tactics_chosen = [&](const Dims&, const std::vector<StepInfo>& steps) { winners = steps; };
  const std::vector<std::string> selected = tactics_of(network.build(options));
  CHECK(winners.size() == selected.size());
  CHECK(selected.size() > unselected.size());
  for (const StepInfo& step : winners) CHECK(step.tactic == allowed.at(step.name));

  options.select_tactics = [](const Dims&, const std::vector<StepInfo>&) {
    return std::vector<std::size_t>{};
  };
  CHECK_ERROR(network.build(options), "rule out all its tactics");
  options.select_tactics = [](const Dims&, const std::vector<StepInfo>& all) {
    return std::vector{all.size()};
  };
  CHECK_ERROR(network.build(options), "the selector chose candidate");
}

TEST_CASE("the winners have measured times on a device that runs") {
  BuildOptions options = untuned(Device::open("cpu"));
  std::vector<StepInfo> winners;
  options.on_tactics_chosen = [&](const Dims&, const std::vector<StepInfo>& steps) { winners = steps; };
  Network::from_string("input x: f32[4096]\noutput y = exp(x)").build(options);
  CHECK(winners.at(0).measured_us > 0);
}

TEST_CASE("a limit on workspace rules out the tactics that need more") {
  const Network network = Network::from_string("input a: f32[512, 512]\noutput y = matmul(a, a)");
  BuildOptions options = untuned(Device::target("sm_80"));
  const auto largest_offered = [&] {
    std::size_t largest = 0;
    options.select_tactics = [&](const Dims&, const std::vector<StepInfo>& candidates) {
      const auto most = std::ranges::max_element(candidates, {}, &StepInfo::workspace);
      largest = most->workspace;
      return std::vector<std::size_t>{static_cast<std::size_t>(most - candidates.begin())};
    };
    CHECK(network.build(options).inspect().steps.at(0).workspace == largest);
    return largest;
  };
  const std::size_t unlimited = largest_offered();
  REQUIRE(unlimited > 0);
  options.max_workspace = unlimited - 1;
  CHECK(largest_offered() < unlimited);
}

TEST_CASE("a limit on workspace holds at every size of a general plan") {
  const Network network = Network::from_string(R"(dim n in 1..1000 @tune(1)
input a: f16[n, 64]
weights w = random
output y = matmul(a, param(w.b, [64, 64]))
)");
  BuildOptions options = untuned(Device::open("cpu"));
  const auto needed = [&] { return network.build(options).inspect({{"n", 1000}}).steps.at(0).workspace; };
  const std::size_t unlimited = needed();
  REQUIRE(unlimited > 0);
  options.max_workspace = unlimited - 1;
  CHECK(needed() < unlimited);
}

TEST_CASE("the timing cache lies where the host says, or nowhere") {
  const Scratch scratch;
  const Network network = Network::from_string("input a: f32[8, 8]\noutput y = matmul(a, a)");
  const auto tunes = [&](const std::filesystem::path& folder) {
    Listener listener(Device::open("cpu"));
    listener.options.timing_cache = folder;
    listener.options.tune_seconds = 2;
    network.build(listener.options);
    return listener.said.find("measured") != std::string::npos;
  };
  CHECK(tunes(scratch / "one"));
  CHECK_FALSE(tunes(scratch / "one"));
  std::filesystem::copy(scratch / "one", scratch / "copy");
  CHECK_FALSE(tunes(scratch / "copy"));
  CHECK(tunes(""));
  CHECK(tunes(""));
}

TEST_CASE("the progress callback cancels a build at any point, and the network builds afterwards") {
  const Network network =
      Network::from_string("dim n in 1..4\ninput a: f32[n, 8]\noutput y = matmul(a, full([8, 8], 1.0, f32))");
  BuildOptions options{.device = Device::open("cpu"), .tune_seconds = 2, .timing_cache = ""};
  std::vector<std::string> stages;
  std::size_t allowed = SIZE_MAX;
  options.on_progress = [&](std::string_view stage, std::size_t, std::size_t) {
    stages.emplace_back(stage);
    return stages.size() <= allowed;
  };
  network.build(options);
  CHECK(std::ranges::count(stages, "tuning") > 0);
  for (allowed = 0; allowed < 4; ++allowed) {
    stages.clear();
    CHECK_THROWS_AS(network.build(options), Cancelled);
    CHECK(stages.size() == allowed + 1);
  }
  CHECK(network.build(untuned(*options.device)).inspect().outputs.size() == 1);
}

TEST_CASE("another release's tactics are followed where they still fit") {
  const Scratch scratch;
  const Network network =
      Network::from_string("input a: f32[8, 8]\noutput y = matmul(a, a)\noutput z = exp(a)");
  const std::string plans = R"(target: cpu
plans:
  - dims: {}
    steps:
      - {name: matmul.1, provider: netrun, tactic: evaluator}
      - {name: z.2, provider: netrun, tactic: renamed}
)";
  Listener listener(Device::open("cpu"));
  listener.options.tactics = scratch.write("old.yaml", "version: 1\nrelease: 0.0.1\n" + plans);
  CHECK(tactics_of(network.build(listener.options)) == std::vector<std::string>(2, "netrun/evaluator"));
  CHECK(listener.warned.find("step 'z.2' has no tactic 'renamed'") != std::string::npos);
  CHECK(listener.warned.find("matmul.1") == std::string::npos);
  listener.options.tactics = scratch.write("own.yaml", "version: 1\n" + plans);
  CHECK_ERROR(network.build(listener.options), "step 'z.2' has no tactic 'renamed'");
}

}  // namespace
}  // namespace netrun::testing
