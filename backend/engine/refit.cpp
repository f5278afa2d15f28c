#include "backend/engine/refit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace netrun::backend {
namespace {

/// A script can use the values of integer tensors up to this size as extents.
constexpr std::int64_t largest_shape_tensor = 64;

bool overflowed(const Tensor& before, const Tensor& after) {
  const auto count_finite = [](const Tensor& tensor) {
    const Tensor wide = tensor.to(Type::f64);
    return std::ranges::count_if(wide.elements<double>(), [](double value) { return std::isfinite(value); });
  };
  return count_finite(after) < count_finite(before);
}

/// `given` as the type of the weight that it replaces. Adds its name to `rounded` if that changed it.
Tensor fitted(const std::string& name, const Tensor& old, const Tensor& given,
              std::set<std::string>& rounded) {
  const bool is_same_kind = given.type() == old.type() || (is_float(given.type()) && is_float(old.type()));
  if (given.shape() != old.shape() || !is_same_kind) {
    throw Error(fmt::format("weight '{}' is {}{} in the engine, but was given {}{}", name,
                            to_string(old.type()), old.shape(), to_string(given.type()), given.shape()));
  }
  const bool may_be_extents =
      (old.type() == Type::i64 || old.type() == Type::i32) && old.size() <= largest_shape_tensor;
  if (may_be_extents && !old.has_bytes_of(given)) {
    throw Error(fmt::format(
        "weight '{}' may have decided extents when the engine was built; to change it, build from the script",
        name));
  }
  if (given.type() == old.type()) return given.copy();
  Tensor converted = given.to(old.type());
  if (converted.to(given.type()).has_bytes_of(given)) return converted;
  if (overflowed(given, converted)) {
    throw Error(fmt::format("weight '{}' is {} in the engine, which cannot hold its new values", name,
                            to_string(old.type())));
  }
  rounded.insert(name);
  return converted;
}

/// Calls `change` on each named weight, also inside branches and loops.
void change_weights(ir::Graph& graph, const std::function<void(ir::Constant&)>& change) {
  const auto descend = [&](std::shared_ptr<const ir::Graph>& inner) {
    const auto copy = std::make_shared<ir::Graph>(*inner);
    change_weights(*copy, change);
    inner = copy;
  };
  for (ir::Node& node : graph.nodes) {
    auto* constant = std::get_if<ir::Constant>(&node.operation);
    if (constant != nullptr && !constant->weight.empty()) change(*constant);
    if (auto* loop = std::get_if<ir::Loop>(&node.operation)) descend(loop->body);
    if (auto* branch = std::get_if<ir::Branch>(&node.operation)) {
      descend(branch->then);
      descend(branch->otherwise);
    }
  }
}

}  // namespace

Tensors weights_of(ir::Graph graph) {
  Tensors weights;
  change_weights(graph,
                 [&](const ir::Constant& constant) { weights.emplace(constant.weight, constant.tensor); });
  return weights;
}

ir::Graph with_own_weights(ir::Graph graph) {
  change_weights(graph, [](ir::Constant& constant) { constant.tensor = constant.tensor.copy(); });
  return graph;
}

Refitted refit(const ir::Graph& graph, const Tensors& weights) {
  const Tensors old = weights_of(graph);
  for (const auto& [name, tensor] : weights) {
    if (!old.contains(name)) throw Error(fmt::format("the engine has no weight named '{}'", name));
  }
  Refitted result{graph};
  std::set<std::string> rounded;
  change_weights(result.graph, [&](ir::Constant& constant) {
    const auto given = weights.find(constant.weight);
    if (given != weights.end())
      constant.tensor = fitted(constant.weight, constant.tensor, given->second, rounded);
  });
  if (rounded.empty()) return result;
  const std::string& first = *rounded.begin();
  result.warnings.push_back(
      {.severity = Diagnostic::Severity::warning,
       .message = fmt::format("{} of the new weights, such as '{}', are rounded to the engine's {}",
                              rounded.size(), first, to_string(old.at(first).type())),
       .notes = {"to keep all their bits, build from the script"}});
  return result;
}

}  // namespace netrun::backend
