#include "backend/planning/lowering.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "backend/aliases.h"
#include "backend/planning/concatenations.h"
#include "backend/plugin/lowering.h"
#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/passes/editing.h"

namespace netrun::backend {
namespace {

using ir::Layout;
using ir::ValueId;

int innermost_axis(const ir::Value& value) {
  const Layout& layout = value.layout;
  if (layout.vector_axis >= 0) return layout.vector_axis;
  return layout.order.empty() ? static_cast<int>(value.shape.size()) - 1 : layout.order.back();
}

/// Whether the formula's own index on `axis` moves a read of `operand` along that same axis.
bool follows_axis(const ir::Formula& formula, int operand, int axis) {
  bool follows = false;
  const auto look_for_index = [&](const ir::Expr& part) {
    follows = follows || (part->op == ir::Op::integer && part->extent.uses(formula.indices[axis]));
  };
  for (const ir::Expr& read : ir::reads_of(formula.body, operand))
    ir::visit(read->arguments[axis], look_for_index);
  return follows;
}

/// Leaves the port with one format, and returns its layout: `preferred` if that is allowed, else the first
/// of those with the least padding.
Layout choose_format(ir::Port& port, const ir::Value& value, const Layout& preferred) {
  const auto size_in = [&](const Layout& layout) { return ir::storage_size(layout, value.shape).typical(); };
  std::optional<std::pair<Format, Layout>> chosen;
  for (const Format format : port.formats) {
    const std::optional<Layout> layout = ir::layout_of(format, value.type, value.shape);
    if (!layout) continue;
    const bool is_preferred = ir::same_storage(*layout, preferred, value.shape);
    if (!chosen || is_preferred || size_in(*layout) < size_in(chosen->second)) chosen = {format, *layout};
    if (is_preferred) break;
  }
  if (!chosen) {
    throw Error(ir::diagnose(port.location, fmt::format("no format that '{}' allows suits its shape {}",
                                                        port.name, ir::to_string(value.shape))));
  }
  port.formats = {chosen->first};
  return chosen->second;
}

/// A call whose tactics need constant extents is inlined into a general plan.
std::optional<CallLayouts> claim(const Device& device, const ir::Graph& graph, const ir::Node& call) {
  try {
    return device.claim(graph, call);
  } catch (const ir::NotConstant&) {
    return std::nullopt;
  }
}

ValueId add_store(ir::Graph& graph, const ir::Port& port) {
  ir::Value copy = graph.values[port.value];
  copy.name = port.name;
  copy.layout = {};
  return graph.add_node({.operation = ir::Primitive{.kind = ir::Primitive::Kind::store},
                         .inputs = {port.value},
                         .locations = {port.location}},
                        std::move(copy));
}

/// Ends the graph with a `store` for each output with an alias. That is a copy into the input's buffer,
/// unless the memory plan finds that the value can be made there.
void add_stores(ir::Graph& graph) {
  const auto has_alias = [](const ir::Port& port) { return port.alias.has_value(); };
  if (std::ranges::none_of(graph.outputs, has_alias)) return;
  const std::vector<ValueId> owners = find_aliases(graph).owners;
  // What lies in an input might be written over by another store, as when two inputs swap.
  for (ir::Port& port : graph.outputs) {
    if (port.alias && holds_port(graph.inputs, owners, owners[port.value]))
      port.value = add_store(graph, port);
  }
  for (ir::Port& port : graph.outputs) {
    if (port.alias) port.value = add_store(graph, port);
  }
}

/// Gives each value a layout, in the order of the nodes, and adds copies where two needs differ.
class LayoutChooser {
 public:
  LayoutChooser(ir::Graph graph, const Device& device) : graph_(std::move(graph)) {
    for (const ir::Node& node : graph_.nodes) {
      if (node.as<ir::Constant>() != nullptr) constants_.insert(node.outputs.front());
      claims_.push_back(node.as<ir::Call>() != nullptr ? claim(device, graph_, node) : std::nullopt);
      // Primitives and control flow take and give row-major tensors.
      if (!ir::is_fusable(node))
        claims_.back() = CallLayouts{.inputs = std::vector<Layout>(node.inputs.size())};
      if (!claims_.back()) continue;
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (!constants_.contains(node.inputs[i]))
          wanted_.emplace(node.inputs[i], claims_.back()->inputs.at(i));
      }
    }
  }

