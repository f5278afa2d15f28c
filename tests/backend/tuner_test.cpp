#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "backend/tuning/sample.h"
#include "ir/pack.h"
#include "tests/backend/fixture.h"

namespace netrun::backend::test {
namespace {

using Flaw = Offer::Flaw;

bool was_tried(const std::vector<Trial>& trials, const std::string& tactic) {
  return std::ranges::count(trials, tactic, &Trial::tactic) > 0;
}

}  // namespace

TEST_CASE_FIXTURE(Fixture, "the tuner overrules the cost model, and the cache keeps its choice") {
  const ir::Graph graph = conv_chain({3, 3, 3, 5});
  device->offers["cf"] = {{"promising", 1, 1.5}, {"fast", 1.8, 1.25}, {"slow", 1.2, 9}};
  CHECK(tactics_of(*plan(graph), "cf") == Names(4, "promising"));

  const auto planned = tuned(graph);
  CHECK(tactics_of(*planned, "cf") == Names(4, "fast"));
  check_results(graph, planned);
  CHECK(warnings.empty());
  // The three equal layers are timed together, and the change is given for one.
  const Trial& first = trials.front();
  CHECK(first.tactic == "fast");
  CHECK(first.estimated_us == 1.8);
  CHECK(first.incumbent_estimated_us == 1);
  CHECK(first.change_us == doctest::Approx(-0.25));
  CHECK(std::ranges::count(trials, planned->steps[2].name, &Trial::step) == 0);

  const int timings = device->log.timings;
  CHECK(tactics_of(*plan(graph), "cf") == Names(4, "fast"));
  CHECK(tactics_of(*tuned(graph), "cf") == Names(4, "fast"));
  CHECK(device->log.timings == timings);

  device->offers["cf"].push_back({"new", 1.9, 1});
  CHECK(tactics_of(*tuned(graph), "cf") == Names(4, "new"));
}

TEST_CASE_FIXTURE(Fixture, "splitting gets a turn, and its parts are tuned if it wins") {
  device->offers["cf"] = {{"whole", 1, 10}};
  device->offers["c"] = {{"promising", 1, 5}, {"fast", 2, 3}};
  const auto planned = tuned(conv_chain({4}));
  CHECK(patterns_of(*planned) == Names{"f", "c", "f"});
  CHECK(tactics_of(*planned, "c") == Names{"fast"});
}

TEST_CASE_FIXTURE(Fixture, "a whole gets a turn against its parts") {
  device->offers["cf"] = {{"whole", 3, 1}};
  CHECK(patterns_of(*plan(conv_chain({4}))) == Names{"f", "c", "f"});
  CHECK(patterns_of(*tuned(conv_chain({4}))) == Names{"f", "cf"});
}

TEST_CASE_FIXTURE(Fixture, "a part whose tactics do not bind gives way to its whole") {
  device->offers["cf"] = {{"whole", 3, 3}};
  device->offers["c"] = {{.name = "one", .estimated_us = 0.9, .flaw = Flaw::unsupported},
                         {.name = "two", .flaw = Flaw::unsupported}};
  CHECK(patterns_of(*tuned(conv_chain({4}))) == Names{"f", "cf"});
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(Fixture, "each provider's best gets a turn, unless it is hopeless") {
  std::vector<Offer>& offers =
      device->offers["cf"] = {{"vendor", 2.9, 0.5, "cudnn", 1e6}, {"hopeless", 50, 0.1, "cublas"}};
  for (int i = 0; i < 100; ++i) offers.push_back({fmt::format("own{}", i), 1 + i / 100.0, 1});
  CHECK(tactics_of(*tuned(conv_chain({4}), 60), "cf") == Names{"vendor"});
  CHECK(was_tried(trials, "own50"));
  CHECK(!was_tried(trials, "own99"));
  CHECK(!was_tried(trials, "hopeless"));
}

TEST_CASE_FIXTURE(Fixture, "wrong and unsupported tactics are discarded, even if the cost model likes them") {
  const ir::Graph graph = conv_chain({5, 6});
  device->offers["cf"] = {
      {.name = "wrong", .estimated_us = 0.7, .actual_us = 0.1, .flaw = Flaw::wrong_result},
      {.name = "missing", .estimated_us = 0.6, .provider = "cudnn", .flaw = Flaw::unsupported},
      {},
      {.name = "idle", .estimated_us = 1.1, .actual_us = 0.1, .flaw = Flaw::writes_nothing}};
  const auto planned = tuned(graph);
  CHECK(tactics_of(*planned, "cf") == Names(2, "plain"));
  check_results(graph, planned);
  REQUIRE(warnings.size() == 4);
  CHECK(warnings[0].starts_with(
      "test.net:2:1: warning: tactic 'wrong' of step 'conv.2+formula.3' is discarded"));
  CHECK(warnings[1].find("'idle'") != std::string::npos);
}

TEST_CASE_FIXTURE(Fixture, "tactics that share a mistake are caught by the reference") {
  device->offers.erase("cf");
  device->offers["c"] = {{.name = "one", .flaw = Flaw::wrong_result},
                         {.name = "two", .flaw = Flaw::wrong_result}};
  tuned(conv_chain({4}));
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].find("no tactic of step 'conv.2' agrees with the reference") != std::string::npos);
}

