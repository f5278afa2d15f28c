#include "ir/passes/constants.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/elements.h"
#include "ir/evaluator.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

/// A graph with no inputs whose outputs are the wanted constants.
Graph recipe_for(const Graph& graph, const std::vector<WantedConstant>& wanted) {
  Graph recipe{.values = graph.values, .nodes = graph.nodes};
  std::erase_if(recipe.nodes, has_effect);
  for (const WantedConstant& constant : wanted) recipe.outputs.push_back({.value = constant.value});
  recipe = widen_floats(inline_calls(remove_dead_nodes(recipe)));
  for (Value& value : recipe.values) value.layout = {};
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    ValueId& output = recipe.outputs[i].value;
    output = add_formula(recipe, conversion_of(recipe, output, wanted[i].type));
  }
  return fuse_formulas(recipe);
}

/// The tensor of a value that has the very bytes of a `Constant`.
std::optional<Tensor> existing_tensor(const Graph& graph, const Uses& uses, ValueId value) {
  const Node& node = graph.nodes[uses.producer(value)];
  if (const auto* constant = node.as<Constant>()) return constant->tensor;
  if (node.as<Formula>() == nullptr) return std::nullopt;
  const auto& [indices, body] = std::get<Formula>(node.operation);
  const auto subscripts = body->op == Op::read ? static_subscripts(body) : std::nullopt;
  if (!subscripts) return std::nullopt;
  const ValueId source = node.inputs[body->operand];
  const auto* constant = graph.nodes[uses.producer(source)].as<Constant>();
  const Shape& from = graph.values[source].shape;
  const Shape& to = graph.values[value].shape;
  const bool is_reshape =
      volume(from) == volume(to) &&
      ravel(*subscripts, from) == ravel(std::vector<Extent>(indices.begin(), indices.end()), to);
  return constant != nullptr && is_reshape ? std::optional(constant->tensor.reshaped(values(to)))
                                           : std::nullopt;
}

/// Adds a value with the largest magnitude in each row of a kernel.
ValueId add_row_peaks(Graph& graph, ValueId kernel) {
  const Formula element = conversion_of(graph, kernel, compute_type(graph.values[kernel].type));
  const std::vector<Symbol> across(element.indices.begin() + 1, element.indices.end());
  return add_formula(graph,
                     {{element.indices[0]}, reduce(Op::reduce_max, across, unary(Op::abs, element.body))});
}

/// Whether `type` holds a kernel without overflow, and with its typical elements above the subnormal range.
bool fits(Type type, const Tensor& row_peaks) {
  const double least_normal = type == Type::f16   ? 0x1p-14
                              : type == Type::f64 ? std::numeric_limits<double>::min()
                                                  : std::numeric_limits<float>::min();
  double peak = 0;
  for (const double row : row_peaks.elements<double>()) {
    if (std::isnan(row)) return false;
    peak = std::max(peak, row);
  }
  return peak >= 4 * least_normal && std::isfinite(rounded_to(type, peak));
}

}  // namespace

std::vector<Tensor> evaluate_constants(const Graph& graph, const std::vector<WantedConstant>& wanted) {
  if (wanted.empty()) return {};
  Graph recipe = recipe_for(graph, wanted);
  const Uses uses(recipe);
  std::vector<Tensor> tensors(wanted.size());
  std::vector<std::size_t> missing;
  std::vector<Port> ports;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (const auto existing = existing_tensor(recipe, uses, recipe.outputs[i].value)) {
      tensors[i] = *existing;
    } else {
      missing.push_back(i);
      ports.push_back(recipe.outputs[i]);
    }
  }
  recipe.outputs = std::move(ports);
  const std::vector<Tensor> computed = evaluate(remove_dead_nodes(recipe), {});
  for (std::size_t i = 0; i < missing.size(); ++i) tensors[missing[i]] = computed[i];
  return tensors;
}

std::set<int> spoilt_kernels(Graph graph, const std::map<int, ValueId>& kernels) {
  std::vector<WantedConstant> peaks;
  for (const auto& [key, kernel] : kernels) peaks.push_back({add_row_peaks(graph, kernel), Type::f64});
  const std::vector<Tensor> tensors = evaluate_constants(graph, peaks);
  std::set<int> spoilt;
  for (std::size_t i = 0; const auto& [key, kernel] : kernels) {
    if (!fits(graph.values[kernel].type, tensors[i++])) spoilt.insert(key);
  }
  return spoilt;
}

std::set<int> exact_kernels(const Graph& graph, const std::map<int, ValueId>& kernels) {
  constexpr std::int64_t most_elements = 1 << 14;
  const auto is_round = [](float x) { return x * 256 == std::floor(x * 256); };
  std::vector<int> keys;
  std::vector<WantedConstant> small;
  for (const auto& [key, kernel] : kernels) {
    const Value& value = graph.values[kernel];
    if (size_of(value.type) != 2 || volume(value.shape).value() > most_elements) continue;
    keys.push_back(key);
    small.push_back({kernel, Type::f32});
  }
  std::set<int> exact;
  for (std::size_t i = 0; const Tensor& tensor : evaluate_constants(graph, small)) {
    if (std::ranges::all_of(tensor.elements<float>(), is_round)) exact.insert(keys[i]);
    ++i;
  }
  return exact;
}

std::set<int> unbounded_factors(Graph graph, const std::multimap<int, Expr>& factors) {
  std::vector<WantedConstant> tables;
  for (const auto& [key, factor] : factors) {
    const std::set<Symbol> symbols = free_symbols(factor);
    tables.push_back({add_formula(graph, formula_over({symbols.begin(), symbols.end()}, factor)), Type::f32});
  }
  const std::vector<Tensor> tensors = evaluate_constants(graph, tables);
  std::set<int> unbounded;
  for (std::size_t i = 0; const auto& [key, factor] : factors) {
    if (!std::ranges::all_of(tensors[i++].elements<float>(), [](float x) { return std::isfinite(x); }))
      unbounded.insert(key);
  }
  return unbounded;
}

}  // namespace netrun::ir
