// A sequence is a list at build time, so its length and its positions have to be known then.

#include <fmt/format.h>

#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

/// Of an axis that is split into its positions, each of which becomes a statement.
constexpr std::int64_t max_parts = 10'000;

/// An insertion may also be at the end.
std::int64_t position_in(Operation& op, std::size_t input, std::int64_t length, bool inserts = false) {
  if (!op.has_input(input)) return inserts ? length : from_start(-1, length);
  const Integers given = op.input_integers(input);
  if (given.size() != 1) throw Error("its position must be one integer");
  return inserts && given[0] == length ? length : from_start(given[0], length);
}

Code at(Operation& op) {
  const std::vector<Value> items = op.input_sequence(0);
  return items[position_in(op, 1, std::ssize(items))];
}

Code insert(Operation& op) {
  std::vector<Value> items = op.input_sequence(0);
  items.insert(items.begin() + position_in(op, 2, std::ssize(items), /*inserts=*/true), op.input(1));
  return op.sequence(std::move(items));
}

Code erase(Operation& op) {
  std::vector<Value> items = op.input_sequence(0);
  items.erase(items.begin() + position_in(op, 1, std::ssize(items)));
  return op.sequence(std::move(items));
}

Code split(Operation& op) {
  const Value x = op.input(0);
  const std::int64_t axis = op.axis("axis", 0, x.rank());
  const bool keeps = op.flag("keepdims", true) || op.has_input(1);
  const bool lists_sizes = op.has_input(1) && op.input(1).rank() == 1;
  const std::optional<std::int64_t> length = x.shape()[axis].constant();
  if (!length && !lists_sizes) op.refuse("a number of parts that depends on a dimension");
  if (!op.has_input(1) && length > max_parts) op.refuse(fmt::format("more than {} parts", max_parts));
  if (keeps) {
    const Shape sizes = op.has_input(1) ? op.input_extents(1) : Shape{1};
    return op.sequence(
        op.evaluate_list(call("split", {x, lists_sizes ? Code(sizes) : Code(sizes[0]), axis})));
  }
  std::vector<Value> items;
  for (std::int64_t i = 0; i < length; ++i) items.push_back(op.evaluate(subscript_axis(x, axis, i)));
  return op.sequence(std::move(items));
}

}  // namespace

void add_sequence_rules(Rules& rules) {
  rules["SequenceEmpty"] = [](Operation& op) -> Code {
    op.ignore("dtype");
    return op.sequence({});
  };
  rules["SequenceConstruct"] = [](Operation& op) -> Code { return op.sequence(op.inputs()); };
  rules["SequenceLength"] = [](Operation& op) {
    return call("tensor", {op.input_sequence(0).size(), Type::i64});
  };
  rules["SequenceAt"] = at;
  rules["SequenceInsert"] = insert;
  rules["SequenceErase"] = erase;
  rules["SplitToSequence"] = split;
  rules["ConcatFromSequence"] = [](Operation& op) {
    return call(op.flag("new_axis") ? Word("stack") : Word("concat"),
                {op.input_sequence(0), op.integer("axis")});
  };
}

}  // namespace netrun::onnx
