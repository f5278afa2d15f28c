// Finds matmul(softmax(matmul(q, k)), v), where the scores may be scaled, added to, and filled with a large
// negative number. Unlike that softmax, attention gives 0 for a row that is -inf throughout.

#include <algorithm>
#include <cmath>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/editing.h"
#include "ir/passes/raise/parts.h"

namespace netrun::ir {
namespace {

constexpr int deepest_scores = 8;
/// Still takes a score's place after the scales that usually follow a fill.
constexpr double absorbing_fill = 1e5 * replacing_entry;

/// A fill that a small scale has brought above this hides nothing.
constexpr double weakest_fill = -256;

/// scale * product + mask
struct Scores {
  /// A read of a matmul's result.
  Expr product;
  double scale = 1;
  /// In f32, or null.
  Expr mask;
  /// The mask has `absorbing_fill` in place of a smaller fill, which further terms would tell apart.
  bool is_refilled = false;
  /// The greatest fill, as scaled since.
  double fill = -HUGE_VAL;
};

bool uses(const Expr& expr, const Symbol& index) { return free_symbols(expr).contains(index); }

/// The subscripts for the leading axes of a matmul's operand, which broadcast to those of `items`.
Shape operand_item(const Shape& operand, const Shape& items) {
  Shape subscripts(items.end() - (std::ssize(operand) - 2), items.end());
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
    if (operand[axis] == 1) subscripts[axis] = 0;
  }
  return subscripts;
}

class AttentionFinder {
 public:
  AttentionFinder(const Graph& graph, const Expansion& expansion, const Matmul& last)
      : graph_(graph), expansion_(expansion), last_(last), type_(graph.values[last.output].type) {
    const Shape& result = graph.values[last.output].shape;
    const Shape items(result.begin(), result.end() - 2);
    const Extent heads = items.size() > 1 ? items.back() : 1;
    const Extent batch = items.size() > 1 ? volume({items.begin(), items.end() - 1}) : volume(items);
    at_ = make_indices({batch, heads, result[result.size() - 2], graph.values[last.a].shape.back()});
    item_ =
        items.size() > 1 ? unravel(at_[0], {items.begin(), items.end() - 1}) : Shape(items.size(), at_[0]);
    if (items.size() > 1) item_.emplace_back(at_[1]);
  }

  std::optional<AttentionParts> find() const {
    const Expr exponent = softmax_argument(entry(last_.a, item_, query(), key()));
    const std::optional<Scores> scores = exponent ? find_scores(exponent, 0) : std::nullopt;
    if (!scores || scores->fill > weakest_fill) return std::nullopt;
    const Matmul first = *as_matmul(graph_, *expansion_.producer(scores->product->operand));
    Shape item = *static_subscripts(scores->product);
    const Extent column = item.back();
    const Extent row = item[item.size() - 2];
    item.resize(item.size() - 2);
    const auto moves = [&](const Extent& subscript) {
      return subscript.uses(query()) || subscript.uses(key());
    };
    if (row.uses(key()) || column.uses(query()) || std::ranges::any_of(item, moves) ||
        graph_.values[first.a].type != type_ || graph_.values[last_.b].type != type_)
      return std::nullopt;

    const Symbol depth = Symbol::index("depth", graph_.values[first.a].shape.back());
    const Symbol width = Symbol::index("width", graph_.values[last_.output].shape.back());
    AttentionParts parts{.scale = scores->scale};
    parts.queries = operand(unscaled(entry(first.a, item, row, depth), parts.scale), query(), depth);
    parts.keys =
        operand(unscaled(entry(first.b, item, depth, column, first.transpose_b), parts.scale), key(), depth);
    parts.values = operand(entry(last_.b, item_, key(), width, last_.transpose_b), key(), width);
    if (scores->mask) parts.mask = formula_over(at_, scores->mask);
    return parts;
  }

 private:
  const Symbol& query() const { return at_[2]; }
  const Symbol& key() const { return at_[3]; }

  Expr entry(ValueId matrix, const Shape& item, const Extent& row, const Extent& column,
             bool swap = false) const {
    const Value& value = graph_.values[matrix];
    Shape subscripts = operand_item(value.shape, item);
    subscripts.insert(subscripts.end(), {swap ? column : row, swap ? row : column});
    return read(matrix, value.type, subscripts);
  }

  Formula operand(const Expr& element, const Symbol& token, const Symbol& column) const {
    return formula_over({at_[0], at_[1], token, column}, convert(element, type_));
  }

  /// Moves a factor into `scale`, so that the operand may be a mere view.
  Expr unscaled(const Expr& element, double& scale) const {
    const Monomial product = expansion_.monomial(element);
    if (product.powers.size() != 1 || product.powers[0].exponent != 1 || product.scale <= 0 ||
        product.powers[0].stored->type != type_)
      return element;
    scale *= product.scale;
    return product.powers[0].stored;
  }

  /// Attention rounds its weights too, and has no NaN to replace in a row that sees no key.
  Expr plain_weight(const Expr& weight) const {
    Expr part = expansion_.opened(weight);
    if (part->op == Op::cast && part->type == type_) return plain_weight(part->arguments[0]);
    if (part->op != Op::select || expansion_.number(part->arguments[1]) != 0) return part;
    const Expr test = expansion_.opened(part->arguments[0]);
    const auto is_weight = [&](const Expr& side) {
      return same(expansion_.stored(side), expansion_.stored(part->arguments[2]));
    };
    const bool tests_nan = test->op == Op::not_equal && std::ranges::all_of(test->arguments, is_weight);
    return tests_nan ? plain_weight(part->arguments[2]) : part;
  }

