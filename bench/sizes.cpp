// Times one engine for a whole range of sizes against an engine that is built for each size:
//
//   netrun build examples/bert.net --weights random -o bert.engine
//   build/bench/sizes_bench examples/bert.net bert.engine TUNE_SECONDS batch=1,tokens=40 batch=20,tokens=300
//   ...

#include <fmt/format.h>
#include <netrun/netrun.h>

#include <cstdio>
#include <sstream>

#include "bench/clock.h"
#include "tests/embedding/host.h"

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
  if (argc < 5)
    throw std::invalid_argument("usage: sizes_bench SCRIPT ENGINE TUNE_SECONDS NAME=N[,NAME=N...]...");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const netrun::Device device = netrun::Device::open();
  const netrun::Network network = netrun::Network::from_file(argv[1], {.weights = "random"});
  const netrun::Engine ranged = netrun::Engine::load(argv[2], {.device = device});
  const double load_us = microseconds([&] { ranged.preload(); });
  fmt::print("{} on {}, with all plans ready after {:.2f} s\n", argv[1], device.name(), load_us / 1e6);

  std::vector<Size> sizes;
  for (const std::string name : std::span(argv + 4, argv + argc))
    sizes.push_back({name, network.random_inputs(parse_dims(name))});
  Host host(device);
  time_changes(ranged, host, sizes);

  fmt::print("{:<32}{:>11}{:>11}{:>7}{:>10}{:>9}\n", "size", "ranged ms", "fixed ms", "ratio", "first us",
             "seen us");
  for (const Size& size : sizes) {
    const netrun::Engine fixed = network.build(
        {.device = device, .dims = network.resolve_dims(size.tensors), .tune_seconds = std::stod(argv[3])});
    const double fixed_ms = fixed.create_context().bench(size.tensors).median_ms;
    const double ranged_ms = ranged.create_context().bench(size.tensors).median_ms;
    fmt::print("{:<32}{:>11.3f}{:>11.3f}{:>7.2f}{:>10.0f}{:>9.1f}\n", size.name, ranged_ms, fixed_ms,
               ranged_ms / fixed_ms, size.first_us, size.seen_us);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
