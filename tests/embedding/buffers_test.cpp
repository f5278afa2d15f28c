#include "tests/embedding/fixture.h"

namespace netrun::testing {
namespace {

constexpr const char* doubling = "dim n in 1..2000\ninput x: f32[n]\noutput y = 2 * x\n";
constexpr const char* lookup =
    "input at: i64[1]\ninput table: f32[3]\ny[i] = table[at[i]]\noutput found = y\n";

Context context_for(const char* script, const Device& device) {
  return Network::from_string(script).build(untuned(device)).create_context();
}

DEVICE_TEST(runs_on_buffers, "enqueue gives the bits of run, as shapes and addresses alternate") {
  const Device device = Device::open(device_name);
  const Network network = Network::from_string(small_network);
  const Engine engine = network.build(untuned(device));
  Host host(device);
  Context context = engine.create_context();
  struct Binding {
    TensorViews inputs;
    TensorViews outputs;
    Tensor expected;
  };
  std::vector<Binding> bindings;
  for (const int batch : {2, 1, 2, 8}) {
    const Tensors inputs = network.random_inputs({{"batch", batch}}, bindings.size());
    const TensorViews views = host.upload(inputs);
    bindings.push_back({views, host.outputs_for(context, views), logits(engine, inputs)});
  }
  // They share an arena, so runs that were not kept in order across these streams would spoil each other.
  const Host other(device);
  for (int round = 0; round < 3; ++round) {
    for (const Binding& binding : bindings)
      host.write(binding.outputs.at("logits"), Tensor(Type::f32, binding.expected.shape()));
    for (int turn = 0; const Binding& binding : bindings) {
      context.prepare(binding.inputs, binding.outputs);
      context.enqueue(std::array{host.stream(), other.stream(), CUstream{}}[turn++ % 3]);
    }
    context.check();
    for (const Binding& binding : bindings)
      CHECK(same_bits(host.read(binding.outputs.at("logits")), binding.expected));
  }
}

DEVICE_TEST(refuses_buffers, "a wrong buffer is an error, after which the context still works") {
  const Device device = Device::open(device_name);
  Host host(device);
  Context context = context_for(doubling, device);
  const TensorView x = host.upload(floats({1, 2, 3}));
  const TensorView y = host.upload(floats({0, 0, 0}));
  const auto prepare = [&](const TensorView& in, const TensorView& out) {
    context.prepare({{"x", in}}, {{"y", out}});
  };

  CHECK_ERROR(context.enqueue(), "call `prepare` first");
  prepare(x, y);
  CHECK_ERROR(prepare({x.data, Type::f16, {3}}, y), "the types differ");
  CHECK_ERROR(context.enqueue(), "call `prepare` first");
  CHECK_ERROR(prepare({x.data, Type::f32, {3, 1}}, y), "its rank must be 1");
  CHECK_ERROR(prepare({x.data, Type::f32, {-3}}, y), "negative");
  CHECK_ERROR(prepare(x, {y.data, Type::f32, {2}}), "must be f32[3], but is f32[2]");
  CHECK_ERROR(prepare(x, {y.data, Type::i32, {3}}), "must be f32[3], but is i32[3]");
  CHECK_ERROR(prepare({nullptr, Type::f32, {3}}, y), "is null");
  CHECK_ERROR(prepare(x, {static_cast<std::byte*>(y.data) + 2, Type::f32, {3}}), "not a multiple of");
  CHECK_ERROR(prepare(x, x), "overlaps that of 'x'");
  CHECK_ERROR(context.prepare({{"x", x}}, {}), "was not given");
  CHECK_ERROR(context.prepare({}, {{"y", y}}), "was not given");
  CHECK_ERROR(context.prepare({{"x", x}}, {{"y", y}, {"z", y}}), "no output named 'z'");
  if (device.ordinal()) {
    const Tensor on_host = floats({1, 2, 3});
    CHECK_ERROR(prepare(view_of(on_host), y), "is in host memory");
    CHECK_ERROR(prepare({x.data, Type::f32, {2000}}, {y.data, Type::f32, {2000}}),
                "its allocation ends after");
    CHECK_ERROR(context_for(doubling, Device::open("cpu")).prepare({{"x", x}}, {{"y", y}}), "is on GPU 0");
  }
  prepare(x, y);
  if (!device.ordinal()) CHECK_ERROR(context.enqueue(&host), "takes no stream");
  context.enqueue(host.stream());
  CHECK(same_bits(host.read(y), floats({2, 4, 6})));
}

DEVICE_TEST(reports_faults, "check reports a fault once, even if its binding has been forgotten") {
  const Device device = Device::open(device_name);
  Host host(device);
  Context context = context_for(lookup, device);
  const TensorView table = host.upload(floats({5, 6, 7}));
  const TensorViews good{{"at", host.upload(integers({2}))}, {"table", table}};
  const TensorViews outputs = host.outputs_for(context, good);
  for (const int others : {0, 1100}) {
    context.prepare({{"at", host.upload(integers({3}))}, {"table", table}}, outputs);
    context.enqueue(host.stream());
    for (int i = 0; i < others; ++i) context.prepare(good, host.outputs_for(context, good));
    CHECK_ERROR(context.check(), "an index is out of range");
    context.prepare(good, outputs);
    context.enqueue(host.stream());
    context.check();
    CHECK(same_bits(host.read(outputs.at("found")), floats({7})));
  }
}

constexpr const char* on_host = R"(input size: i64[1] @values([1], [4])
input gain: f32[1] @host
input x: f32[4]
output y = x[:size[0]] * gain
output total = sum(x, keep = true) * gain @host
)";

DEVICE_TEST(reads_host_values, "prepare reads shape tensors and host inputs, and a run fills host outputs") {
  const Device device = Device::open(device_name);
  Host host(device);
  Context context = context_for(on_host, device);
  const TensorView x = host.upload(floats({1, 2, 3, 4}));
  const Tensor total = floats({0});
  const Tensor size = integers({0});
  const Tensor gain = floats({0});
  for (const auto& [count, factor] : {std::pair{2, 3.0F}, {3, 5.0F}, {2, 7.0F}}) {
    size.elements<std::int64_t>()[0] = count;
    gain.elements<float>()[0] = factor;
    const TensorViews inputs{{"size", view_of(size)}, {"gain", view_of(gain)}, {"x", x}};
    const TensorView y = host.buffer(context.ports(inputs)->outputs[0]);
    context.prepare(inputs, {{"y", y}, {"total", view_of(total)}});
    gain.elements<float>()[0] = -1;
    context.enqueue(host.stream());
    context.check();
    CHECK(y.shape == std::vector<std::int64_t>{count});
    CHECK(host.read(y).elements<float>().back() == static_cast<float>(count) * factor);
    CHECK(total.elements<float>()[0] == 10 * factor);
  }
}

CUgraphExec capture(const Host& host, const std::function<void()>& work) {
  CUgraph graph = nullptr;
  CUgraphExec runnable = nullptr;
  // The strictest mode, which is also PyTorch's.
  Host::must(Host::cuda().cuStreamBeginCapture(host.stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  work();
  Host::must(Host::cuda().cuStreamEndCapture(host.stream(), &graph));
  Host::must(Host::cuda().cuGraphInstantiate(&runnable, graph, 0));
  Host::must(Host::cuda().cuGraphDestroy(graph));
  return runnable;
}

GPU_TEST("the host's graph replays an enqueue on new data, after other shapes have run") {
  const Device device = Device::open("cuda");
  const Network network = Network::from_string(small_network);
  for (const bool prefers_libraries : {false, true}) {
    BuildOptions options = untuned(device);
    options.dims = {{"batch", 2}};
    if (prefers_libraries) {
      options.select_tactics = [](const Dims&, const std::vector<StepInfo>& candidates) {
        const auto is_ours = [](const StepInfo& step) { return step.provider == "netrun"; };
        std::vector<std::size_t> kept;
        for (std::size_t i = 0; i < candidates.size(); ++i) {
          if (!is_ours(candidates[i]) || std::ranges::all_of(candidates, is_ours)) kept.push_back(i);
        }
        return kept;
      };
    }
    const Engine engine = network.build(options);
    Host host(device);
    Context context = engine.create_context();
    const TensorViews inputs = host.upload(network.random_inputs());
    const TensorViews outputs = host.outputs_for(context, inputs);
    context.prepare(inputs, outputs);
    context.enqueue(host.stream());
    CUgraphExec graph = capture(host, [&] { context.enqueue(host.stream()); });
    context.run(network.random_inputs({{"batch", 8}}));
    for (const int seed : {1, 2}) {
      const Tensors fresh = network.random_inputs({}, seed);
      host.write(inputs.at("x"), fresh.at("x"));
      Host::must(Host::cuda().cuGraphLaunch(graph, host.stream()));
      CHECK(same_bits(host.read(outputs.at("logits")), logits(engine, fresh)));
    }
    context.check();
    Host::must(Host::cuda().cuGraphExecDestroy(graph));
  }
}

GPU_TEST("the host's graph keeps the host values that it was captured with") {
  const Device device = Device::open("cuda");
  Host host(device);
  Context context = context_for("input gain: f32[1] @host\ninput x: f32[2]\noutput y = x * gain", device);
  const Tensor gain = floats({3});
  const TensorViews inputs{{"gain", view_of(gain)}, {"x", host.upload(floats({1, 2}))}};
  const TensorViews outputs = host.outputs_for(context, inputs);
  CUgraphExec graph = capture(host, [&] {
    context.prepare(inputs, outputs);
    context.enqueue(host.stream());
  });
  gain.elements<float>()[0] = 5;
  context.prepare(inputs, outputs);
  context.enqueue(host.stream());
  CHECK(same_bits(host.read(outputs.at("y")), floats({5, 10})));
  Host::must(Host::cuda().cuGraphLaunch(graph, host.stream()));
  CHECK(same_bits(host.read(outputs.at("y")), floats({3, 6})));
  Host::must(Host::cuda().cuGraphExecDestroy(graph));
}

}  // namespace
}  // namespace netrun::testing