  /// What a device's own softmax over the keys is given.
  Expr argument_of_call(const Expr& read) const {
    const Node* source = expansion_.producer(read->operand);
    const Call* call = source != nullptr ? source->as<Call>() : nullptr;
    const std::optional<Shape> at = static_subscripts(read);
    if (call == nullptr || call->layer != "softmax" || !at) return nullptr;
    const Value& scores = graph_.values[source->inputs[0]];
    const std::int64_t axis = std::get<Extent>(call->attributes.at("axis")).value();
    const auto moves = [&](const Extent& subscript) { return subscript.uses(key()); };
    const bool is_over_keys = (*at)[axis] == key() && scores.shape[axis] == key().extent() &&
                              std::ranges::count_if(*at, moves) == 1;
    return is_over_keys ? ir::read(source->inputs[0], scores.type, *at) : nullptr;
  }

  /// The z of exp(z) / sum(exp(z)), without any term that a whole row has in common.
  Expr softmax_argument(const Expr& weight) const {
    const Expr plain = plain_weight(weight);
    if (plain->op == Op::read) return argument_of_call(plain);
    Monomial quotient = expansion_.monomial(plain);
    if (quotient.scale != 1 || quotient.powers.size() != 2) return nullptr;
    std::ranges::sort(quotient.powers, {}, &Monomial::Power::exponent);
    const Monomial::Power& sum = quotient.powers[0];
    const Monomial::Power& power = quotient.powers[1];
    if (sum.exponent != -1 || power.exponent != 1 || sum.base->op != Op::reduce_sum ||
        power.base->op != Op::exp || shape_of(sum.base->indices) != Shape{key().extent()} ||
        uses(sum.base, key()))
      return nullptr;
    const Expr term = expansion_.opened(substitute(sum.base->arguments[0], {{sum.base->indices[0], key()}}));
    if (!same(term, power.base)) return nullptr;
    const Expr z = expansion_.opened(term->arguments[0]);
    return z->op == Op::subtract && !uses(z->arguments[1], key()) ? z->arguments[0] : z;
  }

  std::optional<Scores> find_scores(const Expr& expr, int depth) const {
    const Monomial product = expansion_.monomial(expr);
    if (depth > deepest_scores || product.powers.size() != 1 || product.powers[0].exponent != 1 ||
        product.scale <= 0)
      return std::nullopt;
    const Expr& part = product.powers[0].base;
    std::optional<Scores> scores = part->op == Op::read     ? as_product(part)
                                   : part->op == Op::select ? find_filled(part, depth + 1)
                                                            : find_sum(part, depth + 1);
    if (!scores) return std::nullopt;
    scores->scale *= product.scale;
    scores->fill *= product.scale;
    if (scores->mask) scores->mask = binary(Op::multiply, scores->mask, literal(product.scale, Type::f32));
    return scores;
  }

  std::optional<Scores> as_product(const Expr& read) const {
    const Node* source = expansion_.producer(read->operand);
    if (source == nullptr || !as_matmul(graph_, *source) || !static_subscripts(read)) return std::nullopt;
    return Scores{.product = read};
  }

  std::optional<Scores> find_sum(const Expr& sum, int depth) const {
    const std::size_t sides = sum->op == Op::add ? 2 : sum->op == Op::subtract ? 1 : 0;
    for (std::size_t side = 0; side < sides; ++side) {
      std::optional<Scores> scores = find_scores(sum->arguments[side], depth);
      if (!scores || scores->is_refilled || sum->type == Type::f64) continue;
      Expr term = convert(sum->arguments[1 - side], Type::f32);
      if (sum->op == Op::subtract) term = unary(Op::negate, term);
      scores->mask = scores->mask ? binary(Op::add, scores->mask, term) : term;
      return scores;
    }
    return std::nullopt;
  }

  /// In a row that is filled throughout, a finite fill gives every key the same weight.
  std::optional<Scores> find_filled(const Expr& choice, int depth) const {
    for (const std::size_t side : {1, 2}) {
      const std::optional<double> fill = expansion_.number(choice->arguments[3 - side]);
      std::optional<Scores> scores =
          fill && *fill <= hiding_fill ? find_scores(choice->arguments[side], depth) : std::nullopt;
      if (!scores || scores->is_refilled || (scores->mask && *fill > absorbing_fill)) continue;
      // Attention multiplies every query and key, but the choice may be what keeps a read in range.
      if (!is_safe_anywhere(graph_, scores->product)) continue;
      const Expr kept = scores->mask ? scores->mask : literal(0, Type::f32);
      const Expr hidden = literal(std::min(*fill, absorbing_fill), Type::f32);
      scores->mask =
          side == 1 ? select(choice->arguments[0], kept, hidden) : select(choice->arguments[0], hidden, kept);
      scores->is_refilled = *fill > absorbing_fill;
      scores->fill = std::max(scores->fill, *fill);
      return scores;
    }
    return std::nullopt;
  }

  const Graph& graph_;
  const Expansion& expansion_;
  Matmul last_;
  Type type_;
  /// [batch, head, query, key]
  std::vector<Symbol> at_;
  /// The batch and the head, as subscripts for the leading axes of the last matmul.
  Shape item_;
};

}  // namespace

std::optional<AttentionParts> find_attention(const Graph& graph, const Expansion& expansion,
                                             const Node& matmul) {
  const std::optional<Matmul> last = as_matmul(graph, matmul);
  return last ? AttentionFinder(graph, expansion, *last).find() : std::nullopt;
}

}  // namespace netrun::ir
