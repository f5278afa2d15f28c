// With x = (p - zero) * s and w = q * t[c], a product is (sum(p q) - zero * sum(q)) * s * t[c].

#include <algorithm>
#include <map>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/constants.h"
#include "ir/passes/editing.h"
#include "ir/passes/quantize.h"
#include "ir/passes/quantize/integer_calls.h"
#include "ir/quantization.h"

namespace netrun::ir {
namespace {

/// What a u8 code and its zero point both lose to become i8, the one integer type that products take.
constexpr double unsigned_shift = 128;
/// More terms than this could overflow an i32.
constexpr std::int64_t most_terms = std::int64_t{1} << 16;

/// A tensor as dequantized codes. The parts are open, over `indices`.
struct Operand : Dequantization {
  std::vector<Symbol> indices;
};

/// Follows a value back through views and conversions. `uses` covers the first `known` values.
std::optional<Operand> as_operand(const Graph& graph, const Uses& uses, std::int64_t known, ValueId value) {
  auto [indices, body] = conversion_of(graph, value, graph.values[value].type);
  while (body->op == Op::read && body->operand < known && uses.producer(body->operand) >= 0) {
    const Node& node = graph.nodes[uses.producer(body->operand)];
    const auto subscripts = static_subscripts(body);
    if (node.as<Formula>() == nullptr || !subscripts) return std::nullopt;
    body = skip_float_conversions(element_at(open_formula(node), *subscripts));
  }
  const std::optional<Dequantization> parts = as_dequantization(body);
  return parts ? std::optional(Operand{*parts, indices}) : std::nullopt;
}

/// Writes constants of one element as literals, so that scales and zero points can be compared.
Graph with_literal_scalars(Graph graph) {
  const std::vector<bool> constant = constant_values(graph);
  std::vector<WantedConstant> wanted;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (constant[id] && graph.values[id].shape.empty())
      wanted.push_back({id, compute_type(graph.values[id].type)});
  }
  const std::vector<Tensor> tensors = evaluate_constants(graph, wanted);
  std::map<ValueId, Expr> literals;
  for (std::size_t i = 0; i < wanted.size(); ++i) literals.emplace(wanted[i].value, literal(tensors[i]));
  for (Node& node : graph.nodes) {
    const auto is_scalar = [&](ValueId input) { return literals.contains(input); };
    if (node.as<Formula>() == nullptr || std::ranges::none_of(node.inputs, is_scalar)) continue;
    const auto [indices, body] = open_formula(node);
    close_formula(node, {indices, rewrite_reads(body, [&](const Expr& read) {
                           return is_scalar(read->operand) ? convert(literals.at(read->operand), read->type)
                                                           : read;
                         })});
  }
  return graph;
}

bool is_uniform(const Expr& part) { return !part || free_symbols(part).empty(); }
bool is_zero(const Expr& part) { return !part || (part->op == Op::literal && part->number == 0); }

Expr shifted_zero(const Expr& zero, Type type) {
  if (zero && zero->op != Op::literal) return binary(Op::subtract, zero, literal(unsigned_shift, type));
  return literal((zero ? zero->number : 0) - unsigned_shift, type);
}

/// Whether the zero point is a value of the codes' own type, and so can pad them.
bool zero_is_code(const Dequantization& parts) {
  const Expr& zero = parts.zero;
  if (is_zero(zero)) return true;
  if (zero->op != Op::literal)
    return zero->op == Op::convert && zero->arguments[0]->type == parts.codes->type;
  return convert(cast(zero, parts.codes->type), zero->type)->number == zero->number;
}

/// The same values from signed codes. `type` is that of the zero point.
Operand as_signed(Operand operand, Type type) {
  if (operand.codes->type != Type::u8) return operand;
  const Expr wide = convert(operand.codes, Type::i32);
  operand.codes = convert(binary(Op::subtract, wide, literal(unsigned_shift, Type::i32)), Type::i8);
  operand.zero = shifted_zero(operand.zero, type);
  return operand;
}

/// The input's scale times the kernel's, which `quantize_by_ranges` writes as a quotient by the input's.
Expr product_of_scales(const Expr& input, const Expr& kernel) {
  if (!input || !kernel) return input ? input : kernel;
  if (kernel->op == Op::divide && same(kernel->arguments[1], input)) return kernel->arguments[0];
  return binary(Op::multiply, kernel, input);
}

class Lowerer {
 public:
  explicit Lowerer(const Graph& graph) : graph_(graph), uses_(graph), constant_(constant_values(graph)) {}

