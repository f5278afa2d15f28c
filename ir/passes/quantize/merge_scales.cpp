// A tail bounds the speed of an 8-bit product, so all its scales become one multiply-add for each channel:
//   round(relu(sums * a[c] + b[c] + residual * r) / s)
//   becomes round(relu(sums * A[c] + B[c] + residual * R)).

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/elements.h"
#include "ir/passes/arithmetic.h"
#include "ir/passes/constants.h"
#include "ir/passes/editing.h"
#include "ir/passes/quantize.h"
#include "ir/quantization.h"

namespace netrun::ir {
namespace {

/// An i32 holds the sum of this many products of two i8.
constexpr std::int64_t most_terms = (std::int64_t{1} << 17) - 1;

/// The results of a graph's convolutions and matmuls.
struct Products {
  std::set<ValueId> all;
  /// Those of 8 bits, with the most terms that an element has.
  std::map<ValueId, std::int64_t> sums;
};

Products products_of(const Graph& graph) {
  Products products;
  for (const Node& node : graph.nodes) {
    if (is_product(node)) products.all.insert(node.outputs[0]);
    if (!is_eight_bit_product(graph, node)) continue;
    const Shape& kernel = graph.values[node.inputs[1]].shape;
    const Extent terms = is_call_of(node, "conv") ? volume({kernel.begin() + 1, kernel.end()})
                                                  : graph.values[node.inputs[0]].shape.back();
    products.sums.emplace(node.outputs[0], terms.bounds().max);
  }
  return products;
}

Expr scaled(const Expr& value, const Expr& scale) { return times(to_f32(value), scale); }

/// Scaled terms and a shift, in f32. Scales and the shift read only constants.
struct Affine {
  struct Term {
    Expr value;
    Expr scale;
    /// How many products of codes the value adds up.
    std::int64_t count = 0;
  };
  /// The values are reads of products' sums, in their own type.
  std::vector<Term> sums;
  std::vector<Term> others;
  Expr shift;

  /// Sums with one scale are added first, which lets one kernel compute both, unless they could wrap.
  void add_sums(const Expr& read, const Expr& scale, std::int64_t count) {
    const auto partner = std::ranges::find_if(sums, [&](const Term& term) {
      return term.value->type == read->type && same(term.scale, scale) &&
             (is_float(read->type) || count <= most_terms - term.count);
    });
    if (partner == sums.end()) return sums.push_back({read, scale, count});
    partner->value = binary(Op::add, partner->value, read);
    partner->count += count;
  }
};

/// The codes that `quantization` would get back from `value`, or null.
Expr codes_behind(const Expr& value, const Quantization& quantization) {
  const std::optional<Dequantization> parts = as_dequantization(convert(value, Type::f32));
  if (!parts || parts->codes->type != quantization.type) return nullptr;
  const auto number_or = [](const Expr& part, double absent) {
    if (!part) return absent;
    return part->op == Op::literal ? part->number : NAN;
  };
  // A few roundings of the scales cannot move a code of 8 bits.
  const bool has_same_scale = std::abs((number_or(parts->scale, 1) * quantization.factor()) - 1) < 1e-6;
  return has_same_scale && number_or(parts->zero, 0) == quantization.zero ? parts->codes : nullptr;
}

/// Whether `value` picks among elements of which some are such codes.
bool picks_codes(const Expr& value, const Quantization& quantization) {
  const Expr picked = skip_float_conversions(value);
  if (picked->op == Op::reduce_max) return picks_codes(picked->arguments[0], quantization);
  if (picked->op != Op::select) return codes_behind(picked, quantization) != nullptr;
  return picks_codes(picked->arguments[1], quantization) || picks_codes(picked->arguments[2], quantization);
}

/// Rewrites one open formula.
class ScaleMerger {
 public:
  ScaleMerger(const Graph& graph, const std::vector<bool>& constant, const Products& products,
              const Expr& body)
      : graph_(graph), constant_(constant), products_(products), shared_(shared_parts(body)) {}

  Expr merged(const Expr& node) {
    if (const auto found = done_.find(node); found != done_.end()) return found->second;
    Expr result;
    if (const std::optional<Quantization> quantization = as_quantization(node)) {
      result = quantized(*quantization);
    } else if (const Affine affine = take_apart(node, f32_literal(1)); !affine.sums.empty()) {
      result = convert(assembled(affine), node->type);
    } else {
      result = map_arguments(node, [&](const Expr& argument) { return merged(argument); });
    }
    return done_[node] = result;
  }

  /// All that `merged` has multiplied terms by.
  const std::vector<Expr>& scales() const { return scales_; }

 private:
  bool is_sums(const ExprNode& node) const {
    return node.op == Op::read && products_.sums.contains(node.operand);
  }
  bool holds_product(const Expr& root) const {
    return any_node(root, [&](const ExprNode& node) {
      return node.op == Op::read && products_.all.contains(node.operand);
    });
  }
  /// The terms of any other sum may cancel, so it keeps its brackets. Codes are too short for that to matter.
  bool may_spread(const Expr& sum) const {
    if (sum->op != Op::add && sum->op != Op::subtract) return false;
    return holds_product(sum) || (as_dequantization(sum) && is_constant(sum->arguments[1]));
  }
  bool is_constant(const Expr& node) const { return is_safe_constant(graph_, constant_, node); }
  /// A scale is checked before it is trusted, so its extents must be known.
  bool is_scale(const Expr& node) const {
    const auto is_fixed = [](const Symbol& index) { return index.extent().constant().has_value(); };
    return is_constant(node) && std::ranges::all_of(free_symbols(node), is_fixed);
  }
  bool is_shared(const Expr& node) const { return shared_.contains(node.get()); }

