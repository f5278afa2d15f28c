// Classes that run on the CPU. On a GPU they run by way of the host, between its reformats.

#include <fmt/format.h>

#include <atomic>
#include <thread>

#include "tests/plugins/fixture.h"
#include "tests/scratch.h"

namespace netrun::testing {
namespace {

using namespace plugin;
using doctest::Contains;

struct Scale : Plugin {
  float factor = 2;
  void fields(const Fields& field) override { field("factor", factor); }
  void run_cpu(const Run& run) override {
    for (std::int64_t i = 0; i < run.output(0).size(); ++i)
      run.output(0).data<float>()[i] = factor * run.input(0).data<float>()[i];
  }
};

TEST_CASE("the registry is keyed by name, version and namespace") {
  const std::vector<PluginId> ids{{"scale"}, {"scale", "1", "other"}, {"scale", "2"}};
  for (const PluginId& id : ids)
    CHECK(register_plugin(describe<Scale>(id.name.c_str(), id.version.c_str(), id.name_space.c_str())));
  CHECK_FALSE(register_plugin(describe<Scale>("scale")));
  const std::vector<PluginInfo> infos = registered_plugins();
  REQUIRE(infos.size() == 3);
  CHECK((infos[1].id == ids[1] && infos[1].runs_on_cpu && !infos[1].runs_on_gpu));
  REQUIRE(infos[1].fields.size() == 1);
  CHECK((infos[1].fields[0].name == "factor" && infos[1].fields[0].type == Type::f32));

  const doctest::String error = error_of([] {
    run("input x: f32[1]\nplugin scale(x: f32[1]) -> y: f32[1] @version(\"3\")\noutput y = scale(x)", "cpu",
        {});
  });
  CHECK(error == Contains(":3:12: error: plugin 'scale' version 3 is not registered"));
  CHECK(error == Contains("there is plugin 'other::scale' version 1; there is plugin 'scale' version 2"));
  for (const PluginId& id : ids) CHECK(deregister_plugin(id));
  CHECK_FALSE(deregister_plugin(ids[0]));

  NetrunPlugin newer = describe<Scale>("scale");
  ++newer.abi;
  CHECK(error_of([&] { register_plugin(newer); }) ==
        Contains("built for plugin ABI 2, but this netrun has 1"));
}

TEST_CASE("of threads that register one id, one succeeds") {
  std::atomic<int> successes = 0;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&] {
      for (int version = 0; version < 100; ++version) {
        successes += register_plugin(describe<Scale>("raced", std::to_string(version).c_str())) ? 1 : 0;
        registered_plugins();
      }
    });
  }
  threads.clear();
  CHECK(successes == 100);
  for (const PluginInfo& info : registered_plugins()) deregister_plugin(info.id);
}

TEST_CASE("a class may be registered after the script is read, and removed after the build") {
  const Network network =
      Network::from_string("plugin scale(x: f32[n]) -> y: f32[n]\noutput y = scale(tensor([1, 2], f32))");
  std::optional<Registered<Scale>> registered("scale");
  const Engine engine = network.build(on("cpu"));
  registered.reset();
  CHECK(floats(engine.create_context().run({}).at("y")) == Floats{2, 4});
}

struct Typed : Plugin {
  static inline std::string seen;
  bool flag = false;
  std::int8_t small = 7;
  std::int64_t rows = 0;
  double real = 0;
  std::string text;
  std::vector<int> integers{9};
  std::vector<float> reals;

  void fields(const Fields& field) override {
    field("flag", flag);
    field("small", small);
    field("rows", rows);
    field("real", real);
    field("text", text);
    field("integers", integers);
    field("reals", reals);
  }
  void run_cpu(const Run&) override {
    seen = fmt::format("{} {} {} {} {:?} {} {}", flag, small, rows, real, text, integers, reals);
  }
};

TEST_CASE("fields arrive in the types that the class asks for, through an engine file") {
  const Registered<Typed> registered("typed");
  const auto seen = [](const std::string& arguments) {
    const Scratch scratch;
    const std::string script = fmt::format(
        "dim n in 1..9\ninput x: f32[n]\nplugin typed(x, {}) -> y\noutput y = typed(x)", arguments);
    Network::from_string(script).build(on("cpu")).save(scratch / "model.engine");
    Engine::load(scratch / "model.engine", on("cpu")).create_context().run({{"x", counting({4})}});
    return Typed::seen;
  };
  CHECK(
      seen(
          R"(flag = true, small = -3, rows = 2 * n, real = 0.1, text = "a\n", integers = [], reals = [1, 0.5])") ==
      R"(true -3 8 0.1 "a\n" [] [1, 0.5])");
  CHECK(seen("real = 3, text = f16, small = none") == R"(false 7 0 3 "f16" [9] [])");
  for (const char* wrong : {"small = 128", "small = 1.0", "small = [1]", "small = \"1\""})
    CHECK(error_of([&] { seen(wrong); }) == Contains("its field 'small': the argument must fit in one i8"));
  CHECK(error_of([&] { seen("reals = [1e39]"); }) == Contains("must fit in a list of f32"));
  CHECK(error_of([&] { seen("raws = 1"); }) == Contains("has no field 'raws'; it has flag, small, rows,"));
}

