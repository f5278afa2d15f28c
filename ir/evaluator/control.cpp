#include "ir/evaluator/control.h"

#include <algorithm>
#include <stdexcept>

#include "ir/control.h"
#include "ir/evaluator.h"
#include "ir/limits.h"
#include "ir/passes/control_flow.h"
#include "ir/primitives.h"

namespace netrun::ir {
namespace {

using Operands = std::span<const Tensor>;

bool is_true(const Tensor& flag) { return flag.elements<bool>()[0]; }

std::vector<Tensor> zeros_for(const Graph& graph, std::span<const ValueId> ids) {
  std::vector<Tensor> tensors;
  for (const ValueId id : ids) tensors.emplace_back(graph.values[id].type, values(graph.values[id].shape));
  return tensors;
}

std::vector<Tensor> evaluate_loop(const Graph& graph, const Node& node, const Loop& loop, Operands operands) {
  const std::vector<Tensor> stacks = zeros_for(graph, std::span(node.outputs).subspan(loop.carried));
  std::vector<Tensor> state(operands.begin(), operands.end());
  state.emplace_back();
  for (std::int64_t round = 0; loop.count != round && (!loop.is_conditional || is_true(state[0])); ++round) {
    if (round == limits::rounds) throw Error(endless_loop_message());
    state.back() = Tensor(Type::i64, {});
    state.back().elements<std::int64_t>()[0] = round;
    const std::vector<Tensor> results = evaluate(*loop.body, state);
    std::copy_n(results.begin(), loop.carried, state.begin());
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      const Tensor& row = results[loop.carried + i];
      std::copy_n(row.data(), row.bytes(), stacks[i].data() + round * row.bytes());
    }
  }
  state.resize(loop.carried);
  state.insert(state.end(), stacks.begin(), stacks.end());
  return state;
}

std::vector<Tensor> evaluate_stage(const Stage& stage, Operands operands) {
  std::vector<std::int64_t> counts;
  for (const Tensor& count : operands.first(count_inputs(stage)))
    counts.push_back(count.elements<std::int64_t>()[0]);
  return evaluate(specialize(*stage.body, stage_dims(stage, counts)), operands.subspan(counts.size()));
}

}  // namespace

std::vector<Tensor> evaluate_special(const Graph& graph, const Node& node, Operands operands) {
  if (const auto* branch = node.as<Branch>()) {
    if (branch->condition->op != Op::read) throw std::logic_error("a branch on dimensions was not settled");
    return evaluate(is_true(operands[0]) ? *branch->then : *branch->otherwise, operands);
  }
  if (const auto* loop = node.as<Loop>()) return evaluate_loop(graph, node, *loop, operands);
  if (const auto* stage = node.as<Stage>()) return evaluate_stage(*stage, operands);
  std::vector<Tensor> results = zeros_for(graph, node.outputs);
  run_primitive(std::get<Primitive>(node.operation), operands, results);
  return results;
}

}  // namespace netrun::ir