  ir::Graph choose() && {
    for (ir::Port& port : graph_.inputs) {
      ir::Value& value = graph_.values[port.value];
      const auto wanted = wanted_.find(port.value);
      value.layout = choose_format(port, value, wanted != wanted_.end() ? wanted->second : Layout{});
    }
    std::vector<ir::Node> nodes = std::exchange(graph_.nodes, {});
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (claims_[i]) lay_out_call(nodes[i], *claims_[i]);
      if (nodes[i].as<ir::Formula>() != nullptr) lay_out_formula(nodes[i]);
      graph_.nodes.push_back(std::move(nodes[i]));
    }
    lay_out_outputs();
    add_stores(graph_);
    place_concatenations(graph_);
    return std::move(graph_);
  }

 private:
  void lay_out_call(ir::Node& call, const CallLayouts& claim) {
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      if (!constants_.contains(call.inputs[i]))
        call.inputs[i] = in_layout(call.inputs[i], claim.inputs[i], call);
    }
    graph_.values[call.outputs.front()].layout = claim.output;
  }

  void lay_out_formula(const ir::Node& node) {
    const ValueId output = node.outputs.front();
    ir::Value& value = graph_.values[output];
    if (const auto wanted = wanted_.find(output); wanted != wanted_.end()) {
      value.layout = wanted->second;
      return;
    }
    value.layout = inherited_layout(node);
    const auto port = std::ranges::find(graph_.outputs, output, &ir::Port::value);
    if (port != graph_.outputs.end()) value.layout = choose_format(*port, value, value.layout);
  }

  /// That of the largest input whose innermost axis keeps its place, so that both are walked in order.
  Layout inherited_layout(const ir::Node& node) const {
    const ir::Formula& formula = *node.as<ir::Formula>();
    Layout layout;
    std::int64_t largest = 0;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ir::Value& input = graph_.values[node.inputs[i]];
      const bool comparable = !input.shape.empty() && input.shape.size() == formula.indices.size();
      if (constants_.contains(node.inputs[i]) || !comparable) continue;
      const std::int64_t size = ir::volume(input.shape).typical();
      if (size > largest && follows_axis(formula, static_cast<int>(i), innermost_axis(input))) {
        largest = size;
        layout = input.layout;
      }
    }
    return layout;
  }

  void lay_out_outputs() {
    std::set<ValueId> taken = constants_;
    for (const ir::Port& port : graph_.inputs) taken.insert(port.value);
    for (ir::Port& port : graph_.outputs) {
      const ir::Value& value = graph_.values[port.value];
      const Layout layout = choose_format(port, value, value.layout);
      // A `store` makes the copy that an output with an alias needs.
      if (port.alias && ir::same_storage(layout, value.layout, value.shape)) continue;
      if (layout != value.layout || taken.contains(port.value)) {
        port.value = add_copy(port.value, layout, {port.location});
        graph_.values[port.value].name = port.name;
      }
      taken.insert(port.value);
    }
  }

  /// `value`, or a copy that all readers of that layout share.
  ValueId in_layout(ValueId value, const Layout& layout, const ir::Node& reader) {
    std::vector<ValueId>& versions = versions_.try_emplace(value, 1, value).first->second;
    for (const ValueId version : versions) {
      if (ir::same_storage(graph_.values[version].layout, layout, graph_.values[value].shape)) return version;
    }
    return versions.emplace_back(add_copy(value, layout, reader.locations));
  }

  ValueId add_copy(ValueId source, const Layout& layout, std::vector<ir::Location> locations) {
    ir::Value copy = graph_.values[source];
    copy.layout = layout;
    const std::vector<ir::Symbol> indices = ir::make_indices(copy.shape);
    ir::Node node{.operation = ir::Formula{indices, ir::read_at(0, copy.type, indices)},
                  .inputs = {source},
                  .locations = std::move(locations),
                  .name = "reformat"};
    return graph_.add_node(std::move(node), std::move(copy));
  }

  ir::Graph graph_;
  /// By position among the original nodes.
  std::vector<std::optional<CallLayouts>> claims_;
  std::set<ValueId> constants_;
  /// What the first call that reads a value wants.
  std::map<ValueId, Layout> wanted_;
  std::map<ValueId, std::vector<ValueId>> versions_;
};

}  // namespace

ir::Graph lower(const ir::Graph& graph, const ir::Dims& dims, const Device& device) {
  return lower(ir::specialize(graph, dims), device);
}

ir::Graph lower(const ir::Graph& graph, const Device& device) {
  const auto is_claimed = [&](const ir::Graph& owner, const ir::Node& call) {
    return claim(device, owner, call).has_value();
  };
  ir::Graph optimized = ir::optimize(adapt_plugins(graph, device), is_claimed,
                                     std::bind_front(&Device::choose_eight_bits, &device));
  // A claim may rest on an operand being constant or not, which folding can change.
  return LayoutChooser(ir::inline_calls(optimized, is_claimed), device).choose();
}

}  // namespace netrun::backend
