#include "api/runtime/describe.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backend/fitting.h"
#include "backend/floor.h"
#include "ir/analysis.h"
#include "ir/plugin/call.h"

namespace netrun::api {
namespace {

std::vector<PortInfo> describe_ports(const ir::Graph& graph, const std::vector<ir::Port>& ports) {
  std::vector<PortInfo> described;
  for (const ir::Port& port : ports) {
    const ir::Value& value = graph.values[port.value];
    PortInfo info{.name = port.name, .type = value.type, .formats = port.formats, .labels = port.labels};
    for (const ir::Extent& extent : value.shape) info.shape.push_back(to_string(extent));
    if (port.alias) info.alias = graph.inputs[*port.alias].name;
    described.push_back(std::move(info));
  }
  return described;
}

TensorInfo describe_value(const ir::Graph& graph, ir::ValueId id) {
  const ir::Value& value = graph.values[id];
  const backend::Storage storage = backend::storage_of(value);
  // Scripts rebind names, so the number is what tells tensors apart.
  TensorInfo info{.name = fmt::format("{}%{}", value.name, id),
                  .type = value.type,
                  .shape = ir::values(value.shape),
                  .format = ir::describe(value.layout, value.type, value.shape),
                  .strides = storage.strides,
                  .vectorized_dim = storage.vectorized_dim,
                  .components_per_element = storage.components_per_element,
                  .bytes = storage.bytes,
                  .has_extent_from_data = value.measured.has_value()};
  if (value.range) info.range = {value.range->min, value.range->max};
  return info;
}

TensorInfo describe_port(const ir::Graph& graph, std::span<const ir::Node> nodes, const ir::Port& port) {
  TensorInfo info = describe_value(graph, port.value);
  info.name = port.name;
  info.format = to_string(port.formats.front());
  info.is_shape_tensor = port.contents.has_value();
  info.is_broadcast = port.is_broadcast;
  if (port.alias) info.alias = graph.inputs[*port.alias].name;
  const auto touches = [&](auto side) {
    return std::ranges::any_of(
        nodes, [&](const ir::Node& node) { return std::ranges::count(node.*side, port.value) > 0; });
  };
  const bool is_input = !touches(&ir::Node::outputs);
  info.is_execution_tensor = touches(&ir::Node::inputs) || !(is_input || port.contents);
  // Extents must be known before anything is enqueued.
  if (port.on_host || (is_input && port.contents)) info.location = "host";
  return info;
}

TensorInfo describe_tensor(const ir::Graph& graph, ir::ValueId id) {
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    const auto port = std::ranges::find(*ports, id, &ir::Port::value);
    if (port != ports->end()) return describe_port(graph, graph.nodes, *port);
  }
  return describe_value(graph, id);
}

bool can_fault(const ir::Node& node) {
  if (const auto* formula = node.as<ir::Formula>()) return ir::has_op(formula->body, ir::Op::checked_index);
  if (const auto* call = node.as<ir::Call>())
    return ir::is_plugin(node) || std::ranges::any_of(call->definition->nodes, can_fault);
  using enum ir::Primitive::Kind;
  if (const auto* primitive = node.as<ir::Primitive>())
    return primitive->kind == scatter || primitive->kind == assertion;
  return node.as<ir::Constant>() == nullptr;
}

SourceLine source_line(const Diagnostic& at) { return {at.file, at.line, at.source_line}; }

using LineTimes = std::map<std::pair<std::string, int>, LineTime>;

LineTime& entry_for(LineTimes& times, const ir::Location& place) {
  const SourceLine source = source_line(ir::diagnose(place, {}));
  return times.try_emplace({source.file, source.line}, LineTime{.source = source}).first->second;
}

void charge_lines(LineTimes& times, const backend::Step& step, double us) {
  const std::vector<ir::Location> places = backend::locations_of(step);
  if (places.empty()) return;
  entry_for(times, places.front()).self_us += us;
  std::set<const LineTime*> charged;
  for (const ir::Location& innermost : places) {
    for (const ir::Location* place = &innermost; place != nullptr; place = place->caller.get()) {
      LineTime& line = entry_for(times, *place);
      if (charged.insert(&line).second) line.total_us += us;
    }
  }
}

std::vector<Comparison> comparisons_of(const std::vector<backend::Finding>& findings) {
  std::vector<Comparison> comparisons;
  for (const backend::Finding& finding : findings) {
    comparisons.push_back({.name = finding.name,
                           .tactic = finding.tactic,
                           .error = finding.difference.relative_norm,
                           .limit = finding.tolerance.relative_norm,
                           .passed = !finding.failure});
  }
  return comparisons;
}

}  // namespace

