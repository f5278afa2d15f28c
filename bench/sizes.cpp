// Times one engine for a whole range of sizes against an engine that is built for each size:
//
//   build/bench/sizes_bench examples/bert.net TUNE_SECONDS batch=1,tokens=40 batch=20,tokens=300 ...
//
// Weights are random. The ranged engine is saved and loaded first, and tunes none of these sizes.

#include <fmt/format.h>
#include <netrun/netrun.h>

#include <cstdio>
#include <sstream>

#include "bench/clock.h"
#include "tests/embedding/host.h"
#include "tests/scratch.h"

namespace {

using netrun::testing::Host;

netrun::Dims parse_dims(const std::string& text) {
  netrun::Dims dims;
  std::istringstream parts(text);
  for (std::string part; std::getline(parts, part, ',');)
    dims[part.substr(0, part.find('='))] = std::stoll(part.substr(part.find('=') + 1));
  return dims;
}

struct Size {
  std::string name;
  netrun::Tensors tensors;
  netrun::TensorViews inputs;
  netrun::TensorViews outputs;
  /// Of the host, to prepare and enqueue a run.
  double first_us = 0;
  double seen_us = 0;
};

netrun::Engine build_ranged(const netrun::Network& network, const netrun::Device& device) {
  const netrun::testing::Scratch folder;
  std::optional<netrun::Engine> engine;
  const double build_us =
      microseconds([&] { engine = network.build({.device = device, .tune_seconds = 0}); });
  engine->save(folder / "ranged.engine");
  const double load_us = microseconds([&] {
    engine = netrun::Engine::load(folder / "ranged.engine", {.device = device});
    engine->preload();
  });
  fmt::print("built in {:.1f} s, loaded in {:.2f} s\n", build_us / 1e6, load_us / 1e6);
  return *engine;
}

void time_changes(const netrun::Engine& engine, Host& host, std::vector<Size>& sizes) {
  for (Size& size : sizes) {
    size.inputs = host.upload(size.tensors);
    netrun::Context other = engine.create_context();
    size.outputs = host.outputs_for(other, size.inputs);
  }
  netrun::Context context = engine.create_context();
  const auto change_to = [&](const Size& size) {
    host.wait();
    return microseconds([&] {
      context.prepare(size.inputs, size.outputs);
      context.enqueue(host.stream());
    });
  };
  for (Size& size : sizes) size.first_us = change_to(size);
  for (Size& size : sizes) {
    size.seen_us = median_of(11, [&] {
      change_to(&size == sizes.data() ? sizes.back() : sizes.front());
      return change_to(size);
    });
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::invalid_argument("usage: sizes_bench SCRIPT TUNE_SECONDS NAME=N[,NAME=N...]...");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const netrun::Device device = netrun::Device::open();
  const netrun::Network network = netrun::Network::from_file(argv[1], {.weights = "random"});
  fmt::print("{} on {}: ", argv[1], device.name());
  const netrun::Engine ranged = build_ranged(network, device);

  std::vector<Size> sizes;
  for (const std::string name : std::span(argv + 3, argv + argc))
    sizes.push_back({name, network.random_inputs(parse_dims(name))});
  Host host(device);
  time_changes(ranged, host, sizes);

  fmt::print("{:<32}{:>11}{:>11}{:>7}{:>10}{:>9}\n", "size", "ranged ms", "fixed ms", "ratio", "first us",
             "seen us");
  for (const Size& size : sizes) {
    const netrun::Engine fixed = network.build(
        {.device = device, .dims = network.resolve_dims(size.tensors), .tune_seconds = std::stod(argv[2])});
    const double fixed_ms = fixed.create_context().bench(size.tensors).median_ms;
    const double ranged_ms = ranged.create_context().bench(size.tensors).median_ms;
    fmt::print("{:<32}{:>11.3f}{:>11.3f}{:>7.2f}{:>10.0f}{:>9.1f}\n", size.name, ranged_ms, fixed_ms,
               ranged_ms / fixed_ms, size.first_us, size.seen_us);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
