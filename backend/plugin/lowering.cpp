#include "backend/plugin/lowering.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/control.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/plugin/negotiate.h"
#include "ir/plugin/ports.h"
#include "ir/plugin/registry.h"

namespace netrun::backend {
namespace {

using ir::ValueId;

/// An open formula that gives `source` the type of `target`, and its batch: one item is picked or repeated.
ir::Formula refit(const ir::Graph& graph, ValueId source, const ir::Value& target) {
  const ir::Value& from = graph.values[source];
  const std::vector<ir::Symbol> indices = ir::make_indices(target.shape);
  std::vector<ir::Extent> subscripts(indices.begin(), indices.end());
  if (!subscripts.empty() && from.shape[0] != target.shape[0]) subscripts[0] = 0;
  return {indices, ir::convert(ir::read(source, from.type, subscripts), target.type)};
}

bool same_signature(const ir::Value& a, const ir::Value& b) { return a.type == b.type && a.shape == b.shape; }

ValueId refitted(ir::Graph& graph, ValueId source, const ir::Value& target, const ir::Node& origin) {
  if (same_signature(graph.values[source], target)) return source;
  return ir::add_formula(graph, refit(graph, source, target), origin);
}

/// The same computation, between ports of other types and batches.
ir::Graph refit_definition(const ir::Call& call, std::span<const ir::Value> ports) {
  const ir::Graph& old = *call.definition;
  ir::Graph graph;
  ir::Node inner{.operation = ir::Call{.definition = call.definition}};
  for (const ir::Port& port : old.inputs) {
    const ir::Value& agreed = ports[graph.inputs.size()];
    graph.inputs.push_back({.name = port.name, .value = graph.add_value({agreed.type, agreed.shape})});
    inner.inputs.push_back(refitted(graph, graph.inputs.back().value, old.values[port.value], {}));
  }
  for (const ir::Port& port : old.outputs) inner.outputs.push_back(graph.add_value(old.values[port.value]));
  graph.nodes.push_back(inner);
  for (const ValueId result : inner.outputs) {
    const ir::Value& agreed = ports[old.inputs.size() + graph.outputs.size()];
    graph.outputs.push_back({.name = "result", .value = refitted(graph, result, agreed, {})});
  }
  return ir::inline_calls(graph);
}

/// A declaration that disagrees with the class would have the class write outside its buffers.
void check_outputs(const ir::PluginObject& object, const ir::PluginCall& call,
                   std::span<const ir::Value> ports, std::size_t input_count) {
  const auto stated = object.outputs(ports.first(input_count), ports.size() - input_count);
  for (std::size_t i = 0; stated && i < stated->size(); ++i) {
    const ir::Value& theirs = (*stated)[i];
    const ir::Value& ours = ports[input_count + i];
    if (same_signature(theirs, ours)) continue;
    throw object.error(fmt::format("gives '{}' as {}{}, but the script has {}{}", call.ports[input_count + i],
                                   to_string(theirs.type), ir::to_string(theirs.shape), to_string(ours.type),
                                   ir::to_string(ours.shape)));
  }
}

class Adapter {
 public:
  Adapter(const ir::Graph& graph, bool on_gpu) : old_(graph), uses_(graph), graph_(graph), on_gpu_(on_gpu) {}

  ir::Graph run() && {
    for (ir::Node& node : std::exchange(graph_.nodes, {})) {
      if (ir::is_plugin(node)) {
        adapt(std::move(node));
      } else {
        graph_.nodes.push_back(std::move(node));
      }
    }
    return ir::remove_dead_nodes(graph_);
  }

 private:
  void adapt(ir::Node node) {
    ir::PluginCall call = ir::plugin_of(node);
    std::vector<ir::Value> ports = ir::ports_of(old_, node);
    const std::vector<Format> preferred =
        node.inputs.empty() ? std::vector<Format>{} : arriving(node.inputs[0]);
    const PluginCode code = code_for(node, on_gpu_);
    if (code == PluginCode::inline_cuda) {
      for (const ir::Value& port : ports)
        call.port_formats.push_back(ir::format_choices(call.formats, port, preferred).front());
    } else {
      const ir::PluginObject object(ir::require_plugin(node), call, ir::place_of(node));
      check_outputs(object, call, ports, node.inputs.size());
      agree_on_broadcast(object, node, call, ports);
      ir::negotiate(object, call, ports, node.inputs.size(), preferred, code == PluginCode::gpu_class);
    }
    std::ranges::transform(ports, call.port_types.begin(), &ir::Value::type);
    ir::store_plugin(node, call);
    append(std::move(node), call, ports);
  }

  /// The formats that cost no copy, judging by where the value's data comes from.
  std::vector<Format> arriving(ValueId value) const {
    while (uses_.producer(value) >= 0) {
      const ir::Node& node = old_.nodes[uses_.producer(value)];
      if (ir::is_call_of(node, "conv")) return {Format::hwc8, Format::hwc, Format::hwc16, Format::linear};
      const auto main = std::ranges::find_if(node.inputs, [&](ValueId input) {
        return old_.values[input].shape.size() == old_.values[value].shape.size();
      });
      if (main == node.inputs.end()) return {Format::linear};
      value = *main;
    }
    std::vector<Format> formats = std::ranges::find(old_.inputs, value, &ir::Port::value)->formats;
    formats.push_back(Format::linear);
    return formats;
  }

