#include <algorithm>
#include <thread>

#include "backend/floor.h"
#include "tests/backend/fixture.h"

namespace netrun::backend::test {
namespace {

using ir::Op;

/// `relu(conv(x) + conv(x))`, as in a block with a projection shortcut.
ir::Graph two_convs_and_a_tail() {
  Builder b;
  const ValueId x = b.input(Type::f32, {1, 4, 3, 3});
  b.graph.inputs[0].formats = {Format::hwc};
  const ValueId first = b.conv(x, b.constant({4, 4, 3, 3}));
  const ValueId second = b.conv(x, b.constant({4, 4, 1, 1}));
  return b.finish({b.map(b.zip(Op::add, first, second), ir::test::relu)});
}

}  // namespace

TEST_CASE_FIXTURE(Fixture, "random graphs give the evaluator's results, however much is merged") {
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    const ir::Graph graph = ir::test::random_graph(seed, Type::f32);
    device->offers.erase("*");
    check_results(graph, plan(graph));
    device->offers["*"] = {{.estimated_us = 1.5 + seed % 3}};
    check_results(graph, plan(graph));
  }
}

TEST_CASE_FIXTURE(Fixture, "a chain of convolutions is reformatted once, and each takes its tail") {
  const ir::Graph graph = conv_chain({5, 6, 2});
  CHECK(patterns_of(*plan(graph)) == Names{"f", "cf", "cf", "cf"});
  check_results(graph, plan(graph));

  device->offers["fcf"] = {{}};
  CHECK(patterns_of(*plan(graph)) == Names{"fcf", "cf", "cf"});
}

TEST_CASE_FIXTURE(Fixture, "of several formats, a port takes the one that needs no reformat") {
  ir::Graph graph = two_convs_and_a_tail();
  graph.inputs[0].formats = {Format::linear, Format::chw32, Format::hwc};
  graph.outputs[0].formats = {Format::linear, Format::hwc};
  const auto planned = plan(graph);
  CHECK(planned->graph.inputs[0].formats == std::vector{Format::hwc});
  CHECK(planned->graph.outputs[0].formats == std::vector{Format::hwc});
  CHECK(patterns_of(*planned) == Names{"c", "cf"});
  check_results(graph, planned);
}

TEST_CASE_FIXTURE(Fixture, "a formula inherits its input's layout") {
  Builder b;
  const ValueId y = conv_relu(b, b.input(Type::f32, {2, 3, 4, 4}), 5);
  const ValueId pooled = b.reduce_axis(Op::reduce_sum, y, 2);
  const ValueId scaled = b.formula(b.shape(y), [&](const auto& i) {
    return ir::test::multiply(b.at(y, i), b.at(pooled, {i[0], i[1], 0, i[3]}));
  });
  const ir::Graph graph = b.finish({conv_relu(b, scaled, 2)});
  const auto planned = plan(graph);
  REQUIRE(patterns_of(*planned) == Names{"f", "cf", "f", "f", "cf"});
  CHECK(planned->graph.values[planned->steps[2].outputs[0]].layout == ir::channels_last(4, 4));
  check_results(graph, planned);
}

TEST_CASE_FIXTURE(Fixture, "a tail joins the later of two calls, and the earlier one if that is offered") {
  const ir::Graph graph = two_convs_and_a_tail();
  const auto apart = plan(graph);
  REQUIRE(patterns_of(*apart) == Names{"c", "cf"});
  CHECK(apart->steps[1].name == "conv.2+formula.3");

  device->offers["ccf"] = {{.estimated_us = 1.9}};
  CHECK(patterns_of(*plan(graph)) == Names{"ccf"});
  check_results(graph, plan(graph));
  device->offers["ccf"] = {{.estimated_us = 2.1}};
  CHECK(patterns_of(*plan(graph)) == Names{"c", "cf"});
}

TEST_CASE_FIXTURE(Fixture, "a hopeless merge does not stand in the way of a good one") {
  device->offers["cf"] = {{.estimated_us = 1000}};
  device->offers["fc"] = {{}};
  CHECK(patterns_of(*plan(conv_chain({4}))) == Names{"fc", "f"});
}

TEST_CASE_FIXTURE(Fixture, "a reshape that moves nothing is no step") {
  Builder b;
  const ValueId x = b.input(Type::f32, {2, 8, 1, 1});
  const ValueId y = b.conv(x, b.constant({12, 8, 1, 1}));
  const ir::Graph graph = b.finish({b.reshape(y, {6, 4})});
  CHECK(patterns_of(*plan(graph)) == Names{"c"});
  check_results(graph, plan(graph));
}

