#include "backend/checking/reference.h"

#include <algorithm>
#include <cmath>

#include "backend/running/dead_rows.h"
#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/evaluator.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/passes/quantize.h"
#include "ir/quantization.h"

namespace netrun::backend {
namespace {

/// Two ways to round give errors of one size, but each is a single draw.
constexpr double margin = 3;
/// Past this relative error a result is mostly noise, whatever the cause.
constexpr double meaningless = 0.5;
/// How many roundings' worth the error of a sum of some thousands of terms is, in another order.
constexpr double roundings_per_sum = 16;

std::vector<Reference> with_tolerance_of_types(const ir::Graph& graph, std::span<const Tensor> inputs) {
  const Tolerance tolerance = tolerance_for(coarsest_rounding(graph));
  std::vector<Reference> references;
  for (Tensor& tensor : evaluate_widened(graph, inputs)) {
    references.push_back({.tensor = std::move(tensor), .tolerance = tolerance});
  }
  return references;
}

/// Widens the tolerance by `factor` times the error of `rounded`, which is a right result too.
void allow_for(const Tensor& rounded, double factor, Reference& reference) {
  if (rounded.shape() != reference.tensor.shape()) return;
  const Difference noise = compare(rounded, reference.tensor);
  Tolerance& tolerance = reference.tolerance;
  tolerance.relative_norm = std::min(tolerance.relative_norm + (factor * noise.relative_norm), meaningless);
  tolerance.largest += factor * noise.largest;
  // Rounding can flip a choice, such as an argmax, but never excuses an overflow.
  if (!is_float(rounded.type()))
    tolerance.mismatches += std::llround(factor * static_cast<double>(noise.mismatches));
}

void allow_for(const std::vector<Tensor>& rounded, double factor, std::vector<Reference>& references) {
  for (std::size_t i = 0; i < references.size(); ++i) allow_for(rounded[i], factor, references[i]);
}

bool has_f32_sum(const ir::Node& node) {
  const auto* formula = node.as<ir::Formula>();
  if (formula == nullptr)
    return std::ranges::any_of(ir::graphs_in(node), [](const auto& inner) {
      return std::ranges::any_of(inner->nodes, has_f32_sum);
    });
  bool found = false;
  ir::visit(formula->body, [&](const ir::Expr& expr) {
    found |= expr->op == ir::Op::reduce_sum && expr->type == Type::f32;
  });
  return found;
}

bool computes_narrow_floats(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    const Type type = graph.values[node.outputs[0]].type;
    return (node.as<ir::Constant>() == nullptr && type != compute_type(type)) ||
           std::ranges::any_of(ir::graphs_in(node),
                               [](const auto& inner) { return computes_narrow_floats(*inner); });
  });
}

/// Rounds what the f32 sums read to bf16, which has f32's range and errors large enough to measure.
ir::Graph with_coarse_sums(ir::Graph graph) {
  for (ir::Node& node : graph.nodes) {
    for (auto* inner : ir::graph_slots(node))
      *inner = std::make_shared<const ir::Graph>(with_coarse_sums(**inner));
    if (node.as<ir::Formula>() == nullptr || !has_f32_sum(node)) continue;
    ir::Expr& body = std::get<ir::Formula>(node.operation).body;
    body = ir::rewrite(body, [](const ir::Expr& expr) {
      if (expr->op != ir::Op::read || expr->type != Type::f32) return expr;
      return ir::convert(ir::cast(expr, Type::bf16), Type::f32);
    });
  }
  return graph;
}

/// Whether a formula rounds the result of float arithmetic, which devices may do in another order, to codes.
bool quantizes(const ir::Node& node) {
  const auto* formula = node.as<ir::Formula>();
  bool found = false;
  if (formula != nullptr)
    ir::visit(formula->body, [&](const ir::Expr& expr) { found |= ir::as_quantization(expr).has_value(); });
  return found;
}

/// A value within its rounding error of a tie may get either code. This is that error, in steps of a code.
double reach_of_ties(const ir::Graph& graph) {
  constexpr double largest_code = 256;
  return std::clamp(largest_code * unit_roundoff(coarsest_rounding(graph)), 1e-3, 0.125);
}

std::int64_t expected_near_misses(const ir::Graph& region, std::int64_t elements) {
  constexpr std::int64_t by_chance = 2;
  return by_chance + std::llround(reach_of_ties(region) * static_cast<double>(elements));
}

/// Adds `steps` of a code to each value that is rounded to an integer code.
ir::Graph with_shifted_codes(ir::Graph graph, double steps) {
  for (ir::Node& node : graph.nodes) {
    if (!quantizes(node)) continue;
    ir::Expr& body = std::get<ir::Formula>(node.operation).body;
    body = ir::rewrite(body, [&](const ir::Expr& expr) {
      std::optional<ir::Quantization> parts = ir::as_quantization(expr);
      if (!parts || parts->type == Type::fp8) return expr;
      parts->value =
          ir::binary(ir::Op::add, parts->value, ir::literal(steps / parts->factor(), parts->value->type));
      return parts->expression();
    });
  }
  return graph;
}

