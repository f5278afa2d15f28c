#include <malloc.h>

#include <atomic>
#include <fstream>
#include <future>
#include <latch>
#include <limits>

#include "tests/embedding/fixture.h"

namespace netrun::testing {
namespace {

/// Counts what is in use, and has room for `limit` bytes.
class CountingAllocator final : public Allocator {
 public:
  explicit CountingAllocator(const char* device_name) : host_(Device::open(device_name)) {}

  void* allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    if (on_allocate) on_allocate();
    if (in_use + bytes > limit) return nullptr;
    in_use += bytes;
    ++calls;
    return host_.allocate(bytes);
  }

  void release(void* memory, std::size_t bytes) noexcept override {
    in_use -= bytes;
    host_.release(memory);
  }

  std::atomic<std::size_t> in_use = 0;
  std::atomic<int> calls = 0;
  std::size_t limit = std::numeric_limits<std::size_t>::max();
  std::function<void()> on_allocate;

 private:
  Host host_;
};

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

struct Footprint {
  std::size_t heap_bytes = mallinfo2().uordblks + mallinfo2().hblkhd;
  std::ptrdiff_t files = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  std::ptrdiff_t mappings = [] {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  }();
};

DEVICE_TEST(stays_flat, "memory is flat over 1,000 cycles of load, run and destroy") {
  const Scratch scratch;
  const auto allocator = std::make_shared<CountingAllocator>(device_name);
  const Device device = Device::open(device_name, allocator);
  const Network network = Network::from_string(
      "input x: f16[2, 64]\nweights w = random\nprecision f16\noutput logits = Linear(x, w.fc, 64) |> relu");
  const Tensors inputs = network.random_inputs();
  network.build(untuned(device)).save(scratch / "tiny.engine");
  const auto cycle = [&](int count) {
    for (int i = 0; i < count; ++i) logits(Engine::load(scratch / "tiny.engine", {.device = device}), inputs);
  };
  cycle(50);
  const Footprint before;
  cycle(1000);
  const Footprint after;
  MESSAGE("the heap went from ", before.heap_bytes, " to ", after.heap_bytes, " bytes");
  // The least block that malloc gives, leaked in each cycle, would come to this.
  CHECK(after.heap_bytes < before.heap_bytes + 32'000);
  CHECK(after.files <= before.files);
  CHECK(after.mappings < before.mappings + 20);
  CHECK(allocator->in_use == 0);
}

}  // namespace
}  // namespace netrun::testing