TEST_CASE_FIXTURE(Fixture, "outputs that are inputs, constants or repeats have buffers of their own") {
  Builder b;
  const ValueId x = b.input(Type::f32, {2, 3});
  const ValueId y = b.map(x, ir::test::relu);
  const ir::Graph graph = b.finish({x, b.constant({4}), y, y, b.reshape(x, {6}), b.reshape(y, {3, 2})});
  const auto planned = plan(graph);
  for (std::size_t port = 0; port < graph.outputs.size(); ++port) {
    const Place place = planned->memory.places[planned->graph.outputs[port].value];
    CHECK(place.kind == Place::Kind::output);
    CHECK(place.position == port);
  }
  check_results(graph, planned);
}

TEST_CASE_FIXTURE(Fixture, "an empty result launches nothing") {
  Builder b;
  const ir::Graph graph = b.finish({b.map(b.input(Type::f32, {0, 3}), ir::test::relu)});
  CHECK(plan(graph)->steps.empty());
  check_results(graph, plan(graph));
}

TEST_CASE_FIXTURE(Fixture, "a provider's start counts against it once") {
  const ir::Graph graph = conv_chain({4, 5, 6});
  const auto chosen_with_startup = [&](double us) {
    device->offers["cf"] = {{.name = "own", .estimated_us = 1.5}, {"vendor", 0.5, 0.5, "cudnn", us}};
    return tactics_of(*plan(graph), "cf");
  };
  CHECK(chosen_with_startup(2.9) == Names(3, "vendor"));
  CHECK(chosen_with_startup(3.1) == Names(3, "own"));
}

TEST_CASE_FIXTURE(Fixture, "providers can be switched off") {
  const ir::Graph graph = conv_chain({4});
  device->offers["cf"] = {{"vendor", 0.5, 0.5, "cudnn"}};
  CHECK(patterns_of(*plan(graph)) == Names{"f", "cf"});
  options.providers = {"netrun"};
  CHECK(patterns_of(*plan(graph)) == Names{"f", "c", "f"});
  options.providers = {"cudnn"};
  CHECK_ERROR(plan(graph), "no allowed provider can run step 'reformat.1'");
  options.providers = {"cudn"};
  CHECK_ERROR(plan(graph), "unknown provider 'cudn'");
}

TEST_CASE_FIXTURE(Fixture, "a tactic that does not bind gives way to the next") {
  const ir::Graph graph = conv_chain({4, 4});
  const Offer missing{.name = "missing", .estimated_us = 0.1, .flaw = Offer::Flaw::unsupported};
  device->offers["cf"] = {missing};
  device->offers["c"] = {missing, {}};
  CHECK(tactics_of(*plan(graph), "c") == Names{"plain", "plain"});
  check_results(graph, plan(graph));

  device->offers["c"] = {missing};
  CHECK_ERROR(plan(graph), "the library is missing");
}

TEST_CASE_FIXTURE(Fixture, "constants lie in the order of their steps, and plans share them") {
  const Engine engine(conv_chain({4, 5, 6}), device, options);
  const auto one = engine.plan({{"batch", 1}});
  const auto three = engine.plan({{"batch", 3}});
  for (std::size_t i = 1; i < one->steps.size(); ++i) {
    CHECK(one->steps[i].constants[0].get() == three->steps[i].constants[0].get());
    if (i > 1)
      CHECK(one->steps[i].constants[0].get() == one->steps[i - 1].constants[0].get() + block_alignment);
  }
  CHECK(one->constant_bytes == 4 * block_alignment);
}

TEST_CASE_FIXTURE(Fixture, "threads that ask for one shape share one plan") {
  const Engine engine(conv_chain({4, 5}), device, options);
  std::vector<std::shared_ptr<const Plan>> plans(6);
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 6; ++i)
      threads.emplace_back([&, i] { plans[i] = engine.plan({{"batch", 1 + i % 2}}); });
  }
  for (int i = 2; i < 6; ++i) CHECK(plans[i].get() == plans[i % 2].get());
  CHECK(engine.plans().size() == 2);
}

TEST_CASE_FIXTURE(Fixture, "a step's floor is its operations, its bytes or its launch") {
  const auto planned = plan(conv_chain({5}));
  const Step& step = planned->steps[1];
  const Work work = work_of(step.region);
  CHECK(work.scalar_operations == 5 * 16 * (2 * 27 + 1));
  CHECK(work.bytes == 4 * (3 * 16 + 5 * 27 + 5 * 16));
  CHECK(floor_of(step, {1, 1, 1, 1}).bound == "operations");
  CHECK(floor_of(step, {1, 1, 100, 1}).us == work.bytes);
  CHECK(floor_of(step, {1, 1, 1, 1e6}).bound == "launch");
}

}  // namespace netrun::backend::test