/// For floats that are computed from codes: those near a tie go down in one evaluation, and up in another.
void allow_for_ties(const ir::Graph& graph, std::span<const Tensor> inputs,
                    std::vector<Reference>& references) {
  const auto holds_floats = [](const Reference& reference) { return is_float(reference.tensor.type()); };
  if (std::ranges::none_of(graph.nodes, quantizes) || std::ranges::none_of(references, holds_floats)) return;
  for (const double steps : {-reach_of_ties(graph), reach_of_ties(graph)}) {
    const std::vector<Tensor> results =
        evaluate_widened(with_shifted_codes(ir::widen_floats(graph), steps), inputs);
    for (std::size_t i = 0; i < references.size(); ++i) {
      if (holds_floats(references[i]))
        allow_for(without_dead_rows(graph, inputs, i, results[i]), 1, references[i]);
    }
  }
}

/// Whether a step rounds values that devices may compute in other ways. What it only reads is the same on
/// each, and so are the sums of an 8-bit product.
bool quantizes_float_arithmetic(const ir::Graph& region) {
  const auto is_product = [&](const ir::Node& node) { return ir::is_eight_bit_product(region, node); };
  if (std::ranges::any_of(region.nodes, is_product)) return false;
  const auto computes = [](const ir::Node& node) {
    const auto* formula = node.as<ir::Formula>();
    if (formula == nullptr) return node.as<ir::Constant>() == nullptr;
    const std::optional<ir::Quantization> parts = ir::as_quantization(formula->body);
    return !parts || ir::skip_float_conversions(parts->value)->op != ir::Op::read;
  };
  return std::ranges::any_of(region.nodes, computes);
}

/// For codes. Ties may be far more common than by chance: half of all means of two codes are one. So this
/// counts them, in a band as wide as that of `expected_near_misses`.
void allow_for_counted_ties(const ir::Graph& region, std::span<const Tensor> inputs,
                            std::vector<Reference>& references) {
  const auto holds_codes = [](const Reference& reference) { return reference.tolerance.near_misses > 0; };
  if (std::ranges::none_of(references, holds_codes) || !quantizes_float_arithmetic(region)) return;
  const auto shifted = [&](double steps) {
    return evaluate_widened(with_shifted_codes(ir::widen_floats(region), steps), inputs);
  };
  const std::vector<Tensor> down = shifted(-reach_of_ties(region) / 2);
  const std::vector<Tensor> up = shifted(reach_of_ties(region) / 2);
  for (std::size_t i = 0; i < references.size(); ++i) {
    std::int64_t& allowed = references[i].tolerance.near_misses;
    if (holds_codes(references[i])) allowed = std::max(allowed, compare(down[i], up[i]).near_misses);
  }
}

/// The sum of floats that `expr` is, apart from a constant factor; or null.
ir::Expr as_scaled_sum(ir::Expr expr) {
  const auto is_scaling = [&] {
    return (expr->op == ir::Op::multiply || expr->op == ir::Op::divide) &&
           ir::reads_of(expr->arguments[1]).empty();
  };
  while (expr->op == ir::Op::convert || is_scaling()) expr = expr->arguments[0];
  return expr->op == ir::Op::reduce_sum && is_float(expr->type) ? expr : nullptr;
}

/// A sum errs by a share of what its terms would add up to with random signs. They may cancel far below that,
/// as in the mean of a row that was centred.
void allow_for_cancellation(const ir::Graph& region, std::span<const Tensor> inputs, std::size_t output,
                            Reference& reference) {
  ir::Graph graph = ir::widen_floats(region);
  const int producer = ir::Uses(graph).producer(graph.outputs[output].value);
  auto* formula = producer < 0 ? nullptr : std::get_if<ir::Formula>(&graph.nodes[producer].operation);
  const ir::Expr sum = formula != nullptr ? as_scaled_sum(formula->body) : nullptr;
  if (!sum) return;
  double terms = 1;
  for (const ir::Symbol& index : sum->indices) terms *= static_cast<double>(index.extent().bounds().max);
  const ir::Expr typical =
      ir::binary(ir::Op::divide, ir::reduce(sum->op, sum->indices, ir::unary(ir::Op::abs, sum->arguments[0])),
                 ir::literal(std::sqrt(std::max(terms, 1.0)), sum->type));
  formula->body =
      ir::rewrite(formula->body, [&](const ir::Expr& expr) { return expr == sum ? typical : expr; });
  const double excess = compare(evaluate_widened(graph, inputs)[output], reference.tensor).relative_norm;
  // Without cancellation, the two differ by up to their own size.
  const double factor = std::max(excess / 2, 1.0);
  reference.tolerance.relative_norm *= factor;
  reference.tolerance.largest *= factor;
}

