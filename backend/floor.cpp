#include "backend/floor.h"

#include <algorithm>
#include <map>

#include "ir/calls.h"
#include "ir/quantization.h"

namespace netrun::backend {
namespace {

double elements_of(const ir::Value& value) { return static_cast<double>(ir::volume(value.shape).typical()); }

/// The products that go into each result of a convolution or a matmul.
std::optional<double> products_of(const ir::Graph& graph, const ir::Node& node) {
  if (const auto matmul = ir::as_matmul(graph, node)) return static_cast<double>(matmul->k);
  const auto conv = ir::as_conv(graph, node);
  if (!conv) return std::nullopt;
  std::int64_t products = conv->in_channels / conv->groups;
  for (const ir::WindowAxis& axis : conv->axes) products *= axis.window;
  return static_cast<double>(products);
}

/// How many times each part of a formula is evaluated, counting both sides of a select.
std::map<const ir::ExprNode*, double> count_evaluations(const ir::Expr& body, double elements) {
  std::vector<const ir::ExprNode*> parts;
  ir::visit(body, [&](const ir::Expr& part) { parts.push_back(part.get()); });
  std::map<const ir::ExprNode*, double> counts{{body.get(), elements}};
  std::ranges::reverse(parts);
  for (const ir::ExprNode* part : parts) {
    double count = counts[part];
    for (const ir::Symbol& index : part->indices) count *= static_cast<double>(index.extent().bounds().max);
    for (const ir::Expr& argument : part->arguments) {
      counts[argument.get()] = std::max(counts[argument.get()], count);
    }
  }
  return counts;
}

bool is_arithmetic(const ir::ExprNode& part) {
  return is_float(part.type) && part.op != ir::Op::literal && part.op != ir::Op::read &&
         part.op != ir::Op::convert && part.op != ir::Op::select;
}

/// Adds the operations of a graph to `work`, and returns for each value how many reads of it there are.
std::vector<double> add_operations(const ir::Graph& graph, Work& work) {
  std::vector<double> reads(graph.values.size());
  for (const ir::Node& node : graph.nodes) {
    const ir::Value& output = graph.values[node.outputs.front()];
    if (const auto* formula = node.as<ir::Formula>()) {
      const auto counts = count_evaluations(formula->body, elements_of(output));
      for (const auto& [part, count] : counts) {
        if (part->op == ir::Op::read) reads[node.inputs[part->operand]] += count;
        if (ir::is_reduction(part->op)) {
          work.scalar_operations += counts.at(part->arguments.front().get());
        } else if (is_arithmetic(*part)) {
          work.scalar_operations += count;
        }
      }
    } else if (const auto* call = node.as<ir::Call>()) {
      for (const ir::ValueId input : node.inputs) reads[input] += elements_of(graph.values[input]);
      if (const auto products = products_of(graph, node)) {
        const bool is_eight_bit = ir::is_eight_bit_product(graph, node);
        const bool on_matrix_units = size_of(output.type) <= 2 || node.allows_tf32 || is_eight_bit;
        (on_matrix_units ? work.matrix_operations : work.scalar_operations) +=
            (is_eight_bit ? 1 : 2) * *products * elements_of(output);
      } else {
        add_operations(*call->definition, work);
      }
    } else {
      for (const ir::ValueId input : node.inputs) reads[input] += elements_of(graph.values[input]);
      if (const auto* loop = node.as<ir::Loop>(); loop != nullptr && !loop->is_conditional) {
        const Work round = work_of(*loop->body);
        const auto rounds = static_cast<double>(loop->count.value_or(0).typical());
        work.matrix_operations += rounds * round.matrix_operations;
        work.scalar_operations += rounds * round.scalar_operations;
      }
    }
  }
  return reads;
}

}  // namespace

Work work_of(const ir::Graph& region) {
  Work work;
  const std::vector<double> reads = add_operations(region, work);
  // A lookup reads only part of its table.
  const auto add_read = [&](ir::ValueId id) {
    const ir::Value& value = region.values[id];
    work.bytes += std::min(reads[id], elements_of(value)) * static_cast<double>(size_of(value.type));
  };
  for (const ir::Port& port : region.inputs) add_read(port.value);
  for (const ir::Node& node : region.nodes) {
    if (node.as<ir::Constant>() != nullptr) add_read(node.outputs.front());
  }
  for (const ir::Port& port : region.outputs) {
    const ir::Value& value = region.values[port.value];
    work.bytes += elements_of(value) * static_cast<double>(size_of(value.type));
  }
  return work;
}

Floor floor_of(const Step& step, const Limits& limits) {
  const Work work = work_of(step.region);
  const double operations_us = std::max(work.matrix_operations / limits.matrix_operations_per_us,
                                        work.scalar_operations / limits.scalar_operations_per_us);
  return std::ranges::max(
      {Floor{limits.launch_us, "launch"}, Floor{work.bytes / limits.bytes_per_us, "bytes"},
       Floor{operations_us, "operations"}},
      {}, &Floor::us);
}

}  // namespace netrun::backend