Signature describe_network(const ir::Graph& graph) {
  Signature signature{.inputs = describe_ports(graph, graph.inputs),
                      .outputs = describe_ports(graph, graph.outputs)};
  for (const ir::Dimension& dimension : graph.dimensions) {
    const ir::Interval range = dimension.symbol.range();
    signature.dimensions.push_back({dimension.symbol.name(), range.min, range.max, dimension.tuned});
  }
  return signature;
}

StepInfo describe_step(const ir::Graph& lowered, const backend::Step& step, const backend::Tactic& tactic) {
  StepInfo info{.name = step.name,
                .source = source_line(backend::diagnose(step, {})),
                .lines = backend::lines_of(step),
                .provider = tactic.provider,
                .tactic = tactic.name,
                .precision = backend::precision_of(step),
                .workspace = tactic.workspace,
                .estimated_us = tactic.estimated_us};
  for (const ir::Node& node : step.region.nodes) {
    for (const std::string& text : node.metadata) {
      if (std::ranges::count(info.metadata, text) == 0) info.metadata.push_back(text);
    }
  }
  for (const ir::ValueId id : step.inputs) info.inputs.push_back(describe_tensor(lowered, id));
  for (const ir::ValueId id : step.outputs) info.outputs.push_back(describe_tensor(lowered, id));
  return info;
}

Ports describe_ports(const backend::Plan& plan) {
  const std::vector<ir::Node>& nodes = plan.origin().graph.nodes;
  Ports ports{.dims = plan.dims, .can_fault = std::ranges::any_of(nodes, can_fault)};
  for (const ir::Port& port : plan.graph.inputs)
    ports.inputs.push_back(describe_port(plan.graph, nodes, port));
  for (const ir::Port& port : plan.graph.outputs)
    ports.outputs.push_back(describe_port(plan.graph, nodes, port));
  return ports;
}

Inspection describe_plan(const backend::Plan& plan) {
  if (plan.general) return describe_plan(backend::in_detail(plan));
  Ports ports = describe_ports(plan);
  Inspection inspection{.inputs = std::move(ports.inputs),
                        .outputs = std::move(ports.outputs),
                        .arena_bytes = plan.memory.arena_bytes,
                        .weight_bytes = plan.constant_bytes};
  for (const backend::PlannedStep& step : plan.steps) {
    inspection.steps.push_back(describe_step(plan.graph, step, step.tactic));
  }
  return inspection;
}

Profile describe_times(const backend::Plan& plan, std::span<const double> step_us) {
  if (plan.general) return describe_times(backend::in_detail(plan), step_us);
  Profile profile;
  LineTimes lines;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const backend::PlannedStep& step = plan.steps[i];
    const backend::Floor floor = backend::floor_of(step, plan.device->limits());
    profile.steps.push_back(
        {describe_step(plan.graph, step, step.tactic), step_us[i], floor.us, std::string(floor.bound)});
    charge_lines(lines, step, step_us[i]);
  }
  std::stable_sort(profile.steps.begin(), profile.steps.end(), [](const StepTime& a, const StepTime& b) {
    return a.us - a.floor_us > b.us - b.floor_us;
  });
  for (const auto& [place, time] : lines) profile.lines.push_back(time);
  return profile;
}

Verification describe_findings(const backend::Verification& found) {
  Verification verification{.steps = comparisons_of(found.steps),
                            .outputs = comparisons_of(found.outputs),
                            .expected = comparisons_of(found.expected),
                            .failures = found.failures()};
  for (const backend::SkippedTactic& skipped : found.skipped) {
    verification.skipped.push_back(
        fmt::format("step {} ({}): {}", skipped.step, skipped.tactic, skipped.reason));
  }
  return verification;
}

}  // namespace netrun::api
