#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "frontend/onnx/raise/patterns.h"

namespace netrun::onnx {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

struct Scores {
  Value queries;
  /// Transposed.
  Value keys;
  double scale = 1;
  Code mask;
};

bool is_plain_matmul(const Code& code) {
  return match(code, "matmul") != nullptr && opened(code).parts.size() == 2;
}

/// The tensor that is left once a number is taken out of `code` and into `scale`.
Code unscaled(const Code& code, double& scale, const Usage& usage) {
  const Product product = product_of(code, usage);
  if (product.factors.size() != 1) return code;
  scale *= product.coefficient;
  return product.factors[0];
}

std::optional<Scores> unmasked_scores(const Code& code, const Usage& usage) {
  Scores scores;
  const Code product = unscaled(code, scores.scale, usage);
  if (!is_plain_matmul(product) || !is_private(product, usage)) return std::nullopt;
  scores.queries = unscaled(positional(product, 0), scores.scale, usage).value;
  scores.keys = unscaled(positional(product, 1), scores.scale, usage).value;
  return scores.queries && scores.keys ? std::optional(scores) : std::nullopt;
}

/// A mask that adds 0 or -inf is a boolean one, and any mask broadcasts by itself.
Code simplest_mask(const Code& mask) {
  if (match(mask, "expand") != nullptr) return simplest_mask(positional(mask, 0));
  const Codes* choice = match(mask, "where");
  if (choice == nullptr) return mask;
  const std::optional<double> chosen = number_of((*choice)[1]);
  const std::optional<double> other = number_of((*choice)[2]);
  if (chosen == 0 && other == minus_infinity) return simplest_mask((*choice)[0]);
  return chosen == minus_infinity && other == 0 ? unary("~", simplest_mask((*choice)[0])) : mask;
}

std::optional<Scores> scores_of(const Code& code, const Usage& usage) {
  if (!is_private(code, usage)) return std::nullopt;
  const Codes* sum = match(code, "+");
  const Codes* choice = match(code, "where");
  if (sum == nullptr && choice == nullptr) return unmasked_scores(code, usage);
  for (const int side : {0, 1}) {
    const Codes& sides = sum != nullptr ? *sum : *choice;
    const Code& other = sides[sides.size() - 1 - side];
    std::optional<Scores> scores = unmasked_scores(sides[sides.size() - 2 + side], usage);
    if (!scores || (sum != nullptr ? !other.value : number_of(other) != minus_infinity)) continue;
    const Code mask = simplest_mask(sum != nullptr ? other : sides[0]);
    scores->mask = sum == nullptr && side == 1 ? unary("~", mask) : mask;
    return scores;
  }
  return std::nullopt;
}

/// The softmax behind the weights of a product. PyTorch sets those of a row that sees no key to 0, as
/// `attention` does.
const Code* softmax_of(const Code& weights, const Usage& usage) {
  if (!is_private(weights, usage)) return nullptr;
  const Code* softmax = &weights;
  if (const Codes* choice = match(weights, "where")) {
    softmax = &(*choice)[2];
    const bool clears_nan = opened((*choice)[0]) == call("isnan", {*softmax}) && number_of((*choice)[1]) == 0;
    if (!clears_nan || !is_private((*choice)[0], usage) || usage.count(softmax->value) != 2 ||
        softmax->value->code.value)
      return nullptr;
  }
  return match(*softmax, "softmax") != nullptr && argument(*softmax, "axis").is_none() ? softmax : nullptr;
}

Shape swap_last(Shape shape) {
  std::swap(shape[shape.size() - 1], shape[shape.size() - 2]);
  return shape;
}

/// `x` with its last two axes swapped.
Code swapped(const Value& x) {
  Integers same(x.rank());
  std::iota(same.begin(), same.end(), 0);
  const Code& code = opened(x->code);
  if (match(code, "transpose") != nullptr && code.parts.size() == 2) {
    Code order = code.parts[1];
    std::swap(order.parts[x.rank() - 1], order.parts[x.rank() - 2]);
    return order == same ? code.parts[0] : call("transpose", {code.parts[0], order});
  }
  // An exporter may merge the leading axes, swap, and part them again.
  if (match(code, "reshape") != nullptr && match(code.parts[0], "transpose") != nullptr &&
      positional(code.parts[0], 1) == Integers{0, 2, 1}) {
    const Code& merged = positional(code.parts[0], 0);
    const Shape wanted = swap_last(x.shape());
    if (merged.value &&
        std::ranges::equal(std::span(wanted).last(2), std::span(merged.value.shape()).last(2))) {
      const Code& source = match(merged, "reshape") != nullptr ? positional(merged, 0) : merged;
      return source.value && source.value.shape() == wanted ? source : call("reshape", {source, wanted});
    }
  }
  return call("transpose", {x, swap_last(ir::to_shape(same))});
}

bool share_batch(const Value& a, const Value& b) {
  return a.rank() == b.rank() && a.type() == b.type() &&
         std::equal(a.shape().begin(), a.shape().end() - 2, b.shape().begin());
}

}  // namespace

std::optional<Code> raise_attention(const Value& value, const Usage& usage) {
  if (!is_plain_matmul(value->code) || value.rank() < 3 || value.rank() > 4) return std::nullopt;
  const Code* softmax = softmax_of(value->code.parts[0], usage);
  const std::optional<Scores> scores =
      softmax != nullptr ? scores_of(positional(*softmax, 0), usage) : std::nullopt;
  const Value values = value->code.parts[1].value;
  if (!scores || !values || !share_batch(value, values) || !share_batch(value, scores->queries) ||
      !share_batch(value, scores->keys)) {
    return std::nullopt;
  }
  // The mask must not have stretched the scores.
  const Shape& shape = softmax->value.shape();
  if (shape.back() != scores->keys.shape().back() || shape.end()[-2] != scores->queries.shape().end()[-2])
    return std::nullopt;

  const std::optional<std::int64_t> size = scores->queries.shape().back().constant();
  const bool is_usual = size && is_close(scores->scale, 1 / std::sqrt(*size), value.type());
  const Code scale =
      value.type() == Type::f64 ? Code(scores->scale) : Code(static_cast<float>(scores->scale));
  Code keys = swapped(scores->keys);
  if (usage.count(scores->keys) == 1 && !keys.value && keys.parts[0] != scores->keys) {
    // They keep their place in the script, beside the queries and the values.
    scores->keys->code = std::exchange(keys, scores->keys);
    scores->keys->shape = swap_last(scores->keys.shape());
  }
  Codes arguments{scores->queries, keys, values};
  if (value.rank() == 3) {
    for (Code& part : arguments) part = subscript(part, {Code()});
  }
  arguments.push_back(named("mask", scores->mask));
  arguments.push_back(named("scale", is_usual ? Code() : scale));
  const Code attention = call("attention", std::move(arguments));
  return value.rank() == 3 ? call("squeeze", {attention, 0}) : attention;
}

}  // namespace netrun::onnx
