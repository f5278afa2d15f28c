#include "frontend/onnx/converter.h"

#include <fmt/format.h>

#include <algorithm>

#include "frontend/onnx/control_flow.h"
#include "frontend/onnx/names.h"
#include "frontend/onnx/rules/rules.h"
#include "ir/limits.h"

namespace netrun::onnx {
namespace {

Value look_up(const std::string& name, const Frame& frame) {
  for (const Frame* place = &frame; place != nullptr; place = place->outer) {
    if (const auto found = place->values.find(name); found != place->values.end()) return found->second;
  }
  throw Error(fmt::format("nothing before it defines the tensor '{}'", printable(name)));
}

/// The node with the attributes and inputs that the caller of its function gives it.
Node resolve(Node node, const Frame& frame) {
  for (auto entry = node.attributes.begin(); entry != node.attributes.end();) {
    const auto* reference = std::get_if<Reference>(&entry->second);
    if (reference == nullptr) {
      ++entry;
    } else if (frame.arguments != nullptr && frame.arguments->contains(reference->name)) {
      (entry++)->second = frame.arguments->at(reference->name);
    } else {
      entry = node.attributes.erase(entry);
    }
  }
  std::ranges::replace_if(
      node.inputs, [&](const std::string& name) { return frame.omitted.contains(name); }, "");
  return node;
}

std::vector<Port> describe(const std::vector<Value>& values) {
  std::vector<Port> ports;
  for (const Value& value : values) {
    Port& port = ports.emplace_back();
    if (!value) continue;
    port.type = value.type();
    port.shape.emplace();
    for (const Extent& extent : value.shape()) port.shape->push_back({extent.constant()});
  }
  return ports;
}

bool has_rule(const Node& node) { return is_control_flow(node) || all_rules().contains(node.full_type()); }

std::string message_of(const Error& error) {
  const Diagnostic& first = error.diagnostics().front();
  return first.file.empty() ? first.message : fmt::format("{}:{}: {}", first.file, first.line, first.message);
}

}  // namespace

Converter::Converter(const Model& model, Builder& builder, Problems& problems, Suppliers& suppliers)
    : model_(model), builder_(builder), problems_(problems), suppliers_(suppliers) {}

std::vector<Value> Converter::convert(const Graph& graph, Frame frame) {
  if (depth_ >= limits::function_depth) {
    throw Error(fmt::format(
        "functions and subgraphs are nested past the limit of {}; does one call itself without end?",
        limits::function_depth));
  }
  *converted_nodes_ += graph.nodes.size() + 1;
  if (*converted_nodes_ > limits::operations)
    throw Error(fmt::format("the model is past the limit of {} operations", limits::operations));
  for (const auto& [name, tensor] : graph.initializers) frame.values[name] = builder_.constant(tensor, name);
  ++depth_;
  for (const Node& node : graph.nodes) convert(resolve(node, frame), frame);
  --depth_;
  std::vector<Value> outputs;
  for (const Port& output : graph.outputs) outputs.push_back(look_up(output.name, frame));
  return outputs;
}

Converter Converter::nested(Problems& problems) const {
  Converter inner(model_, builder_, problems, suppliers_);
  inner.depth_ = depth_;
  inner.converted_nodes_ = converted_nodes_;
  return inner;
}

void Converter::convert(const Node& node, Frame& frame) {
  const std::string outer_scope = builder_.scope;
  if (!node.scope.empty()) builder_.scope = node.scope;
  std::vector<Value> results;
  try {
    std::vector<Value> inputs;
    bool is_ready = true;
    for (const std::string& name : node.inputs) {
      inputs.push_back(name.empty() ? Value() : look_up(name, frame));
      is_ready &= name.empty() || inputs.back();
    }
    if (is_ready) {
      results = translate(node, inputs, frame);
    } else {
      survey(node, *frame.opsets);
    }
  } catch (const Refusal& refusal) {
    problems_.add(node, " with " + refusal.reason);
    survey(node, *frame.opsets);
  } catch (const Error& error) {
    problems_.add(node, ": " + message_of(error));
  }
  builder_.scope = outer_scope;

  results.resize(node.outputs.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    frame.values[node.outputs[i]] = results[i];
    // A function's own names mean nothing outside it.
    if (results[i] && results[i]->name.empty() && frame.arguments == nullptr)
      results[i]->name = node.outputs[i];
  }
}

std::vector<Value> Converter::translate(const Node& node, const std::vector<Value>& inputs,
                                        const Frame& frame) {
  if (suppliers_.has_layer(node)) return suppliers_.call_layer(node, inputs);
  if (const auto local = model_.functions.find(function_key(node)); local != model_.functions.end())
    return call_function(local->second, node, inputs, frame);

  std::optional<Refusal> refusal;
  if (has_rule(node)) {
    try {
      return apply_rule(node, inputs, frame);
    } catch (const Refusal& caught) {
      refusal = caught;
    }
  }
  if (const std::optional<Function> function = standard_function(node, *frame.opsets, describe(inputs))) {
    // What fails inside is reported under the name that the model uses.
    Problems inner;
    std::vector<Value> results = nested(inner).call_function(*function, node, inputs, frame);
    const auto made = std::span(results).first(std::min(results.size(), node.outputs.size()));
    if (std::ranges::count(made, Value()) == 0) return results;
    if (!refusal) refusal = {"a definition that needs " + inner.first()};
  }
  if (refusal) Operation::refuse(refusal->reason);
  if (Suppliers::has_plugin(node)) return suppliers_.call_plugin(node, inputs);
  problems_.add_unknown(node);
  return {};
}

std::vector<Value> Converter::apply_rule(const Node& node, const std::vector<Value>& inputs,
                                         const Frame& frame) {
  if (!frame.opsets->contains(node.domain)) throw Error("the model states no opset for its domain");
  Operation op(builder_, node, frame.opsets->at(node.domain), inputs);
  const auto convert_body = [&](const Graph& graph, const std::vector<Value>& arguments) {
    return convert_subgraph(graph, arguments, frame);
  };
  const Code code =
      is_control_flow(node) ? convert_control_flow(op, convert_body) : all_rules().at(node.full_type())(op);
  op.check_all_read();
  std::vector<Value> results = builder_.evaluate_all(code);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (op.wants_output(i) && (i >= results.size() || !results[i]))
      Operation::refuse(fmt::format("an output at position {}", i));
  }
  return results;
}

