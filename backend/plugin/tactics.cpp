#include "backend/plugin/tactics.h"

#include <algorithm>
#include <cstring>

#include "backend/floor.h"
#include "backend/plugin/lowering.h"
#include "ir/plugin/registry.h"

namespace netrun::backend {
namespace {

using Clone = std::shared_ptr<ir::PluginClone>;

/// Runs a class on the device, or on the host of a GPU.
class ClassBinder {
 public:
  ClassBinder(PluginStep step, Device& device, GpuServices gpu)
      : step_(std::move(step)),
        device_(&device),
        gpu_(std::move(gpu)),
        on_gpu_(code_for(step_.node, is_gpu()) == PluginCode::gpu_class),
        instance_(std::make_shared<ir::PluginInstance>(ir::require_plugin(step_.node), step_.call,
                                                       step_.ports, step_.node.inputs.size(),
                                                       ir::place_of(step_.node), on_gpu_)) {}

  const ir::PluginInstance& instance() const { return *instance_; }

  Launch bind(int tactic, const Bindings& bindings, Stream& stream) const {
    instance_->initialize([&] { return engine_place(); });
    const ir::PluginPlace place = place_on(stream);
    const auto clone = std::make_shared<ir::PluginClone>(instance_, place.sources, bindings.dims, tactic);
    const std::vector<void*> addresses = step_.addresses(bindings);
    if (is_gpu() && !on_gpu_)
      return unrecorded(stream,
                        by_way_of_host(clone, addresses, instance_->tactics()[tactic].workspace, stream));

    for (std::size_t i = 0; i < addresses.size(); ++i) clone->tensors()[i].data = addresses[i];
    Launch launch = [clone, enter = place.enter, workspace = bindings.workspace,
                     native = on_gpu_ ? gpu_.native_stream(stream) : nullptr] {
      const auto scope = enter();
      clone->run(workspace, native);
    };
    return !on_gpu_ || (clone->capturable() && can_record(stream, launch)) ? launch
                                                                           : unrecorded(stream, launch);
  }

 private:
  bool is_gpu() const { return gpu_.equip != nullptr; }

  ir::PluginPlace place_on(Stream& stream) const {
    ir::PluginPlace place;
    if (is_gpu() && !on_gpu_) return place;
    place.sources.allocate = [device = device_, &stream](std::size_t bytes, const void* contents) {
      Buffer buffer = device->allocate(bytes);
      if (contents != nullptr) stream.upload(buffer.get(), {static_cast<const std::byte*>(contents), bytes});
      return buffer;
    };
    if (on_gpu_) gpu_.equip(stream, place);
    return place;
  }

  /// The instance outlives any context, so it has a stream of its own, which its place keeps.
  ir::PluginPlace engine_place() const {
    const std::shared_ptr<Stream> stream = device_->create_stream();
    ir::PluginPlace place = place_on(*stream);
    place.enter = [stream, enter = std::move(place.enter)] { return enter(); };
    return place;
  }

  static Launch unrecorded(Stream& stream, Launch launch) {
    return [&stream, launch = std::move(launch)] { stream.interrupt(launch); };
  }

  /// A class may be wrong about itself, as when a library that it calls waits. Recording runs nothing.
  static bool can_record(Stream& stream, const Launch& launch) {
    try {
      stream.record({launch});
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  Launch by_way_of_host(const Clone& clone, const std::vector<void*>& addresses, std::size_t workspace_bytes,
                        Stream& stream) const {
    std::vector<std::shared_ptr<void>> buffers;
    for (NetrunTensor& tensor : clone->tensors()) {
      tensor.data = buffers.emplace_back(ir::PluginResources::allocate_on_host(tensor.bytes, nullptr)).get();
      // An output's padding must stay zero.
      std::memset(tensor.data, 0, tensor.bytes);
    }
    buffers.push_back(ir::PluginResources::allocate_on_host(workspace_bytes, nullptr));
    return [clone, addresses, buffers, &stream, input_count = step_.node.inputs.size()] {
      const auto on_host = [&](std::size_t port) {
        return std::span(static_cast<std::byte*>(clone->tensors()[port].data), clone->tensors()[port].bytes);
      };
      for (std::size_t i = 0; i < input_count; ++i) stream.download(on_host(i), addresses[i]);
      clone->run(buffers.back().get(), nullptr);
      for (std::size_t i = input_count; i < addresses.size(); ++i) stream.upload(addresses[i], on_host(i));
    };
  }

  PluginStep step_;
  Device* device_;
  GpuServices gpu_;
  /// Whether the class's own code runs there.
  bool on_gpu_;
  std::shared_ptr<ir::PluginInstance> instance_;
};

}  // namespace

bool has_plugin(const Step& step) { return std::ranges::any_of(step.region.nodes, ir::is_plugin); }

std::optional<PluginStep> PluginStep::of(const Step& step, const Limits& limits) {
  const std::vector<const ir::Node*> nodes = computed_nodes(step.region);
  if (nodes.size() != 1) return std::nullopt;
  const ir::Node& node = *nodes.front();
  const ir::PluginCall call = ir::plugin_of(node);
  const std::vector<ir::Value> ports = ir::ports_of(step.region, node);
  std::vector<ir::Layout> layouts;
  for (std::size_t port = 0; port < node.inputs.size(); ++port)
    layouts.push_back(ir::plugin_layout(call.port_formats.at(port), ports[port]));
  const Operands inputs(step, node, layouts);
  const Tactic tactic{.provider = "plugin",
                      .estimated_us = floor_of(step, limits).us,
                      .constants = inputs.constants(),
                      .is_general = true};
  return PluginStep{node, call, ports, inputs, tactic};
}

std::vector<void*> PluginStep::addresses(const Bindings& bindings) const {
  std::vector<void*> found = inputs.addresses(bindings);
  found.insert(found.end(), bindings.outputs.begin(), bindings.outputs.end());
  return found;
}

std::vector<Tactic> offer_plugin_class(const PluginStep& step, Device& device, const GpuServices& gpu) {
  const auto binder = std::make_shared<const ClassBinder>(step, device, gpu);
  std::vector<Tactic> tactics;
  for (int number = 0; const auto& [name, workspace] : binder->instance().tactics()) {
    Tactic& tactic = tactics.emplace_back(step.tactic);
    tactic.name = name;
    tactic.workspace = workspace;
    // Without tuning the first is chosen, and with it none seems hopeless.
    tactic.estimated_us *= 2 - (1.0 / (number + 1));
    tactic.bind = [binder, number](const Bindings& bindings, Stream& stream) {
      return binder->bind(number, bindings, stream);
    };
    ++number;
  }
  return tactics;
}

}  // namespace netrun::backend