/// Every `step`th element, and how many those are.
struct Thin : Plugin {
  std::int64_t step = 1;
  void fields(const Fields& field) override { field("step", step); }
  void outputs(const Shapes& shapes) const override {
    shapes.set_output(0, shapes.input_type(0), {ceil_div(shapes.input_shape(0).at(0), shapes.field("step"))});
    shapes.set_output(1, Type::i32, {});
  }
  void run_cpu(const Run& run) override {
    const Operand y = run.output(0);
    for (std::int64_t i = 0; i < y.extent(0); ++i) y.at<float>(i) = run.input(0).at<float>(i * step);
    run.output(1).at<std::int32_t>() = static_cast<std::int32_t>(y.extent(0));
  }
};

DEVICE_TEST(several_outputs, "a class gives its outputs their own types and symbolic shapes") {
  const Registered<Thin> registered("thin");
  const std::string start = "dim n in 1..100 @tune(5)\ninput x: f32[n]\n";
  const Network network = Network::from_string(start +
                                               "plugin thin(x, step) -> y, count\na, b = thin(x, 3)\noutput "
                                               "y: f32[(n + 2) // 3] = a\noutput count = b");
  BuildOptions options = on(device);
  options.on_warning = [](const Diagnostic& warning) { FAIL_CHECK(warning.message); };
  Context context = network.build(options).create_context();
  for (const std::int64_t n : {5, 1, 6, 7, 100}) {
    const Tensors results = context.run({{"x", counting({n})}});
    Floats expected;
    for (std::int64_t i = 0; i < n; i += 3) expected.push_back(static_cast<float>(i + 1));
    CHECK(floats(results.at("y")) == expected);
    CHECK(results.at("count").type() == Type::i32);
    CHECK(floats(results.at("count")) == Floats{static_cast<float>(expected.size())});
  }
  const auto declared_as = [&](const std::string& outputs) {
    return error_of([&] {
      run(start + "plugin thin(x, step) -> " + outputs + "\noutput y = thin(x, 3)[0]", device, {});
    });
  };
  CHECK(declared_as("y: f32[1], count") == Contains("gives 'y' as f32["));
  CHECK(declared_as("y") == Contains("it sets output 1, but the script declares 1"));
  CHECK(declared_as("y, count, more") == Contains("does not set output 2"));
}

/// Adds a constant for each channel. It takes only f64, its input in chw4 and its outputs in hwc8 and chw2.
struct Picky : Plugin {
  bool supports(int position, const Operands& ports) const override {
    const std::array formats{Format::chw4, Format::linear, Format::hwc8, Format::chw2};
    return ports[position].type() == Type::f64 && ports[position].format() == formats.at(position);
  }
  void run_cpu(const Run& run) override {
    for (int c = 0; c < 5; ++c) {
      for (int p = 0; p < 6; ++p) {
        const double x = run.input(0).data<double>()[(((c / 4 * 6) + p) * 4) + (c % 4)];
        run.output(0).data<double>()[(p * 8) + c] = x + run.input(1).at<double>(c);
        run.output(1).at<double>(0, c, p / 3, p % 3) = -x;
      }
    }
  }
};

DEVICE_TEST(negotiation, "conversions and reformats go around a class") {
  const Registered<Picky> registered("picky");
  const Network network = Network::from_string(R"(
    input x: f16[1, 5, 2, 3]
    plugin picky(x: T[n, c, h, w], shift: T[c]) -> y: T[n, c, h, w], z: T[n, c, h, w]
    y, z = picky(x, tensor([100, 200, 300, 400, 500], f16))
    output sums = y
    output negated = z)");
  const Tensors results = network.build(on(device)).create_context().run({{"x", counting({1, 5, 2, 3})}});
  CHECK(results.at("sums").type() == Type::f16);
  for (int i = 0; i < 30; ++i) {
    CHECK(floats(results.at("sums"))[i] == i + 1 + ((i / 6 + 1) * 100));
    CHECK(floats(results.at("negated"))[i] == -(i + 1));
  }
  const auto on_integers = [&] {
    run("input x: i32[2]\nplugin picky(x) -> y\noutput y = picky(x)", device, {});
  };
  CHECK(error_of(on_integers) == Contains("supports no types and formats for x: i32[2], y: i32[2]"));
}

/// Flips the sign bits of halves.
struct NegateHalves : Plugin {
  struct Half {
    std::uint16_t bits;
  };
  void run_cpu(const Run& run) override {
    for (int i = 0; i < run[0].size(); ++i) run[1].at<Half>(i).bits = run[0].at<Half>(i).bits ^ 0x8000U;
  }
};

