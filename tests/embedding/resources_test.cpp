#include <future>
#include <latch>

#include "tests/embedding/counting_allocator.h"
#include "tests/embedding/fixture.h"

namespace netrun::testing {
namespace {

DEVICE_TEST(threads_agree, "threads: eight contexts give the serial results bit for bit over 1,000 runs") {
  constexpr int threads = 8;
  constexpr int runs = 1000;
  const Scratch scratch;
  const Device device = Device::open(device_name);
  const Network network = Network::from_string(small_network);
  const Engine serial = network.build(untuned(device));
  std::vector<Tensors> inputs;
  std::vector<Tensor> expected;
  for (int i = 0; i < threads; ++i) {
    inputs.push_back(network.random_inputs({{"batch", 1 + i % 2}}, i));
    expected.push_back(logits(serial, inputs.back()));
  }
  // A loaded engine has made no plan yet, so the threads race for those too.
  serial.save(scratch / "small.engine");
  const Engine engine = Engine::load(scratch / "small.engine", {.device = device});

  std::latch start(threads);
  const auto count_wrong = [&](int thread) {
    start.arrive_and_wait();
    Host host(device);
    Context context = engine.create_context();
    std::vector<std::pair<TensorViews, TensorViews>> buffers;
    for (const Tensors& each : inputs) {
      const TensorViews views = host.upload(each);
      buffers.emplace_back(views, host.outputs_for(context, views));
    }
    int wrong = 0;
    for (int run = 0; run < runs; ++run) {
      const int i = (run + thread) % threads;
      const auto& [in, out] = buffers[i];
      if (run % 3 == 0) {
        wrong += same_bits(context.run(inputs[i]).at("logits"), expected[i]) ? 0 : 1;
        continue;
      }
      host.write(out.at("logits"), Tensor(Type::f32, expected[i].shape()));
      context.prepare(in, out);
      context.enqueue(host.stream());
      wrong += same_bits(host.read(out.at("logits")), expected[i]) ? 0 : 1;
    }
    return wrong;
  };
  std::vector<std::future<int>> results;
  for (int thread = 0; thread < threads; ++thread)
    results.push_back(std::async(std::launch::async, count_wrong, thread));
  for (std::future<int>& wrong : results) CHECK(wrong.get() == 0);
}

TEST_CASE("threads: a context that another thread is using refuses the call") {
  const auto allocator = std::make_shared<CountingAllocator>("cpu");
  const Network network = Network::from_string(small_network);
  const Engine engine = network.build(untuned(Device::open("cpu", allocator)));
  const Tensors inputs = network.random_inputs();
  const Tensor expected = logits(engine, inputs);
  Context context = engine.create_context();
  // The first run allocates, which holds it inside the context while the other thread tries.
  int refusals = 0;
  allocator->on_allocate = [&] {
    CHECK_ERROR(std::async(std::launch::async, [&] { context.run(inputs); }).get(),
                "in use by another thread");
    ++refusals;
  };
  CHECK(same_bits(context.run(inputs).at("logits"), expected));
  CHECK(refusals > 0);
}

DEVICE_TEST(allocates_through_host,
            "contexts share weights, a known binding allocates nothing, and all returns") {
  const auto allocator = std::make_shared<CountingAllocator>(device_name);
  const Network network = Network::from_string(
      "input x: f16[1, 2048]\nweights w = random\nprecision f16\noutput logits = Linear(x, w.fc, 2048)");
  {
    const Engine engine = network.build(untuned(Device::open(device_name, allocator)));
    const std::size_t weights = allocator->in_use;
    CHECK(weights >= engine.inspect().weight_bytes);
    Host host(engine.device());
    Context context = engine.create_context();
    const TensorViews inputs = host.upload(network.random_inputs());
    const TensorViews outputs = host.outputs_for(context, inputs);
    context.prepare(inputs, outputs);
    CHECK(allocator->in_use - weights < weights / 2);
    const int calls = allocator->calls;
    context.prepare(inputs, host.outputs_for(context, inputs));
    context.prepare(inputs, outputs);
    context.enqueue(host.stream());
    context.check();
    CHECK(allocator->calls == calls);
  }
  CHECK(allocator->in_use == 0);
}

DEVICE_TEST(survives_exhaustion,
            "running out of memory at any allocation leaves the engine and the context working") {
  const Scratch scratch;
  const auto allocator = std::make_shared<CountingAllocator>(device_name);
  const Device device = Device::open(device_name, allocator);
  const Network network = Network::from_string(small_network);
  const Tensors inputs = network.random_inputs();
  network.build({.device = device, .dims = {{"batch", 2}}, .tune_seconds = 0}).save(scratch / "small.engine");
  const Tensor expected = logits(Engine::load(scratch / "small.engine", {.device = device}), inputs);
  int failures = 0;
  for (bool failed = true; failed; ++failures) {
    const auto no_warning = [](const Diagnostic& warning) { FAIL(warning.message); };
    Context context =
        Engine::load(scratch / "small.engine", {.device = device, .on_warning = no_warning}).create_context();
    int calls = 0;
    allocator->on_allocate = [&] { allocator->limit = calls++ < failures ? SIZE_MAX : 0; };
    try {
      context.run(inputs);
      failed = false;
    } catch (const OutOfMemory&) {
      allocator->on_allocate = [&] { allocator->limit = SIZE_MAX; };
    }
    CHECK(same_bits(context.run(inputs).at("logits"), expected));
  }
  CHECK(failures > 4);
  CHECK(allocator->in_use == 0);
}

GPU_TEST("a shape that the GPU has no room for is an error, after which others run") {
  constexpr const char* outer = "dim n in 1..400000\ninput x: f32[n]\ny[i, j] = x[i] * x[j]\noutput z = y";
  const BuildOptions options{.device = Device::open("cuda"), .dims = {{"n", 1}}, .tune_seconds = 0};
  Context context = Network::from_string(outer).build(options).create_context();
  CHECK_THROWS_AS(context.run({{"x", Tensor(Type::f32, {400000})}}), OutOfMemory);
  CHECK(same_bits(context.run({{"x", floats({3})}}).at("z"), floats({9}).reshaped({1, 1})));
}

}  // namespace
}  // namespace netrun::testing