/// A kernel rounds what a comparison reads of another of its formulas, or a maximum would equal none of its
/// stored terms. Casts say so in a way that widening keeps.
ir::Graph with_compared_results_rounded(const ir::Graph& region) {
  const ir::Uses uses(region);
  ir::Graph result = region;
  for (ir::Node& node : result.nodes) {
    auto* formula = std::get_if<ir::Formula>(&node.operation);
    if (formula == nullptr) continue;
    const auto rounded = [&](const ir::Expr& side) {
      if (side->op != ir::Op::read) return side;
      const int producer = uses.producer(node.inputs[side->operand]);
      const bool is_of_formula = producer >= 0 && region.nodes[producer].as<ir::Formula>() != nullptr;
      return is_of_formula ? ir::cast(side, side->type) : side;
    };
    formula->body = ir::rewrite(formula->body, [&](const ir::Expr& expr) {
      return ir::compares_halves(expr) ? ir::map_arguments(expr, rounded) : expr;
    });
  }
  return result;
}

}  // namespace

std::vector<Tensor> evaluate_widened(const ir::Graph& graph, std::span<const Tensor> inputs) {
  std::vector<Tensor> wide;
  for (const Tensor& input : inputs) wide.push_back(input.to(compute_type(input.type())));
  return ir::evaluate(ir::widen_floats(graph), wide);
}

Tolerance step_tolerance(const ir::Graph& region, std::size_t output, std::int64_t elements) {
  Tolerance tolerance = tolerance_for(coarsest_rounding(region));
  if (is_integer(region.values[region.outputs[output].value].type) &&
      std::ranges::any_of(region.nodes, quantizes))
    tolerance.near_misses = expected_near_misses(region, elements);
  return tolerance;
}

std::vector<Reference> step_reference(const ir::Graph& region, std::span<const Tensor> inputs) {
  // Such a step is a network of its own, in which errors add up.
  if (ir::is_control(region.nodes.back())) return network_reference(region, inputs);
  std::vector<Reference> references = with_tolerance_of_types(with_compared_results_rounded(region), inputs);
  for (std::size_t i = 0; i < references.size(); ++i) {
    references[i].tensor = without_dead_rows(region, inputs, i, references[i].tensor);
    references[i].tolerance = step_tolerance(region, i, references[i].tensor.size());
    // A result that is subnormal in its type loses more than a rounding's share.
    const Type type = region.values[region.outputs[i].value].type;
    if (type != compute_type(type)) allow_for(references[i].tensor.to(type), 1, references[i]);
  }
  allow_for_ties(region, inputs, references);
  allow_for_counted_ties(region, inputs, references);
  for (std::size_t i = 0; i < references.size(); ++i)
    allow_for_cancellation(region, inputs, i, references[i]);
  return references;
}

std::vector<Reference> network_reference(const ir::Graph& network, std::span<const Tensor> inputs) {
  const ir::Graph graph = ir::inline_calls(network);
  std::vector<Reference> references = with_tolerance_of_types(graph, inputs);

  const bool has_narrow_floats = computes_narrow_floats(graph);
  if (has_narrow_floats) allow_for(ir::evaluate(graph, inputs), margin, references);

  if (const std::optional<ir::Graph> rounded = ir::simulate_eight_bits(network))
    allow_for(ir::evaluate(*rounded, inputs), margin, references);
  // One code that is off by one sets off others, until the error is that of much coarser arithmetic.
  if (std::ranges::any_of(graph.nodes, quantizes) && std::ranges::any_of(graph.nodes, has_f32_sum))
    allow_for(evaluate_widened(with_coarse_sums(ir::widen_floats(graph)), inputs), 1, references);
  allow_for_ties(graph, inputs, references);

  // The evaluator cannot round as TF32 or another order of summing would, but small errors scale linearly.
  const bool has_tf32 = ir::holds_node(graph, &ir::Node::allows_tf32);
  if ((has_tf32 || !has_narrow_floats) && std::ranges::any_of(graph.nodes, has_f32_sum)) {
    // TF32 has the digits of f16, and tensor cores may truncate to them, which errs twice as far.
    const double roundoff =
        has_tf32 ? 2 * unit_roundoff(Type::f16) : roundings_per_sum * unit_roundoff(Type::f32);
    const double factor = margin * roundoff / unit_roundoff(Type::bf16);
    allow_for(evaluate_widened(with_coarse_sums(graph), inputs), factor, references);
  }
  return references;
}

}  // namespace netrun::backend