  bool has_equal_items(ValueId value) const {
    const int producer = uses_.producer(value);
    const auto* formula = producer < 0 ? nullptr : old_.nodes[producer].as<ir::Formula>();
    return formula != nullptr && !formula->indices.empty() && formula->indices[0].extent().bounds().min > 0 &&
           formula->indices[0].extent() != 1 &&
           !ir::free_symbols(formula->body).contains(formula->indices[0]);
  }

  void agree_on_broadcast(const ir::PluginObject& object, const ir::Node& node, ir::PluginCall& call,
                          std::span<ir::Value> ports) const {
    std::vector<std::int32_t> alike;
    for (const ValueId input : node.inputs) alike.push_back(has_equal_items(input) ? 1 : 0);
    const int input_count = static_cast<int>(alike.size());
    for (int i = 0; i < std::ssize(ports); ++i) {
      call.is_broadcast[i] = i < input_count
                                 ? alike[i] != 0 && object.takes_broadcast(i)
                                 : !ports[i].shape.empty() && object.gives_broadcast(i - input_count, alike);
      if (call.is_broadcast[i]) ports[i].shape[0] = 1;
    }
  }

  /// Appends the call with `ports` as its tensors, between formulas that make the difference good.
  void append(ir::Node node, const ir::PluginCall& call, std::span<const ir::Value> ports) {
    const ir::Node origin{.locations = node.locations};
    if (!std::ranges::equal(ports, ir::ports_of(old_, node), same_signature)) {
      auto& operation = std::get<ir::Call>(node.operation);
      operation.definition = std::make_shared<const ir::Graph>(refit_definition(operation, ports));
    }
    std::size_t position = 0;
    for (ValueId& input : node.inputs) input = refitted(graph_, input, ports[position++], origin);
    std::vector<ir::Node> after;
    for (ValueId& output : node.outputs) {
      if (!same_signature(old_.values[output], ports[position])) {
        ir::Node& conversion = after.emplace_back(origin);
        conversion.outputs = {std::exchange(output, graph_.add_value(ports[position]))};
        ir::close_formula(conversion, refit(graph_, output, old_.values[conversion.outputs[0]]));
      }
      // A claim has the layout of the first output only.
      graph_.values[output].layout = ir::plugin_layout(call.port_formats[position], ports[position]);
      ++position;
    }
    graph_.nodes.push_back(std::move(node));
    std::ranges::move(after, std::back_inserter(graph_.nodes));
  }

  const ir::Graph& old_;
  ir::Uses uses_;
  ir::Graph graph_;
  bool on_gpu_;
};

}  // namespace

PluginCode code_for(const ir::Node& plugin, bool on_gpu) {
  const ir::PluginCall call = ir::plugin_of(plugin);
  const std::optional<NetrunPlugin> functions = ir::find_plugin(call.id);
  const bool has_text = std::ranges::any_of(call.kernels, &ir::InlineKernel::is_launched);
  if (on_gpu && has_text) return PluginCode::inline_cuda;
  if (on_gpu && functions && functions->run_gpu != nullptr) return PluginCode::gpu_class;
  if (functions && functions->run_cpu != nullptr && !(on_gpu && call.has_body)) return PluginCode::cpu_class;
  if (call.has_body) return PluginCode::body;
  if (!functions && !has_text) throw Error(ir::missing_plugin(call.id, ir::place_of(plugin)));
  Diagnostic error = ir::diagnose(ir::place_of(plugin), ir::to_string(call.id) + " runs only on a GPU");
  error.notes.insert(error.notes.begin(), "give it a body that returns its outputs, or a class with run_cpu");
  throw Error(error);
}

std::optional<CallLayouts> claim_plugin(const ir::Graph& graph, const ir::Node& plugin, bool on_gpu) {
  if (code_for(plugin, on_gpu) == PluginCode::body) return std::nullopt;
  std::vector<Format> formats = ir::plugin_of(plugin).port_formats;
  formats.resize(plugin.inputs.size() + 1, Format::linear);
  CallLayouts layouts{.output = ir::plugin_layout(formats.back(), graph.values[plugin.outputs[0]])};
  for (const ValueId input : plugin.inputs)
    layouts.inputs.push_back(ir::plugin_layout(formats[layouts.inputs.size()], graph.values[input]));
  return layouts;
}

ir::Graph adapt_plugins(const ir::Graph& graph, const Device& device) {
  if (std::ranges::none_of(graph.nodes, ir::is_plugin)) return graph;
  const bool on_gpu = device.target() != "cpu";
  const auto stays = [&](const ir::Graph&, const ir::Node& call) {
    return !ir::is_plugin(call) || code_for(call, on_gpu) != PluginCode::body;
  };
  return Adapter(ir::share_broadcasts(ir::inline_calls(graph, stays)), on_gpu).run();
}

ir::Graph with_plugin_states(ir::Graph graph) {
  for (ir::Node& node : graph.nodes) {
    for (std::shared_ptr<const ir::Graph>* inner : ir::graph_slots(node)) {
      if (ir::holds_node(**inner, ir::is_plugin))
        *inner = std::make_shared<const ir::Graph>(with_plugin_states(**inner));
    }
    if (!ir::is_plugin(node)) continue;
    ir::PluginCall call = ir::plugin_of(node);
    const std::optional<NetrunPlugin> functions = ir::find_plugin(call.id);
    if (call.state || !functions || functions->save == nullptr) continue;
    call.state = ir::PluginObject(*functions, call, ir::place_of(node)).build_state();
    ir::store_plugin(node, call);
  }
  return graph;
}

}  // namespace netrun::backend
