// Times an engine through the C++ interface, as a host program would use it:
//
//   build/bench/embedding_bench resnet50.engine [NAME=N...]

#include <fmt/format.h>
#include <netrun/netrun.h>

#include "bench/clock.h"
#include "tests/embedding/host.h"

namespace {

using netrun::testing::Host;

netrun::Dims parse_dims(std::span<char*> words) {
  netrun::Dims dims;
  for (const std::string word : words)
    dims[word.substr(0, word.find('='))] = std::stoll(word.substr(word.find('=') + 1));
  return dims;
}

/// The first result of a process whose device is open. The inputs are zeros, since only the engine knows
/// them.
netrun::Engine time_first_result(const std::string& path, const netrun::Device& device,
                                 const netrun::Dims& dims) {
  std::optional<netrun::Engine> engine;
  netrun::Tensors zeros;
  const double load_us = microseconds([&] { engine = netrun::Engine::load(path, {.device = device}); });
  const double plan_us = microseconds([&] {
    for (const netrun::TensorInfo& port : engine->inspect(dims).inputs)
      zeros[port.name] = {port.type, port.shape};
  });
  const double run_us = microseconds([&] { engine->create_context().run(zeros); });
  fmt::print("first result        {:8.1f} ms: {:.1f} to read, {:.1f} to ready the plan, {:.1f} to run\n",
             (load_us + plan_us + run_us) / 1000, load_us / 1000, plan_us / 1000, run_us / 1000);
  return *engine;
}

void time_calls(const netrun::Engine& engine, const netrun::Tensors& tensors) {
  Host host(engine.device());
  netrun::Context context = engine.create_context();
  const netrun::TensorViews inputs = host.upload(tensors);
  const netrun::TensorViews outputs = host.outputs_for(context, inputs);
  const auto report = [](std::string_view what, double us) { fmt::print("{:<20}{:8.1f} us\n", what, us); };

  report("prepare, new", median_of(21, [&] {
           const netrun::TensorViews fresh = host.outputs_for(context, inputs);
           return microseconds([&] { context.prepare(inputs, fresh); });
         }));
  report("prepare, known",
         median_of(201, [&] { return microseconds([&] { context.prepare(inputs, outputs); }); }));
  report("enqueue, host time", median_of(101, [&] {
           host.wait();
           return microseconds([&] { context.enqueue(host.stream()); });
         }));
  constexpr int runs = 50;
  report("a run, by enqueue", median_of(9, [&] {
           host.wait();
           return microseconds([&] {
                    for (int run = 0; run < runs; ++run) context.enqueue(host.stream());
                    host.wait();
                  }) /
                  runs;
         }));
  report("run, with copies", median_of(101, [&] { return microseconds([&] { context.run(tensors); }); }));
  report("a run, by bench", 1000 * context.bench(tensors).median_ms);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: embedding_bench ENGINE [NAME=N...]");
  const netrun::Dims dims = parse_dims({argv + 2, argv + argc});
  const netrun::Device device = netrun::Device::open();
  fmt::print("{} on {}\n", argv[1], device.name());
  const netrun::Engine engine = time_first_result(argv[1], device, dims);
  time_calls(engine, netrun::Network::from_file(argv[1]).random_inputs(dims));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