  Expr quantized(Quantization quantization) {
    const Expr value = skip_float_conversions(quantization.value);
    const auto of = [&](const Expr& part) {
      quantization.value = part;
      return quantized(quantization);
    };
    if (Expr codes = codes_behind(value, quantization)) return merged(codes);
    if (value->op == Op::literal && std::isinf(value->number))
      return literal(rounded_to(quantization.type, value->number), quantization.type);
    if (picks_codes(value, quantization)) {
      if (value->op == Op::reduce_max) return reduce(value->op, value->indices, of(value->arguments[0]));
      return select(value->arguments[0], of(value->arguments[1]), of(value->arguments[2]));
    }
    // The codes are exact with no product in the way, and those of a division with none of 8 bits.
    const bool holds_sums = any_node(value, [&](const ExprNode& node) { return is_sums(node); });
    if (quantization.divides ? !holds_sums : !holds_product(value)) {
      quantization.value = merged(value);
      return quantization.expression();
    }
    Affine affine = take_apart(value, f32_literal(quantization.factor()), !is_shared(value));
    // Adding an odd number before rounding would send ties the other way.
    if (quantization.zero != 0 && std::fmod(quantization.zero, 2) == 0)
      accumulate(affine.shift, f32_literal(std::exchange(quantization.zero, 0)));
    return Quantization{.value = assembled(affine), .type = quantization.type, .zero = quantization.zero}
        .expression();
  }

  Affine take_apart(const Expr& root, const Expr& scale, bool may_open = true) const {
    Affine affine;
    add(root, scale, may_open, affine);
    return affine;
  }

  /// Adds `node` times `scale`. A node with other readers stays closed, so that it is computed once.
  void add(const Expr& node, const Expr& scale, bool may_open, Affine& affine) const {
    if (compute_type(node->type) != Type::f32 || node->type == Type::fp8)
      return affine.others.push_back({node, scale});
    const std::vector<Expr>& arguments = node->arguments;
    const auto descend = [&](const Expr& part, const Expr& factor) {
      add(part, factor, !is_shared(part), affine);
    };
    const Expr& read = node->op == Op::convert ? arguments[0] : node;
    if (is_sums(*read)) return affine.add_sums(read, scale, products_.sums.at(read->operand));
    if (is_constant(node)) {
      accumulate(affine.shift, scaled(node, scale));
    } else if (may_open && skip_float_conversions(node) != node) {
      descend(arguments[0], scale);
    } else if (may_open && may_spread(node)) {
      descend(arguments[0], scale);
      descend(arguments[1], node->op == Op::add ? scale : unary(Op::negate, scale));
    } else if (may_open && node->op == Op::multiply && (is_scale(arguments[1]) || is_scale(arguments[0]))) {
      const int side = is_scale(arguments[1]) ? 1 : 0;
      descend(arguments[1 - side], scaled(arguments[side], scale));
    } else if (may_open && node->op == Op::divide && is_scale(arguments[1])) {
      descend(arguments[0], binary(Op::divide, scale, convert(arguments[1], Type::f32)));
    } else {
      affine.others.push_back({node, scale});
    }
  }

  /// A term that is not affine. A positive scale passes through relu and clip, to merge with those inside.
  Expr scaled_term(const Affine::Term& term) {
    const Expr& value = term.value;
    const Expr& scale = term.scale;
    const bool clamps = (value->op == Op::maximum || value->op == Op::minimum) &&
                        value->arguments[1]->op == Op::literal && !is_shared(value);
    if (!clamps || scale->op != Op::literal || scale->number <= 0) return scaled(merged(value), scale);
    const Expr& inner = value->arguments[0];
    return binary(value->op, assembled(take_apart(inner, scale, !is_shared(inner))),
                  scaled(value->arguments[1], scale));
  }

  /// The shift joins the first term, so that each term is one multiply-add.
  Expr assembled(const Affine& affine) {
    std::vector<Expr> terms;
    for (const Affine::Term& term : affine.sums)
      terms.push_back(scaled(term.value, scales_.emplace_back(term.scale)));
    for (const Affine::Term& term : affine.others) {
      scales_.push_back(term.scale);
      terms.push_back(scaled_term(term));
    }
    if (affine.shift) terms.insert(terms.begin() + (terms.empty() ? 0 : 1), affine.shift);
    Expr total;
    for (const Expr& term : terms) accumulate(total, term);
    return total;
  }

  const Graph& graph_;
  const std::vector<bool>& constant_;
  const Products& products_;
  std::set<const ExprNode*> shared_;
  std::unordered_map<Expr, Expr> done_;
  std::vector<Expr> scales_;
};

}  // namespace

Graph merge_scales(const Graph& graph) {
  const Products products = products_of(graph);
  if (products.sums.empty()) return graph;
  Graph result = graph;
  const std::vector<bool> constant = constant_values(graph);
  std::multimap<int, Expr> scales;
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    Node& node = result.nodes[position];
    if (node.as<Formula>() == nullptr || constant[node.outputs[0]]) continue;
    const auto [indices, body] = open_formula(node);
    ScaleMerger merger(graph, constant, products, body);
    close_formula(node, {indices, merger.merged(body)});
    for (const Expr& scale : merger.scales()) scales.emplace(position, scale);
  }
  for (const int position : unbounded_factors(graph, scales)) result.nodes[position] = graph.nodes[position];
  return remove_copies(result);
}

}  // namespace netrun::ir
