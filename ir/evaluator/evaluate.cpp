#include "ir/plugin/evaluate.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <stdexcept>

#include "ir/evaluator.h"
#include "ir/evaluator/control.h"
#include "ir/plugin/call.h"

namespace netrun::ir {
namespace {

Value row_major(const Value& value) { return {.type = value.type, .shape = value.shape}; }

Tensor evaluate_formula(const Graph& graph, const Node& node, std::span<const Tensor> operands) {
  std::vector<Value> inputs;
  std::vector<const void*> addresses;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    inputs.push_back(row_major(graph.values[node.inputs[i]]));
    addresses.push_back(operands[i].data());
  }
  const Value output = row_major(graph.values[node.outputs[0]]);
  Tensor result(output.type, values(output.shape));
  CompiledFormula(*node.as<Formula>(), std::move(inputs), output).run(addresses, result.data());
  return result;
}

std::vector<Tensor> evaluate_node(const Graph& graph, const Node& node, std::span<const Tensor> operands) {
  try {
    if (const auto* constant = node.as<Constant>()) return {constant->tensor};
    if (is_opaque(node)) return evaluate_plugin(graph, node, operands);
    if (const auto* call = node.as<Call>()) return evaluate(*call->definition, operands);
    if (node.as<Formula>() == nullptr) return evaluate_special(graph, node, operands);
    return {evaluate_formula(graph, node, operands)};
  } catch (const Error& error) {
    const Diagnostic& fault = error.diagnostics().front();
    if (fault.line != 0 || node.locations.empty()) throw;
    throw Error(diagnose(node.locations.front(), fault.message));
  }
}

Tensor checked(const Tensor& tensor, const Value& value) {
  if (tensor.type() != value.type || (!value.measured && to_shape(tensor.shape()) != value.shape)) {
    throw std::logic_error(fmt::format("evaluating {}{} as {}{}", to_string(tensor.type()),
                                       to_string(to_shape(tensor.shape())), to_string(value.type),
                                       to_string(value.shape)));
  }
  return tensor;
}

}  // namespace

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs) {
  if (inputs.size() != graph.inputs.size())
    throw std::logic_error("evaluating with the wrong number of inputs");
  std::vector<Tensor> tensors(graph.values.size());
  const auto define = [&](ValueId id, const Tensor& tensor) {
    tensors[id] = checked(tensor, graph.values[id]);
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) define(graph.inputs[i].value, inputs[i]);

  const Uses uses(graph);
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    const Node& node = graph.nodes[position];
    std::vector<Tensor> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) operands.push_back(tensors[id]);
    const std::vector<Tensor> results = evaluate_node(graph, node, operands);
    for (std::size_t i = 0; i < results.size(); ++i) define(node.outputs[i], results[i]);
    for (const ValueId id : node.inputs) {
      if (uses.consumers(id).back() == position && !uses.is_output(id)) tensors[id] = {};
    }
  }

  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) outputs.push_back(tensors[port.value]);
  return outputs;
}

}  // namespace netrun::ir
