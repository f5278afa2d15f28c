#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "tests/plugins/fixture.h"
#include "tests/scratch.h"

namespace netrun::testing {
namespace {

using namespace plugin;

/// Calls the CUDA driver, which a machine without a GPU lacks.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
  if (function(arguments...) != 0) throw std::runtime_error(std::string(name) + " failed");
}

void copy_on_gpu(void* to, const void* from, std::size_t bytes, const Run& run) {
  call_driver("cuMemcpyDtoDAsync_v2", to, from, bytes, run.stream());
}

/// What happened to each object, by its number, and to all of them in order.
struct Journal {
  std::vector<std::vector<std::string>> by_object;
  std::vector<std::string> all;

  /// Leaves out repeats, and the calls that only ask.
  std::vector<std::string> take_histories() {
    std::vector<std::string> histories;
    for (std::vector<std::string>& events : by_object) {
      if (!events.empty()) histories.push_back(fmt::format("{}", fmt::join(std::exchange(events, {}), " ")));
    }
    return histories;
  }
} journal;

/// Gives the tensor that it made in `build`, by way of memory that `initialize` and `attach` allocate.
struct Witness : Plugin {
  static inline float builds = 0;
  std::size_t number = journal.by_object.size();
  float state = 0;
  float* shared = nullptr;
  float* own = nullptr;

  Witness() { begin("create"); }
  Witness(const Witness& other) : state(other.state), shared(other.shared) { begin("clone"); }
  Witness& operator=(const Witness&) = delete;
  ~Witness() override { note("destroy"); }

  void begin(const char* event) const {
    journal.by_object.emplace_back();
    note(event);
  }
  void note(const char* event) const {
    std::vector<std::string>& events = journal.by_object[number];
    if (events.empty() || events.back() != event) events.emplace_back(event);
    journal.all.emplace_back(event);
  }

  void fields(const Fields&) override { note("fields"); }
  void outputs(const Shapes& shapes) const override {
    note("outputs");
    shapes.set_output(0, Type::f32, {1});
  }
  void build() override {
    note("build");
    state = ++builds;
  }
  std::string save() const override {
    note("save");
    return {reinterpret_cast<const char*>(&state), sizeof state};
  }
  void load(std::string_view bytes) override {
    note("load");
    REQUIRE(bytes.size() == sizeof state);
    std::memcpy(&state, bytes.data(), sizeof state);
  }
  bool supports(int position, const Operands& ports) const override {
    note("supports");
    return ports[position].type() == Type::f32;
  }
  void configure(const Operands&) override { note("configure"); }
  std::vector<std::string> tactics() const override {
    note("tactics");
    return {"only"};
  }
  std::size_t workspace(const Operands&, int) const override {
    note("workspace");
    return sizeof state;
  }
  void initialize(const Resources& engine) override {
    note("initialize");
    shared = engine.allocate(1, &state);
  }
  void terminate() noexcept override { note("terminate"); }
  void attach(const Resources& context) override {
    note("attach");
    own = context.allocate<float>(1);
  }
  void detach() noexcept override { note("detach"); }

  void run_cpu(const Run& run) override {
    note("run");
    run.output(0).at<float>(0) = *own = *static_cast<float*>(run.workspace()) = *shared;
  }
  void run_gpu(const Run& run) override {
    note("run");
    copy_on_gpu(run.workspace(), shared, sizeof state, run);
    copy_on_gpu(own, run.workspace(), sizeof state, run);
    copy_on_gpu(run.output(0).data<float>(), own, sizeof state, run);
  }
};

using Histories = std::vector<std::string>;

/// The test below saves and loads by itself, and would count the calls that `NETRUN_RELOAD` adds.
Engine build_without_reloading(const Network& network, const std::string& device) {
  const char* found = std::getenv("NETRUN_RELOAD");
  const std::string setting = found != nullptr ? found : "";
  ::setenv("NETRUN_RELOAD", "", 1);
  Engine engine = network.build(on(device));
  ::setenv("NETRUN_RELOAD", setting.c_str(), 1);
  return engine;
}

DEVICE_TEST(lifecycle, "a plugin's whole life is in order") {
  const Registered<Witness> registered("witness");
  const Scratch scratch;
  const Tensors inputs{{"x", counting({2})}};
  journal = {};
  const Histories planning{"create fields load outputs supports destroy",
                           "create fields load configure tactics workspace initialize",
                           // The plan binds each step once, to see that it can.
                           "clone attach configure workspace detach destroy"};
  const std::string in_context = "clone attach configure workspace run";

  const Network network =
      Network::from_string("input x: f32[2]\nplugin witness(x) -> y\noutput y = witness(x)");
  CHECK(journal.take_histories() == Histories{"create fields outputs destroy"});
  std::optional<Engine> engine = build_without_reloading(network, device);
  const Floats built{Witness::builds};
  Histories building = planning;
  building.insert(building.begin(), "create fields build save destroy");
  CHECK(journal.take_histories() == building);
  engine->save(scratch / "model.engine");
  {
    Context first = engine->create_context();
    Context second = engine->create_context();
    for (Context* context : {&first, &second, &first}) CHECK(floats(context->run(inputs).at("y")) == built);
    CHECK(journal.take_histories() == Histories{in_context, in_context});
    // A context keeps its engine alive.
    engine.reset();
    CHECK(journal.take_histories().empty());
    journal.all.clear();
  }
  CHECK(journal.all == Histories{"detach", "destroy", "detach", "destroy", "terminate", "destroy"});
  journal.take_histories();

  CHECK(floats(Engine::load(scratch / "model.engine", on(device)).create_context().run(inputs).at("y")) ==
        built);
  const Histories loading{planning[1] + " terminate destroy", planning[2], in_context + " detach destroy"};
  CHECK(journal.take_histories() == loading);
}

/// Gives the number of times that it has run, which a replayed graph would not know.
template <bool ClaimsCapturable>
struct Counter : Plugin {
  float runs = 0;

