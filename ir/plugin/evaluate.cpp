#include "ir/plugin/evaluate.h"

#include <fmt/format.h>

#include "ir/pack.h"
#include "ir/plugin/instance.h"
#include "ir/plugin/negotiate.h"
#include "ir/plugin/registry.h"

namespace netrun::ir {

std::vector<Tensor> evaluate_plugin(const Graph& graph, const Node& node, std::span<const Tensor> operands) {
  PluginCall call = plugin_of(node);
  const NetrunPlugin functions = find_plugin(call.id).value_or(NetrunPlugin{});
  if (functions.run_cpu == nullptr) {
    throw Error(diagnose(
        place_of(node),
        fmt::format("{} has neither a body nor a class with run_cpu, so there is no reference for it",
                    to_string(call.id))));
  }
  std::vector<Value> ports = ports_of(graph, node);
  for (std::size_t i = 0; i < ports.size(); ++i) ports[i].type = call.port_types[i];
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