TEST_CASE_FIXTURE(Fixture, "a drifting clock and a lucky timing do not decide") {
  device->offers["cf"] = {{"fast", 1, 1}, {"slower", 1.1, 1.01}};
  device->offers["c"] = {{.estimated_us = 100}};
  for (int lucky = 0; lucky < 16; ++lucky) {
    CAPTURE(lucky);
    std::filesystem::remove_all(scratch / "cache");
    device->log.timings = 0;
    device->clock_error = [lucky](int timing) { return (1 - 0.01 * timing) * (timing == lucky ? 0.5 : 1); };
    CHECK(tactics_of(*tuned(conv_chain({4})), "cf") == Names{"fast"});
  }
}

TEST_CASE_FIXTURE(Fixture, "every trial runs on the step's real inputs, in a window of a long plan too") {
  for (const double us : {1.0, 45.0, 200.0}) {
    CAPTURE(us);
    std::filesystem::remove_all(scratch / "cache");
    device->log.inputs_seen.clear();
    device->offers["c"] = {{"plain", us, us}};
    device->offers["cf"] = {{"promising", us, us}, {"fast", 1.5 * us, 0.5 * us}};
    const auto planned = tuned(conv_chain({4, 5, 4, 4, 6, 7, 4, 4, 5, 3, 8, 2, 4}));
    CHECK(tactics_of(*planned, "cf") == Names(13, "fast"));
    CHECK(device->log.inputs_seen.size() > 13);
    for (const auto& [step, inputs] : device->log.inputs_seen) CHECK(inputs.size() == 1);
  }
}

TEST_CASE_FIXTURE(Fixture, "more trials do not pack or allocate more") {
  const auto cost_of_tuning = [&](int tactics) {
    device = std::make_shared<FakeDevice>();
    for (int i = 0; i < tactics; ++i) device->offers["cf"].push_back({fmt::format("own{}", i)});
    tuned(conv_chain({4, 5}));
    return std::pair(device->log.packings, device->log.allocations);
  };
  CHECK(cost_of_tuning(2) == cost_of_tuning(9));
}

TEST_CASE_FIXTURE(Fixture, "with no time to tune, the cost model's plan stands") {
  device->offers["cf"] = {{"promising", 1, 2}, {"fast", 2, 1}};
  CHECK(tactics_of(*tuned(conv_chain({4}), 1e-12), "cf") == Names{"promising"});
  CHECK(tactics_of(*tuned(conv_chain({4})), "cf") == Names{"fast"});
}

TEST_CASE("a sample holds no padding, and all of a small tensor") {
  for (const Format format :
       {Format::linear, Format::chw4, Format::hwc8, Format::dla_linear, Format::dla_hwc4}) {
    for (const std::int64_t height : {2, 9000}) {
      const ir::Shape shape{2, 3, height, 5};
      const ir::Value value{Type::f32, shape, "", *ir::layout_of(format, Type::f32, shape)};
      const Tensor buffer =
          ir::pack(ir::test::Random(0).tensor(Type::f32, ir::values(shape), 1, 2), value.layout);
      const Tensor sample = Sample(value).take(Type::f32, [&](std::span<std::byte> to, std::size_t offset) {
        REQUIRE(offset + to.size() <= buffer.bytes());
        std::memcpy(to.data(), buffer.data() + offset, to.size());
      });
      CHECK(std::ranges::count(sample.elements<float>(), 0) == 0);
      CHECK((height == 2 ? sample.size() == 60 : sample.size() > 5000));
    }
  }
}

}  // namespace netrun::backend::test
