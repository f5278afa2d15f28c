// The blocks of transformers.

#include <algorithm>

#include "tests/random/generator/blocks.h"

namespace netrun::testing::random {
namespace {

/// The deviation of fewer values may be near 0, which magnifies every error.
constexpr std::int64_t least_normalized = 16;

std::int64_t width_of(const Term& x) { return x.shape.back().value(); }
ir::Extent rows_of(const Term& x) { return ir::volume(with(x.shape, -1, 1)); }

Term dense(Script& script, const Term& x, std::int64_t features) {
  const std::string text = linear(script, x, features);
  return script.let(text + script.activation(), with(x.shape, -1, features));
}

Term normalized(Script& script, const Term& x) {
  if (width_of(x) < least_normalized) return x;
  const char* spelt_out =
      "({0} - mean({0}, axes = -1, keep = true)) / "
      "sqrt(mean(({0} - mean({0}, axes = -1, keep = true)) ** 2, axes = -1, keep = true) + 0.001)";
  const char* how = script.dice.one_of<const char*>(
      {"LayerNorm({0}, {1})", "LayerNorm({0}, {1})", "LayerNorm({0}, {1})", "LayerNorm({0}, {1})",
       "layer_norm({0})", "RMSNorm({0}, {1})", "{0} * rsqrt(mean({0} * {0}, axes = -1, keep = true) + 0.001)",
       spelt_out});
  return script.let(fmt::format(fmt::runtime(how), x.name, script.scope()), x.shape);
}

/// Adds a projection of what `branch` gives to `x`, with a norm before, after or nowhere.
void add_branch(Script& script, Term (*branch)(Script&, const Term&)) {
  enum : std::uint8_t { nowhere, before, after };
  const Term x = script.x;
  const int norm = script.dice.weighted(std::array{1, 2, 2});
  const Term y = branch(script, norm == before ? normalized(script, x) : x);
  script.x = script.let(fmt::format("{} + ({})", x, linear(script, y, width_of(x))), x.shape);
  if (norm == after) script.x = normalized(script, script.x);
}

Term widened(Script& script, const Term& x) {
  const int features = script.channels(rows_of(x));
  Term y = dense(script, x, features);
  if (!script.dice.chance(25)) return y;
  // Products of products would soon leave the range of 8-bit codes.
  const char* bound = script.has_eight_bits() ? "tanh" : "";
  return script.let(fmt::format("{} * {}({})", y, bound, linear(script, x, features)), y.shape);
}

Term by_head(Script& script, const Term& x, int heads, int size) {
  const std::string text = linear(script, x, std::int64_t{heads} * size);
  return script.let(fmt::format("{} |> reshape({}) |> transpose([0, 2, 1, 3])", text,
                                ir::to_string(ir::Shape{x.shape[0], x.shape[1], heads, size})),
                    {x.shape[0], heads, x.shape[1], size});
}

/// The queries, keys and values from one product, with the three side by side in each head or not.
std::array<Term, 3> projected_together(Script& script, const Term& x, int heads, int size) {
  const bool heads_first = script.dice.chance(30);
  const ir::Shape parts{x.shape[0], x.shape[1], heads_first ? heads : 3, heads_first ? 3 : heads, size};
  const ir::Shape shape{x.shape[0], heads, x.shape[1], size};
  const std::string text = linear(script, x, std::int64_t{3} * heads * size);
  const Term all = script.let(fmt::format("{} |> reshape({}) |> transpose([{}, 1, 4])", text,
                                          ir::to_string(parts), heads_first ? "3, 0, 2" : "2, 0, 3"),
                              {3, shape[0], shape[1], shape[2], shape[3]});
  return {{{all.name + "[0]", shape}, {all.name + "[1]", shape}, {all.name + "[2]", shape}}};
}

/// Keys or values: of `memory`, perhaps with one head for all, perhaps after a cache of `past` tokens.
Term remembered(Script& script, const Term& memory, int heads, int size, bool is_shared,
                const ir::Extent& past) {
  Term y = by_head(script, memory, is_shared ? 1 : heads, size);
  if (past != 0) {
    const Term cache = script.input(with(y.shape, 2, past));
    y = script.let(fmt::format("concat([{}, {}], 2)", cache, y), with(y.shape, 2, past + y.shape[2]));
  }
  const ir::Shape shape = with(y.shape, 1, heads);
  return is_shared ? script.let(fmt::format("expand({}, {})", y, ir::to_string(shape)), shape) : y;
}

std::array<Term, 3> projected(Script& script, const Term& x, int heads, int size) {
  Dice& dice = script.dice;
  if (!dice.chance(65)) return projected_together(script, x, heads, size);
  const bool is_plain = !script.keep.empty() || !dice.chance(50);
  const auto other_tokens = [&] { return script.extent(dice.size(1, 2 * x.shape[1].bounds().max + 30)); };
  const Term memory = !is_plain && dice.chance(50) ? script.input(with(x.shape, 1, other_tokens())) : x;
  const bool is_shared = !is_plain && dice.chance(30);
  const ir::Extent past = !is_plain && dice.chance(30) ? other_tokens() : 0;
  const int value_size = !is_plain && dice.chance(30) ? 8 * dice.between(1, 16) : size;
  return {by_head(script, x, heads, size), remembered(script, memory, heads, size, is_shared, past),
          remembered(script, memory, heads, value_size, is_shared, past)};
}

/// Named arguments for `attention`, each after a comma.
std::string attention_options(Script& script, const Term& q, const Term& k) {
  enum : std::uint8_t { unmasked, by_key, by_pair, added };
  Dice& dice = script.dice;
  std::string options = dice.chance(25) ? ", causal = true" : "";
  if (dice.chance(30)) options += ", scale = 0.3";
  const ir::Shape pairs{q.shape[2], k.shape[2]};
  if (!script.keep.empty()) return fmt::format("{}, mask = {}[:, none, none, :]", options, script.keep);
  switch (dice.weighted(std::array{5, 2, 1, 1})) {
    case by_key:
      return options + ", mask = " + script.exact_input("bool", {q.shape[0], 1, 1, k.shape[2]});
    case by_pair:
      return fmt::format("{}, mask = {} > -0.5", options, script.input(pairs));
    case added:
      return options + ", mask = " + script.input({q.shape[1], pairs[0], pairs[1]}).name;
    default:
      return options;
  }
}

Term attended(Script& script, const Term& x) {
  Dice& dice = script.dice;
  const int size =
      dice.chance(35) ? dice.one_of({8, 16, 20, 24, 40, 48, 72, 80, 96, 128}) : dice.one_of({32, 64});
  const int heads = dice.between(1, std::min(script.channels(rows_of(x)) / size + 1, 4));
  const auto [q, k, v] = projected(script, x, heads, size);
  const std::string text =
      dice.chance(12)
          ? fmt::format("matmul(softmax(matmul({}, {}, transpose_b = true) * 0.125), {})", q, k, v)
          : fmt::format("attention({}, {}, {}{})", q, k, v, attention_options(script, q, k));
  return script.let(text + " |> transpose([0, 2, 1, 3]) |> flatten(2)",
                    with(x.shape, -1, heads * v.shape[3]));
}

void attention(Script& script) {
  const Term x = script.x;
  if (x.rank() != 3) return;
  const std::int64_t scores = (rows_of(x) * x.shape[1]).bounds().max;
  if (scores > 5 * script.elements()) return;
  if (script.keep.empty() && script.dice.chance(35)) {
    script.x = attended(script, x);
  } else {
    add_branch(script, attended);
  }
}

void feed_forward(Script& script) { add_branch(script, widened); }

void projection(Script& script) { script.x = dense(script, script.x, script.channels(rows_of(script.x))); }

void projection_pair(Script& script) {
  const int features = 128 * script.dice.between(1, 3);
  if (!script.fits(with(script.x.shape, -1, features / 4))) return;
  const Term middle = dense(script, script.x, features);
  if (script.dice.chance(30)) script.output(middle);
  script.x = dense(script, middle, script.dice.size(8, 128));
}

void norm(Script& script) { script.x = normalized(script, script.x); }

/// A product of two activations.
void mix(Script& script) {
  Dice& dice = script.dice;
  const Term x = script.x;
  const int features = script.channels(rows_of(x));
  const bool is_transposed = dice.chance(50);
  ir::Shape shape = dice.chance(50) ? ir::Shape(x.shape.begin(), x.shape.end() - 2) : ir::Shape{};
  shape.emplace_back(is_transposed ? features : width_of(x));
  shape.emplace_back(is_transposed ? width_of(x) : features);
  if (!script.fits(shape)) return;
  const std::string text = fmt::format("(matmul({}, {}, transpose_b = {}) / sqrt({}))", x,
                                       script.input(shape), is_transposed, width_of(x));
  script.x = script.let(text + script.activation(), with(x.shape, -1, features));
}

/// Weights on the left, as in a mixer, by `matmul` or by `einsum`.
void mix_tokens(Script& script) {
  const Term x = script.x;
  const std::int64_t tokens = x.shape.end()[-2].constant().value_or(0);
  if (tokens == 0 || tokens > 500) return;
  const int count = script.dice.size(1, 2 * tokens);
  transform(script, with(x.shape, -2, count),
            script.dice.one_of({"matmul(param({1}.weight, [{2}, {3}]), {0})",
                                "einsum(\"...tc,ut->...uc\", [{0}, param({1}.weight, [{2}, {3}])])"}),
            script.scope(), count, tokens);
}

void recur(Script& script) {
  const Term x = script.x;
  if (x.rank() != 3 || x.shape[0].bounds().max > 12 || script.has_eight_bits()) return;
  const int hidden = script.channels(rows_of(x) * 4);
  const bool both_ways = script.dice.chance(30);
  transform(script, with(x.shape, -1, hidden * (both_ways ? 2 : 1)),
            "{1}({0}, {2}, {3}, bidirectional = {4})[0]", script.dice.one_of({"RNN", "GRU", "LSTM"}),
            script.scope(), hidden, both_ways);
}

void to_image(Script& script) {
  const Term x = script.x;
  if (x.rank() != 3) return;
  script.x = script.let(fmt::format("transpose({}, [0, 2, 1])", x), {x.shape[0], x.shape[2], x.shape[1]});
  script.is_image = true;
}

void start_with_tokens(Script& script) {
  Dice& dice = script.dice;
  const int width = script.channels(4);
  const std::int64_t rows = script.elements() / width;
  const int batch = dice.size(1, std::min<std::int64_t>(rows, 12));
  ir::Shape shape{script.extent(batch), script.extent(dice.size(1 + rows / batch / 8, rows / batch)), width};
  if (dice.chance(15)) shape.erase(shape.begin());
  script.x = script.input(shape);
}

/// An encoder on padded sentences, of which only real tokens reach the result. With many, they are packed.
void start_with_sentences(Script& script) {
  Dice& dice = script.dice;
  const int width = 8 * dice.between(2, 5);
  const int tokens = dice.size(5, 70);
  const ir::Shape shape{script.extent(1 + script.elements() / 14 / tokens), script.extent(tokens)};
  script.keep = script.exact_input("bool", shape);
  const Term embedded =
      script.let(fmt::format("cast(Embedding({}, {}, 50, {}), {})", script.exact_input("i64", shape),
                             script.scope(), width, script.type()),
                 {shape[0], shape[1], width});
  script.x = normalized(script, embedded);
  add_branch(script, attended);
  if (dice.chance(50)) feed_forward(script);
  const char* pooling = dice.one_of({"{0}[:, 0]", "mean(where({1}[:, :, none], {0}, 0), axes = 1)",
                                     "mean({0} * cast({1}, f32)[:, :, none], axes = 1)"});
  script.x = script.let(fmt::format(fmt::runtime(pooling), script.x.name, script.keep), {shape[0], width});
  script.keep.clear();
}

}  // namespace

std::string linear(Script& script, const Term& x, std::int64_t features) {
  return script.product(x, {features, width_of(x)}, "Linear", std::to_string(features), "affine", "");
}

std::span<const Block> token_starts() {
  static constexpr std::array<Block, 2> blocks{{{39, start_with_tokens}, {5, start_with_sentences}}};
  return blocks;
}

std::span<const Block> token_blocks() {
  static constexpr std::array<Block, 9> blocks{{{18, projection},
                                                {32, attention},
                                                {18, feed_forward},
                                                {6, projection_pair},
                                                {8, norm},
                                                {6, mix},
                                                {3, mix_tokens},
                                                {2, recur},
                                                {3, to_image}}};
  return blocks;
}

}  // namespace netrun::testing::random
