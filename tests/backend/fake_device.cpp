#include "tests/backend/fake_device.h"

#include <cstdlib>
#include <cstring>

#include "backend/cache.h"
#include "backend/plan.h"
#include "ir/evaluator.h"
#include "ir/pack.h"
#include "ir/printer.h"
#include "ir/verifier.h"

namespace netrun::backend::test {
namespace {

constexpr std::size_t workspace_bytes = 1500;

class FakeStream : public Stream {
 public:
  explicit FakeStream(FakeDevice& device) : device(device) {}

  void upload(void* to, std::span<const std::byte> from) override {
    std::memcpy(to, from.data(), from.size());
  }
  void download(std::span<std::byte> to, const void* from) override {
    std::memcpy(to.data(), from, to.size());
  }
  void fill(void* to, std::byte value, std::size_t bytes) override {
    std::memset(to, std::to_integer<int>(value), bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  std::unique_ptr<Recording> record(std::vector<Launch> launches) override;
  void synchronize() override {}

  FakeDevice& device;
  double clock_us = 0;
};

class FakeRecording : public Recording {
 public:
  FakeRecording(FakeStream& stream, std::vector<Launch> launches)
      : stream_(stream), launches_(std::move(launches)) {}

  void enqueue() override {
    for (const Launch& launch : launches_) launch();
  }

  double time(int /*replays*/) override {
    stream_.clock_us = 0;
    enqueue();
    return stream_.clock_us / 1000 * stream_.device.clock_error(stream_.device.log.timings++);
  }

 private:
  FakeStream& stream_;
  std::vector<Launch> launches_;
};

std::unique_ptr<Recording> FakeStream::record(std::vector<Launch> launches) {
  return std::make_unique<FakeRecording>(*this, std::move(launches));
}

Tensor view(Type type, std::vector<std::int64_t> shape, void* address) {
  return {type, std::move(shape), std::shared_ptr<std::byte>(Buffer(), static_cast<std::byte*>(address))};
}

std::vector<Tensor> read_inputs(const ir::Graph& region, const Bindings& bindings) {
  std::vector<Tensor> inputs;
  for (const ir::Port& port : region.inputs) {
    const ir::Value& value = region.values[port.value];
    const Tensor buffer = view(value.type, {ir::storage_size(value.layout, value.shape).value()},
                               bindings.inputs[inputs.size()]);
    inputs.push_back(ir::unpack(buffer, value.layout, ir::values(value.shape)));
  }
  return inputs;
}

void write_outputs(const ir::Graph& region, const Bindings& bindings, std::vector<Tensor> outputs,
                   Offer::Flaw flaw) {
  for (std::size_t i = 0; i < outputs.size() && flaw != Offer::Flaw::writes_nothing; ++i) {
    if (flaw == Offer::Flaw::wrong_result) outputs[i].elements<float>().back() += 100;
    const Tensor buffer = ir::pack(outputs[i], region.values[region.outputs[i].value].layout);
    std::memcpy(bindings.outputs[i], buffer.data(), buffer.bytes());
  }
}

/// The region, reading its constants from where they were bound.
ir::Graph with_bound_constants(ir::Graph region, const Bindings& bindings) {
  for (std::size_t next = 0; ir::Node& node : region.nodes) {
    if (const auto* constant = node.as<ir::Constant>()) {
      node.operation = ir::Constant{
          view(constant->tensor.type(), constant->tensor.shape(), bindings.constants.at(next++))};
    }
  }
  return region;
}

}  // namespace

std::string pattern_of(const Step& step) {
  std::string pattern;
  for (const ir::Node& node : step.region.nodes) {
    if (node.as<ir::Constant>() == nullptr) pattern += node.as<ir::Call>() != nullptr ? 'c' : 'f';
  }
  return pattern;
}

std::optional<CallLayouts> FakeDevice::claim(const ir::Graph& /*graph*/, const ir::Node& call) const {
  if (call.as<ir::Call>()->layer != "conv") return std::nullopt;
  const ir::Layout layout = ir::channels_last(4, 4);
  return CallLayouts{{layout, layout}, layout};
}

std::vector<Tactic> FakeDevice::offer(const Step& step) const {
  ir::verify(step.region);
  auto found = offers.find(pattern_of(step));
  if (found == offers.end()) found = offers.find("*");
  if (found == offers.end()) return {};
  std::vector<Tactic> tactics;
  for (const Offer& offer : found->second) tactics.push_back(make_tactic(step, offer));
  return tactics;
}

Tactic FakeDevice::make_tactic(const Step& step, const Offer& offer) const {
  const std::string source = offer.name + " " + digest(ir::fingerprint(step.region));
  Tactic tactic{offer.provider, offer.name, offer.estimated_us, offer.startup_us, workspace_bytes};
  if (offer.provider == "netrun") tactic.sources = {source};
  for (const ir::Node& node : step.region.nodes) {
    const auto* constant = node.as<ir::Constant>();
    if (constant == nullptr) continue;
    tactic.constants.push_back({{constant->tensor}, "as it is", [this, tensor = constant->tensor] {
                                  const std::scoped_lock lock(log.mutex);
                                  ++log.packings;
                                  return tensor;
                                }});
  }
  tactic.bind = [this, step, offer, source](const Bindings& bindings, Stream& stream) -> Launch {
    if (offer.flaw == Offer::Flaw::unsupported) throw Unsupported("the library is missing");
    const std::scoped_lock bind_lock(log.mutex);
    if (offer.provider == "netrun" && !log.available.contains(source)) throw std::logic_error("not compiled");
    return [this, name = step.name, region = with_bound_constants(step.region, bindings), offer, bindings,
            &stream] {
      dynamic_cast<FakeStream&>(stream).clock_us += offer.actual_us;
      std::memset(bindings.workspace, 0xff, workspace_bytes);
      const std::vector<Tensor> inputs = read_inputs(region, bindings);
      std::string seen;
      for (const Tensor& input : inputs) seen += digest(std::span(input.data(), input.bytes()));
      try {
        write_outputs(region, bindings, ir::evaluate(region, inputs), offer.flaw);
      } catch (const Error&) {
        *bindings.fault = bindings.fault_code;
      }
      const std::scoped_lock lock(log.mutex);
      log.inputs_seen[name].insert(seen);
    };
  };
  return tactic;
}

Binaries FakeDevice::compile(std::span<const std::string> sources) {
  const std::scoped_lock lock(log.mutex);
  Binaries binaries;
  for (const std::string& source : sources) {
    if (log.available.insert(source).second) log.compiled.push_back(source);
    binaries[digest(source)] = source;
  }
  return binaries;
}

void FakeDevice::adopt(const Binaries& binaries) {
  const std::scoped_lock lock(log.mutex);
  for (const auto& [key, code] : binaries) log.available.insert(code);
}

Buffer FakeDevice::allocate(std::size_t bytes) {
  if (!runs) throw std::logic_error("a target has no memory");
  const std::scoped_lock lock(log.mutex);
  ++log.allocations;
  Buffer buffer(static_cast<std::byte*>(std::aligned_alloc(block_alignment, align_block(bytes))), std::free);
  std::memset(buffer.get(), 0xff, bytes);
  return buffer;
}

std::unique_ptr<Stream> FakeDevice::create_stream() {
  if (!runs) throw std::logic_error("a target has no streams");
  return std::make_unique<FakeStream>(*this);
}

}  // namespace netrun::backend::test
