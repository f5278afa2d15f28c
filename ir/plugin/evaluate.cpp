#include "ir/plugin/evaluate.h"

#include <fmt/format.h>

#include <cstring>

#include "ir/plugin/instance.h"
#include "ir/plugin/negotiate.h"
#include "ir/plugin/registry.h"

namespace netrun::ir {
namespace {

std::optional<std::string> why_not_evaluable(const PluginId& id) {
  const std::optional<NetrunPlugin> functions = find_plugin(id);
  if (functions && functions->run_cpu != nullptr) return std::nullopt;
  return fmt::format("{} has neither a body nor a registered class that runs on the CPU", to_string(id));
}

}  // namespace

std::optional<std::string> why_not_evaluable(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (!is_plugin(node)) continue;
    auto reason = is_opaque(node) ? why_not_evaluable(plugin_of(node).id)
                                  : why_not_evaluable(*node.as<Call>()->definition);
    if (reason) return reason;
  }
  return std::nullopt;
}

std::vector<Tensor> evaluate_plugin(const Graph& graph, const Node& node, std::span<const Tensor> operands) {
  PluginCall call = plugin_of(node);
  if (const auto reason = why_not_evaluable(call.id)) throw Error(diagnose(place_of(node), *reason));
  const NetrunPlugin functions = require_plugin(node);
  std::vector<Value> ports = ports_of(graph, node);
  negotiate(PluginObject(functions, call, place_of(node)), call, ports, operands.size(), {}, false);

  const auto instance =
      std::make_shared<PluginInstance>(functions, call, ports, operands.size(), place_of(node), false);
  instance->initialize([] { return PluginPlace{}; });
  PluginClone clone(instance, {}, {}, 0);
  std::vector<std::shared_ptr<void>> buffers;
  for (std::size_t i = 0; NetrunTensor& tensor : clone.tensors()) {
    const Layout layout = plugin_layout(call.port_formats[i], ports[i]);
    const Tensor packed = i < operands.size() ? pack(operands[i].to(ports[i].type), layout) : Tensor();
    buffers.push_back(
        PluginResources::allocate_on_host(tensor.bytes, packed.size() > 0 ? packed.data() : nullptr));
    tensor.data = buffers[i++].get();
  }
  clone.run(PluginResources::allocate_on_host(instance->tactics().front().workspace, nullptr).get(), nullptr);

  std::vector<Tensor> results;
  for (std::size_t i = operands.size(); i < ports.size(); ++i) {
    const Layout layout = plugin_layout(call.port_formats[i], ports[i]);
    const Tensor buffer(ports[i].type, {storage_size(layout, ports[i].shape).value()},
                        std::static_pointer_cast<std::byte>(buffers[i]));
    const Type type = graph.values[node.outputs[results.size()]].type;
    results.push_back(unpack(buffer, layout, values(ports[i].shape)).to(type));
  }
  return results;
}

}  // namespace netrun::ir
