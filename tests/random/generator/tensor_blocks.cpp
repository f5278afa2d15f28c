// Arithmetic, reductions, primitives and control flow, on a tensor of any shape.

#include <algorithm>

#include "tests/random/generator/blocks.h"

namespace netrun::testing::random {
namespace {

/// `shape`, with some axes at 1 and perhaps without its first ones.
ir::Shape broadcast_from(Dice& dice, ir::Shape shape) {
  for (ir::Extent& extent : shape) extent = dice.chance(50) ? extent : 1;
  shape.erase(shape.begin(), shape.begin() + dice.size(1, std::ssize(shape)) - 1);
  return shape;
}

void map(Script& script) {
  const char* pattern = script.dice.one_of(
      {"(-{0})", "({0} * 0.75 + 0.5)", "(1 - {0} / 3)", "sqrt({0} * {0} + 1)", "log(abs({0}) + 1.5)",
       "exp(-abs({0}))", "(2 / (2 + abs({0})))", "erf({0})", "cos({0})", "((abs({0}) + 1) ** 0.6)"});
  transform(script, script.x.shape, pattern + script.activation());
}

void combine(Script& script) {
  Dice& dice = script.dice;
  const ir::Shape shape = script.x.shape;
  const Term other = dice.chance(40) ? script.input(broadcast_from(dice, shape)) : script.like(shape);
  transform(script, shape,
            dice.one_of({"{0} + {1}", "{0} + {1}", "{1} - {0} * 0.5", "{0} * tanh({1})", "{0} * sigmoid({1})",
                         "maximum({0}, {1})", "minimum({1}, {0})", "{0} / (1 + {1} * {1})"}),
            other.name);
}

void scale(Script& script) {
  const ir::Shape shape = script.x.shape;
  const int axis = any_axis(script);
  if (!shape[axis].constant()) return;
  const ir::Shape along = with(ir::Shape(shape.size() - axis, 1), 0, shape[axis]);
  transform(
      script, shape,
      script.dice.one_of({"{0} * reshape(param({1}.weight, [{2}]), {3})", "{0} + param({1}.bias, {3})"}),
      script.scope(), shape[axis].value(), ir::to_string(along));
}

void use_integers(Script& script) {
  Dice& dice = script.dice;
  const ir::Shape shape = script.x.shape;
  const std::string other = script.exact_input(dice.one_of({"i32", "i64", "u8", "i8", "i16", "u16", "u32"}),
                                               broadcast_from(dice, shape));
  transform(script, shape,
            dice.one_of({"where({1} % 3 == 0, {0}, 0.5)", "{0} + {1} % 5 * 0.25", "{0} * ({1} // 7 % 2)",
                         "where(({1} & 2) != 0, -{0}, {0} * 0.5)", "{0} - cast({1} * {1} % 3, f16)"}),
            other);
}

void cast(Script& script) {
  transform(script, script.x.shape, "cast({0}, {1})",
            script.dice.one_of({"f32", "f16", "f16", "bf16", "f64"}));
}

void scatter(Script& script) {
  const int axis = any_axis(script);
  const int count = script.dice.size(1, 12);
  const ir::Shape values = with(script.x.shape, axis, count);
  if (!script.fits(values)) return;
  transform(script, script.x.shape, "put({0}, {1}, cast({2}, type_of({0})), {3}, reduce = {4})",
            script.exact_input("i64", {count}), script.input(values).name, axis,
            script.dice.one_of({"none", "\"sum\"", "\"max\""}));
}

void reduce(Script& script) {
  Dice& dice = script.dice;
  const ir::Shape shape = script.x.shape;
  const int first = any_axis(script);
  const int second = dice.chance(30) ? any_axis(script) : first;
  const std::string reduced = fmt::format("{}({{0}}, axes = {}, keep = true)",
                                          dice.one_of({"mean", "mean", "max", "min", "logsumexp"}),
                                          first == second ? std::vector{first} : std::vector{first, second});
  if (dice.chance(60)) return transform(script, shape, "{0} - 0.5 * " + reduced);
  transform(script, with(with(shape, first, 1), second, 1), reduced);
}

void softmax(Script& script) {
  const int axis = script.dice.chance(50) ? any_axis(script) : -1;
  transform(script, script.x.shape,
            script.dice.one_of({"softmax({0}, {1})", "softmax({0}, {1}) + {0}", "log_softmax({0}, {1}) / 4"}),
            axis);
}

void order(Script& script) {
  Dice& dice = script.dice;
  const int axis = any_axis(script);
  const ir::Shape shape = script.x.shape;
  if (dice.chance(30)) {
    const int count = dice.size(1, shape[axis].bounds().min);
    return transform(script, with(shape, axis, count), "topk({0}, {1}, {2})[0]", count, axis);
  }
  transform(script, shape,
            dice.one_of({"sort({0}, {1})[0]", "cummax({0}, {1}, reverse = true)", "cumsum({0} / {2}, {1})"}),
            axis, shape[axis].bounds().max);
}

/// Integer results, which are exact since they come from an input.
void find_positions(Script& script) {
  const Term other = script.input(script.x.shape);
  const char* pattern =
      script.dice.one_of({"argmax({0}, {1})", "argmin({0}, {1}, last = true)", "argsort({0}, {1})",
                          "sum({0} > 0.5, axes = {1})", "{0}[{0} > 0.5]"});
  script.add_line(fmt::format("output {} = {}", script.fresh_name(),
                              fmt::format(fmt::runtime(pattern), other.name, any_axis(script))));
}

/// A formula with a guarded read of the neighbours along the last axis.
void stencil(Script& script) {
  const Term x = script.x;
  const std::string name = script.fresh_name();
  script.add_line(
      fmt::format("{0}[*i < {1}, j < {2}] = mean({3}[*i, j + r - 1] if 1 <= j + r and j + r <= {2} else 0 "
                  "for r < {4})",
                  name, ir::to_string(ir::Shape(x.shape.begin(), x.shape.end() - 1)),
                  ir::to_string(x.shape.back()), x, script.dice.between(2, 5)));
  script.x = script.let(name, x.shape);
}

void branch_or_loop(Script& script) {
  Dice& dice = script.dice;
  const Term x = script.x;
  const std::string name = script.fresh_name();
  const std::string head = dice.chance(50)
                               ? fmt::format("for round in range({})", ir::to_string(script.extent(3)))
                               : fmt::format("if {}[1] > 0", script.input({2}));
  const bool has_product = x.shape.back().constant().value_or(1000) < 200 && dice.chance(50);
  const std::string inner =
      has_product ? linear(script, {name, x.shape}, x.shape.back().value()) : "softmax(" + name + ")";
  script.add_line(
      fmt::format("{0} = {1}\n{2} {{ {0} = cast({0} * 0.5 + ({3}), type_of({0})) }}", name, x, head, inner));
  script.x = script.let(name, x.shape);
}

void tap(Script& script) { script.output(script.x); }

/// Only without layers: a product multiplies some elements outside its window by 0.
void add_infinities(Script& script) {
  if (script.has_layers() || script.has_eight_bits()) return;
  transform(script, script.x.shape, "where({1} > 2.9, {2}, {0})", script.input(script.x.shape).name,
            script.dice.one_of({"nan", "inf", "-inf"}));
}

void start_with_any_shape(Script& script) {
  ir::Shape shape;
  std::int64_t rest = script.elements();
  for (int axes = script.dice.between(2, 5); axes > 0; --axes) {
    const int extent = axes == 1 ? script.dice.size(1 + rest / 8, rest)
                                 : script.dice.size(1, std::min<std::int64_t>(rest, 64));
    rest /= extent;
    shape.insert(shape.begin() + script.dice.between(0, std::ssize(shape)), script.extent(extent));
  }
  script.x = script.input(shape);
}

}  // namespace

std::span<const Block> tensor_starts() {
  static constexpr std::array<Block, 1> blocks{{{100, start_with_any_shape}}};
  return blocks;
}

std::span<const Block> tensor_blocks() {
  static constexpr std::array<Block, 14> blocks{{{5, map},
                                                 {10, combine},
                                                 {4, scale},
                                                 {3, use_integers},
                                                 {4, cast},
                                                 {1, scatter},
                                                 {7, reduce},
                                                 {4, softmax},
                                                 {2, order},
                                                 {1, find_positions},
                                                 {2, stencil},
                                                 {2, branch_or_loop},
                                                 {4, tap},
                                                 {2, add_infinities}}};
  return blocks;
}

}  // namespace netrun::testing::random