std::vector<Value> Converter::convert_subgraph(const Graph& graph, const std::vector<Value>& inputs,
                                               const Frame& outer) {
  if (inputs.size() != graph.inputs.size()) throw Error("its body has the wrong number of inputs");
  Frame inner{
      .outer = &outer, .opsets = outer.opsets, .arguments = outer.arguments, .omitted = outer.omitted};
  for (std::size_t i = 0; i < inputs.size(); ++i) inner.values[graph.inputs[i].name] = inputs[i];
  Problems problems;
  const std::vector<Value> results = nested(problems).convert(graph, std::move(inner));
  if (std::ranges::count(results, Value()) > 0) Operation::refuse("a body that needs " + problems.first());
  return results;
}

std::vector<Value> Converter::call_function(const Function& function, const Node& node,
                                            const std::vector<Value>& inputs, const Frame& frame) {
  const Graph& body = function.body;
  if (inputs.size() > body.inputs.size() || node.outputs.size() > body.outputs.size())
    throw Error("it has more inputs or outputs than its function");
  Attributes arguments = node.attributes;
  arguments.insert(function.defaults.begin(), function.defaults.end());
  Opsets opsets = function.opsets;
  opsets.insert(frame.opsets->begin(), frame.opsets->end());

  Frame inner{.opsets = &opsets, .arguments = &arguments};
  for (std::size_t i = 0; i < body.inputs.size(); ++i) {
    if (i < inputs.size() && inputs[i]) {
      inner.values[body.inputs[i].name] = inputs[i];
    } else {
      inner.omitted.insert(body.inputs[i].name);
    }
  }
  return convert(body, std::move(inner));
}

void Converter::survey(const Node& node, const Opsets& opsets) {
  if (suppliers_.has_layer(node)) return;
  if (const auto local = model_.functions.find(function_key(node)); local != model_.functions.end()) {
    if (!surveyed_.insert(&local->second).second) return;
    for (const Node& inner : local->second.body.nodes) survey(inner, local->second.opsets);
    return;
  }
  if (!has_rule(node) && !has_standard_function(node, opsets) && !Suppliers::has_plugin(node))
    problems_.add_unknown(node);
  for (const auto& [name, attribute] : node.attributes) {
    const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&attribute);
    if (graph == nullptr) continue;
    for (const Node& inner : (*graph)->nodes) survey(inner, opsets);
  }
}

}  // namespace netrun::onnx