  Graph run() && {
    const int count = static_cast<int>(graph_.nodes.size());
    for (int position = 0; position < count; ++position) {
      const Node node = graph_.nodes[position];
      if (node.outputs.empty() || constant_[node.outputs[0]]) continue;
      std::optional<Formula> formula;
      if (node.as<Formula>() != nullptr) formula = reading_codes(open_formula(node));
      if (is_product(node)) formula = lowered_product(node);
      if (is_call_of(node, "max_pool")) formula = lowered_pool(node);
      if (!formula) continue;
      close_formula(graph_.nodes[position], *formula);
      note_codes(node, *formula);
    }
    sort_nodes(graph_);
    return remove_dead_nodes(graph_);
  }

 private:
  /// Lets a formula dequantize for itself, and from signed codes where there are any.
  Formula reading_codes(Formula formula) const {
    formula.body = rewrite_reads(formula.body, [&](const Expr& read) {
      const auto found = dequantizers_.find(read->operand);
      const auto subscripts = found != dequantizers_.end() ? static_subscripts(read) : std::nullopt;
      return subscripts ? element_at(found->second, *subscripts) : read;
    });
    std::optional<Dequantization> parts = as_dequantization(formula.body);
    if (!parts || parts->codes->op != Op::read || !signed_twins_.contains(parts->codes->operand))
      return formula;
    parts->codes =
        rebuild({.op = Op::read, .type = Type::i8, .operand = signed_twins_.at(parts->codes->operand)},
                parts->codes->arguments);
    parts->zero = shifted_zero(parts->zero, compute_type(formula.body->type));
    return {formula.indices, parts->expression(formula.body->type)};
  }

  /// Remembers a formula that dequantizes, and gives one that quantizes to u8 a twin in i8.
  void note_codes(const Node& node, const Formula& formula) {
    if (const auto parts = as_dequantization(formula.body);
        parts && parts->codes->op == Op::read && is_view(parts->codes) && is_eight_bit(parts->codes->type) &&
        is_uniform(parts->scale) && is_uniform(parts->zero))
      dequantizers_.emplace(node.outputs[0], formula);
    std::optional<Quantization> twin = as_quantization(formula.body);
    if (!twin || twin->type != Type::u8) return;
    twin->type = Type::i8;
    twin->zero -= unsigned_shift;
    const ValueId codes = add_formula(graph_, formula_over(formula.indices, twin->expression()), node);
    graph_.values[codes].name = graph_.values[node.outputs[0]].name;
    signed_twins_.emplace(node.outputs[0], codes);
  }

  /// A value that holds the codes of `value`, which all its readers share.
  ValueId stored_codes(ValueId value, const Operand& operand, const Node& origin) {
    if (reads_whole_in_place(graph_, operand.codes, operand.indices)) return operand.codes->operand;
    const auto [entry, is_new] = stored_codes_.try_emplace(value);
    if (is_new) entry->second = add_formula(graph_, formula_over(operand.indices, operand.codes), origin);
    return entry->second;
  }

  std::optional<Operand> operand_of(ValueId value) const {
    return as_operand(graph_, uses_, std::ssize(constant_), value);
  }

  std::optional<Formula> lowered_pool(const Node& node) {
    std::optional<Operand> x = operand_of(node.inputs[0]);
    const bool keeps_order = x && (!x->scale || (x->scale->op == Op::literal && x->scale->number > 0));
    if (!keeps_order || !is_eight_bit(x->codes->type) || !is_uniform(x->zero) ||
        !has_no_empty_window(graph_, node))
      return std::nullopt;
    const ValueId pooled = add_pool_like(graph_, node, stored_codes(node.inputs[0], *x, node));
    Formula result = conversion_of(graph_, pooled, x->codes->type);
    x->codes = result.body;
    result.body = x->expression(graph_.values[node.outputs[0]].type);
    return result;
  }

  /// Whether a constant part is 0 at every index.
  bool is_zero_everywhere(const Expr& part) const {
    if (!part || part->op == Op::literal) return is_zero(part);
    Graph recipe = graph_;
    const std::set<Symbol> symbols = free_symbols(part);
    const ValueId value = add_formula(recipe, formula_over({symbols.begin(), symbols.end()}, part));
    sort_nodes(recipe);
    const Tensor tensor = evaluate_constants(recipe, {{value, Type::f32}}).front();
    return std::ranges::all_of(tensor.elements<float>(), [](float element) { return element == 0; });
  }

