// Blocks that only move elements, in a tensor of any shape.

#include <algorithm>
#include <numeric>

#include "tests/random/generator/blocks.h"

namespace netrun::testing::random {
namespace {

/// As `:, :, ` for axis 2.
std::string skipping(int axes) {
  std::string text;
  for (int axis = 0; axis < axes; ++axis) text += ":, ";
  return text;
}

void transpose(Script& script) {
  ir::Shape shape = script.x.shape;
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  for (int swaps = script.dice.between(1, 2); swaps > 0; --swaps) {
    const int a = any_axis(script);
    const int b = any_axis(script);
    std::swap(order[a], order[b]);
    std::swap(shape[a], shape[b]);
  }
  transform(script, shape, "transpose({0}, {1})", order);
}

/// Joins two neighbouring axes, or splits one.
void reshape(Script& script) {
  ir::Shape shape = script.x.shape;
  const int axis = any_axis(script);
  if (axis > 0 && shape.size() > 2 && (shape.size() == 5 || script.dice.chance(50))) {
    shape[axis - 1] = shape[axis - 1] * shape[axis];
    shape.erase(shape.begin() + axis);
  } else if (shape.size() < 5) {
    int divisor = script.dice.between(1, 9);
    while (!shape[axis].divisible_by(divisor)) --divisor;
    shape[axis] = ir::floor_div(shape[axis], divisor);
    shape.insert(shape.begin() + axis + script.dice.between(0, 1), divisor);
  }
  transform(script, shape, "reshape({0}, {1})", ir::to_string(shape));
}

void slice(Script& script) {
  Dice& dice = script.dice;
  const int axis = any_axis(script);
  const ir::Extent extent = script.x.shape[axis];
  const int start = dice.between(0, (extent.bounds().min - 1) / 2);
  const int cut = dice.between(0, (extent.bounds().min - 1) / 2);
  const int step = dice.size(1, 3);
  transform(script, with(script.x.shape, axis, ir::ceil_div(extent - start - cut, step)),
            dice.one_of({"{0}[{1}{2}:{3}:{4}]", "{0}[{1}{2}:{3}][{1}::-{4}]"}), skipping(axis), start,
            ir::to_string(extent - cut), step);
}

void pad(Script& script) {
  Dice& dice = script.dice;
  const int axis = any_axis(script);
  const ir::Extent extent = script.x.shape[axis];
  std::vector<std::array<int, 2>> amounts(script.x.rank() - axis);
  for (int& amount : amounts.front())
    amount = dice.between(0, std::min<std::int64_t>(extent.bounds().min - 1, 5));
  transform(script, with(script.x.shape, axis, extent + amounts[0][0] + amounts[0][1]),
            "pad({0}, {1}, \"{2}\")", amounts,
            dice.one_of({"constant", "constant", "reflect", "replicate", "circular"}));
}

void roll(Script& script) {
  transform(script, script.x.shape, "roll({0}, {1}, {2})", script.dice.between(1, 9), any_axis(script));
}

void concatenate(Script& script) {
  const Term x = script.x;
  const int axis = any_axis(script);
  const Term other = script.dice.chance(50) ? script.input(with(x.shape, axis, script.dice.size(1, 24)))
                                            : script.like(x.shape);
  transform(script, with(x.shape, axis, x.shape[axis] + other.shape[axis]),
            script.dice.one_of({"concat([{0}, {1}], {2})", "concat([{1}, {0}], {2})"}), other.name, axis);
}

void gate_halves(Script& script) {
  const int axis = any_axis(script);
  const ir::Extent half = ir::floor_div(script.x.shape[axis], 2);
  if (half.bounds().min == 0) return;
  transform(script, with(script.x.shape, axis, half), "{0}[{1}:{2}] * sigmoid({0}[{1}{2}:2 * ({2})])",
            skipping(axis), ir::to_string(half));
}

void gather(Script& script) {
  const int axis = any_axis(script);
  const int count = script.dice.size(1, 40);
  transform(script, with(script.x.shape, axis, count), "{0}[{1}{2}]", skipping(axis),
            script.exact_input(script.dice.one_of({"i64", "i32"}), {count}));
}

/// Takes one position of an axis, or adds an axis by stacking.
void change_rank(Script& script) {
  ir::Shape shape = script.x.shape;
  const int axis = any_axis(script);
  if (shape.size() == 5 || (shape.size() > 2 && script.dice.chance(50))) {
    const int position = script.dice.between(0, shape[axis].bounds().min - 1);
    shape.erase(shape.begin() + axis);
    return transform(script, shape, script.dice.one_of({"{0}[{1}{2}]", "{0}[{1}-1 - {2}]"}), skipping(axis),
                     position);
  }
  const Term other = script.like(shape);
  shape.insert(shape.begin() + axis, 3);
  transform(script, shape, "stack([{0}, {1}, -{0}], {2})", other.name, axis);
}

void repeat(Script& script) {
  const int axis = any_axis(script);
  const int count = script.dice.between(2, 3);
  std::vector<int> counts(script.x.rank(), 1);
  counts[axis] = count;
  transform(script, with(script.x.shape, axis, script.x.shape[axis] * count),
            script.dice.one_of({"repeat_interleave({0}, {1}, {2})", "tile({0}, {3})"}), count, axis, counts);
}

/// Cuts a tensor in two, of which either may be empty, and joins the parts again.
void rejoin(Script& script) {
  const int axis = any_axis(script);
  const int at = script.dice.between(0, script.x.shape[axis].bounds().min);
  transform(script, script.x.shape,
            script.dice.one_of({"concat([{0}[{1}:{2}], {0}[{1}{2}:]], {3})",
                                "concat([{0}[{1}{2}:], {0}[{1}:{2}]], {3})",
                                "concat([{0}[{1}:{2}], tanh({0}[{1}{2}:])], {3})"}),
            skipping(axis), at, axis);
}

/// A slice that may pass both ends.
void overreach(Script& script) {
  Dice& dice = script.dice;
  const int axis = any_axis(script);
  const int size = dice.size(1, 30);
  transform(script, with(script.x.shape, axis, size), "slice({0}, [{1}], [{2}], [{3}], [{4}], \"{5}\")",
            3 - dice.between(0, 8), size, dice.one_of({1, 2, -1, 0, 3}), axis,
            dice.one_of({"clamp", "wrap", "reflect", "fill"}));
}

void triangle(Script& script) {
  transform(script, script.x.shape, script.dice.one_of({"triu({0}, {1})", "tril({0}, -{1})"}),
            script.dice.between(0, 2));
}

}  // namespace

std::span<const Block> view_blocks() {
  static constexpr std::array<Block, 13> blocks{{{7, transpose},
                                                 {7, reshape},
                                                 {6, slice},
                                                 {4, pad},
                                                 {2, roll},
                                                 {5, concatenate},
                                                 {2, gate_halves},
                                                 {2, gather},
                                                 {2, change_rank},
                                                 {2, repeat},
                                                 {2, rejoin},
                                                 {1, overreach},
                                                 {1, triangle}}};
  return blocks;
}

}  // namespace netrun::testing::random