TEST_CASE("a class that is its own reference gets the types that it was declared with") {
  const Registered<NegateHalves> registered("negate");
  const Network network =
      Network::from_string("input x: f32[3]\nplugin negate(x: f16[n]) -> y\noutput y = negate(x) + x * 3");
  const Tensors inputs{{"x", counting({3})}};
  Context context = network.build(on("cpu")).create_context();
  CHECK(floats(context.run(inputs).at("y")) == Floats{2, 4, 6});
  CHECK(context.verify(inputs).passed());
}

struct Bounds : Plugin {
  void run_cpu(const Run& run) override {
    run[1].at<float>(0) = static_cast<float>(run[0].min_extent(0));
    run[1].at<float>(1) = static_cast<float>(run[0].max_extent(0));
    run[1].at<float>(2) = static_cast<float>(run[0].extent(0));
  }
};

TEST_CASE("a class is told the least, the greatest and the present extent") {
  const Registered<Bounds> registered("bounds");
  const std::string script = "dim n in 2..7\ninput x: f32[n]\nplugin bounds(x) -> y\noutput y = bounds(x)";
  CHECK(floats(run(script, "cpu", {{"x", counting({3})}}).at("y")) == Floats{2, 7, 3});
}

template <bool Takes>
struct Add : Plugin {
  static inline std::string seen;
  bool takes_broadcast(int) const override { return Takes; }
  bool gives_broadcast(int, const std::vector<bool>& inputs) const override { return inputs[0] && inputs[1]; }
  void run_cpu(const Run& run) override {
    seen = fmt::format("{} {} {}", run[0].extent(0), run[1].extent(0), run[2].extent(0));
    for (int b = 0; b < run.output(0).extent(0); ++b) {
      for (int i = 0; i < 2; ++i)
        run.output(0).at<float>(b, i) = run[0].at<float>(b, i) + run[1].at<float>(b, i);
    }
  }
};

template <bool Takes>
void check_broadcast(const std::string& device, const std::string& mixed, const std::string& alike) {
  const Registered<Add<Takes>> registered("add");
  const auto sum_with = [&](const std::string& operand) {
    const std::string script = "input x: f32[3, 2]\ninput one: f32[3, 2] @broadcast\nplugin add(a, b) -> y\n";
    return floats(run(script + "output y = add(one * 10, " + operand + ")", device,
                      {{"x", counting({3, 2})}, {"one", counting({1, 2})}})
                      .at("y"));
  };
  CHECK(sum_with("x") == Floats{11, 22, 13, 24, 15, 26});
  CHECK(Add<Takes>::seen == mixed);
  CHECK(sum_with("one") == Floats{11, 22, 11, 22, 11, 22});
  CHECK(Add<Takes>::seen == alike);
}

DEVICE_TEST(broadcast, "one item stands for the batch where the class agrees") {
  check_broadcast<true>(device, "1 3 3", "1 1 1");
  check_broadcast<false>(device, "3 3 3", "3 3 1");
}

/// Doubles its input, apart from one tactic.
struct Rival : Plugin {
  static inline int last = -1;
  std::vector<std::string> tactics() const override { return {"wrong", "staged"}; }
  std::size_t workspace(const Operands& ports, int tactic) const override {
    return tactic * ports.input(0).raw().bytes;
  }
  void run_cpu(const Run& run) override {
    last = run.tactic();
    for (int i = 0; i < run.input(0).size(); ++i) {
      float x = run.input(0).at<float>(i);
      if (run.tactic() == 1) x = static_cast<float*>(run.workspace())[i] = 2 * x;
      run.output(0).at<float>(i) = x;
    }
  }
};

TEST_CASE("a class's tactics are checked against the body, chosen, and kept in the engine") {
  const Registered<Rival> registered("rival");
  const Scratch scratch;
  setenv("NETRUN_CACHE_DIR", (scratch / "cache").c_str(), 1);
  const Network network =
      Network::from_string("input x: f32[100]\nplugin rival(x) -> y { return 2 * x }\noutput y = rival(x)");
  const Tensors inputs{{"x", counting({100})}};
  CHECK_FALSE(network.build(on("cpu")).create_context().verify(inputs).failures.empty());

  BuildOptions options = on("cpu", 0.2);
  std::string warnings;
  options.on_warning = [&](const Diagnostic& warning) { warnings += warning.message; };
  network.build(options).save(scratch / "model.engine");
  CHECK(warnings.starts_with("tactic 'wrong' of step 'plugin:rival.1' is discarded"));

  setenv("NETRUN_CACHE_DIR", (scratch / "empty").c_str(), 1);
  const Engine engine = Engine::load(scratch / "model.engine", on("cpu"));
  const StepInfo step = engine.inspect().steps.at(0);
  CHECK((step.provider == "plugin" && step.tactic == "staged" && step.workspace == 400));
  CHECK(engine.create_context().verify(inputs).failures.empty());
  CHECK(Rival::last == 1);
}

}  // namespace
}  // namespace netrun::testing