  /// The kernel with its output channels first, if it has no zero point and at most a scale for each of them.
  std::optional<Operand> kernel_of(const Node& node, Type working) const {
    const Call& call = *node.as<Call>();
    std::optional<Operand> kernel = operand_of(node.inputs[1]);
    if (!kernel || !constant_[node.inputs[1]]) return std::nullopt;
    std::vector<Symbol>& indices = kernel->indices;
    if (call.layer == "matmul") {
      if (indices.size() != 2) return std::nullopt;
      if (!std::get<bool>(call.attributes.at("transpose_b"))) std::swap(indices[0], indices[1]);
    } else if (std::get<Extent>(call.attributes.at("groups")) != 1 && indices[1].extent() != 1) {
      // No 8-bit kernel for wide groups is as fast as those for floats.
      return std::nullopt;
    }
    std::set<Symbol> symbols = kernel->scale ? free_symbols(kernel->scale) : std::set<Symbol>{};
    symbols.erase(indices[0]);
    const Interval terms = volume(shape_of(std::span(indices).subspan(1))).bounds();
    if (!symbols.empty() || terms.min < 1 || terms.max > most_terms) return std::nullopt;
    kernel = as_signed(*kernel, working);
    return is_zero_everywhere(kernel->zero) ? kernel : std::nullopt;
  }

  /// The sum of a kernel's codes in one channel.
  Expr kernel_sum(ValueId kernel, const Symbol& channel, const Node& origin) {
    const Formula code = conversion_of(graph_, kernel, sum_type(graph_.values[kernel].type));
    const Expr sum = reduce(Op::reduce_sum, {code.indices.begin() + 1, code.indices.end()}, code.body);
    return read_at(add_formula(graph_, {{code.indices[0]}, sum}, origin), sum->type, {channel});
  }

  std::optional<Formula> lowered_product(const Node& node) {
    const Type type = graph_.values[node.outputs[0]].type;
    const Type working = compute_type(type);
    std::optional<Operand> x = operand_of(node.inputs[0]);
    if (!x || !is_uniform(x->scale) || !is_uniform(x->zero) || !zero_is_code(*x)) return std::nullopt;
    x = as_signed(*x, working);
    const std::optional<Operand> w = kernel_of(node, working);
    if (!w || w->codes->type != x->codes->type) return std::nullopt;

    const ValueId input = stored_codes(node.inputs[0], *x, node);
    const ValueId kernel = add_formula(graph_, formula_over(w->indices, w->codes), node);
    const bool is_conv = is_call_of(node, "conv");
    const Expr padding = is_zero(x->zero) ? nullptr : cast(x->zero, x->codes->type);
    const ValueId sums = is_conv ? add_conv_like(graph_, node, input, kernel, padding)
                                 : add_matmul(graph_, input, kernel, node);
    graph_.values[sums].name = graph_.values[node.outputs[0]].name;

    auto [indices, body] = conversion_of(graph_, sums, graph_.values[sums].type);
    const Symbol& channel = is_conv ? indices[1] : indices.back();
    // In the sums' own type, since the two may nearly cancel.
    if (padding)
      body = binary(Op::subtract, body,
                    binary(Op::multiply, kernel_sum(kernel, channel, node), convert(padding, body->type)));
    body = convert(body, working);
    if (const Expr scale = product_of_scales(x->scale, w->scale))
      body = binary(Op::multiply, body, substitute(scale, {{w->indices[0], channel}}));
    return Formula{indices, convert(body, type)};
  }

  Graph graph_;
  // These two cover the values that the graph came with.
  Uses uses_;
  std::vector<bool> constant_;
  /// Open formulas.
  std::map<ValueId, Formula> dequantizers_;
  std::map<ValueId, ValueId> signed_twins_;
  std::map<ValueId, ValueId> stored_codes_;
};

}  // namespace

bool has_dequantized_product(const Graph& graph) {
  const auto is_byte = [](const Value& value) {
    return size_of(value.type) == 1 && value.type != Type::boolean;
  };
  if (std::ranges::none_of(graph.values, is_byte)) return false;
  const Uses uses(graph);
  const auto is_dequantized = [&](ValueId value) {
    return as_operand(graph, uses, std::ssize(graph.values), value).has_value();
  };
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return is_product(node) && std::ranges::all_of(node.inputs, is_dequantized);
  });
}

Graph lower_quantizers(const Graph& graph) {
  return has_dequantized_product(graph) ? Lowerer(with_literal_scalars(graph)).run() : graph;
}

}  // namespace netrun::ir