  bool capturable() const override { return ClaimsCapturable; }
  void run_cpu(const Run& run) override { run.output(0).at<float>(0) = run.input(0).at<float>(0) + ++runs; }
  void run_gpu(const Run& run) override {
    float value = 0;
    call_driver("cuStreamSynchronize", run.stream());
    call_driver("cuMemcpyDtoHAsync_v2", &value, run.input(0).data<float>(), sizeof value, run.stream());
    call_driver("cuStreamSynchronize", run.stream());
    value += ++runs;
    call_driver("cuMemcpyHtoDAsync_v2", run.output(0).data<float>(), &value, sizeof value, run.stream());
    call_driver("cuStreamSynchronize", run.stream());
  }
};

constexpr const char* counter_script =
    "input x: f32[1]\nplugin counter(x: f32[1]) -> y: f32[1]\noutput y = counter(counter(x * 10) * 2) + 0.5";

template <class T>
void check_counter(const std::string& device) {
  const Registered<T> registered("counter");
  Context context = Network::from_string(counter_script).build(on(device)).create_context();
  for (const float runs : {1.0F, 2.0F, 3.0F})
    CHECK(floats(context.run({{"x", counting({1})}}).at("y")) == Floats{((10 + runs) * 2) + runs + 0.5F});
}

DEVICE_TEST(uncapturable, "a plugin that waits runs between recordings, whatever it says of itself") {
  check_counter<Counter<false>>(device);
  check_counter<Counter<true>>(device);
}

DEVICE_TEST(threads, "each thread's context has its own clone") {
  const Registered<Counter<false>> registered("counter");
  const Engine engine = Network::from_string(counter_script).build(on(device));
  std::vector<Floats> last(4);
  std::vector<std::jthread> threads;
  for (Floats& result : last) {
    threads.emplace_back([&] {
      Context context = engine.create_context();
      for (int run = 0; run < 50; ++run) result = floats(context.run({{"x", counting({1})}}).at("y"));
    });
  }
  threads.clear();
  CHECK(last == std::vector(4, Floats{170.5}));
}

struct Replayed : Plugin {
  static inline int calls = 0;
  static inline std::set<const void*> handles;

  bool capturable() const override { return true; }
  void attach(const Resources& context) override { handles.insert({context.cublas(), context.cudnn()}); }
  void run_gpu(const Run& run) override {
    ++calls;
    copy_on_gpu(run.output(0).data<float>(), run.input(0).data<float>(), run.input(0).raw().bytes, run);
  }
};

TEST_CASE("a capturable plugin is replayed, with its context's handles" * doctest::test_suite("gpu") *
          doctest::skip(!has_gpu())) {
  const Registered<Replayed> registered("copy");
  const Engine engine =
      Network::from_string("input x: f32[3]\nplugin copy(x) -> y\noutput y = copy(x + 1) * 2")
          .build(on("cuda"));
  Replayed::handles.clear();
  Context first = engine.create_context();
  Context second = engine.create_context();
  for (Context* context : {&first, &second}) context->run({{"x", Tensor(Type::f32, {3})}});
  CHECK(Replayed::handles.size() == 4);
  const int calls = Replayed::calls;
  CHECK(floats(first.run({{"x", counting({3})}}).at("y")) == Floats{4, 6, 8});
  CHECK(Replayed::calls == calls);
}

struct Fragile : Plugin {
  static inline std::string breaks_in;
  static inline int held = 0;

  static void enter(const std::string& name) {
    if (name == breaks_in) throw std::runtime_error("it broke");
  }
  void configure(const Operands&) override { enter("configure"); }
  void initialize(const Resources&) override {
    enter("initialize");
    ++held;
  }
  void terminate() noexcept override { --held; }
  void attach(const Resources& context) override {
    enter("attach");
    if (breaks_in == "handle") context.cublas();
    ++held;
  }
  void detach() noexcept override { --held; }
  void run_cpu(const Run&) override { enter("run_cpu"); }
};

DEVICE_TEST(failures, "a plugin's failure is an error at its call, and what it acquired is released") {
  const Registered<Fragile> registered("fragile");
  const auto attempt = [&] {
    run("input x: f32[1]\nplugin fragile(x) -> y\noutput y = fragile(x)", device, {{"x", counting({1})}});
  };
  for (const char* function : {"configure", "initialize", "attach", "run_cpu"}) {
    Fragile::breaks_in = function;
    const std::string message =
        fmt::format(":3:12: error: plugin 'fragile' version 1 failed in {}: it broke", function);
    CHECK(error_of(attempt) == doctest::Contains(message.c_str()));
    CHECK(Fragile::held == 0);
  }
  Fragile::breaks_in = "handle";
  CHECK(error_of(attempt) == doctest::Contains("it runs on the CPU, which has no such handle"));
}

}  // namespace
}  // namespace netrun::testing
