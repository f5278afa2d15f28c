#include <algorithm>

#include "frontend/contents.h"
#include "frontend/onnx/builder.h"
#include "frontend/onnx/matching.h"
#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"
#include "frontend/onnx/shape_arithmetic.h"

namespace netrun::onnx {
namespace {

template <class Number>
Tensor vector_of(Type type, const std::vector<Number>& numbers) {
  const Tensor tensor(type, {std::ssize(numbers)});
  std::ranges::copy(numbers, tensor.elements<Number>().begin());
  return tensor;
}

Tensor constant_value(Operation& op) {
  if (op.has("value")) return op.tensor("value");
  if (op.has("value_int")) return vector_of(Type::i64, Integers{op.integer("value_int")}).reshaped({});
  if (op.has("value_float")) return vector_of(Type::f32, std::vector{op.real("value_float")}).reshaped({});
  if (op.has("value_ints")) return vector_of(Type::i64, op.integers("value_ints"));
  if (op.has("value_floats")) return vector_of(Type::f32, op.reals("value_floats"));
  op.refuse("strings or a sparse tensor");
}

Code constant_of_shape(Operation& op) {
  const Value value = op.constant(op.has("value") ? op.tensor("value").reshaped({}) : Tensor(Type::f32, {}));
  return call("full", {op.input_extents(0), literal_of(value).value_or(value), value.type()});
}

/// An exporter stores equal weights once, and gives each of their other names to an Identity.
Code identity(Operation& op) {
  if (op.is_sequence(0)) return op.sequence(op.input_sequence(0));
  const Value x = op.input(0);
  return x.constant() != nullptr ? op.constant(*x.constant()) : x;
}

Code dropout(Operation& op) {
  op.ignore("ratio");
  op.ignore("seed");
  op.optional_input(1);
  if (op.has_input(2) && op.input_integers(2) != Integers{0}) op.refuse("training_mode");
  const Value x = op.input(0);
  return op.wants_output(1) ? list({x, call("full", {x.shape(), true})}) : x;
}

Code shape(Operation& op) {
  const Value x = op.input(0);
  const auto position = [&](const char* name, std::int64_t fallback) {
    const std::int64_t axis = op.integer(name, fallback);
    return std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const std::int64_t start = position("start", 0);
  const std::int64_t end = std::max(start, position("end", x.rank()));
  return call("tensor", {Shape(x.shape().begin() + start, x.shape().begin() + end), Type::i64});
}

Code reshaped(const Value& x, const Shape& shape) {
  return shape == x.shape() ? x : call("reshape", {x, shape});
}

/// What a shape that only the run knows means for `x`, with its 0 and -1 worked out.
Value resolved_shape(Operation& op, const Value& x, Value stated, bool copies_zeros) {
  if (copies_zeros) {
    Shape own = x.shape();
    own.resize(stated.shape()[0].value(), 0);
    stated = op.evaluate(call("where", {binary("==", stated, 0), call("tensor", {own, Type::i64}), stated}));
  }
  const Code others = call("maximum", {-call("prod", {stated}), 1});
  return op.evaluate(
      call("where", {binary("==", stated, -1), binary("//", ir::volume(x.shape()), others), stated}));
}

Code reshape(Operation& op) {
  const Value x = op.input(0);
  const bool copies_zeros = !op.flag("allowzero");
  // A shape that the model puts together states its 0 and -1, and shares its other extents with other
  // tensors.
  const Value stated = op.input(1);
  if (op.depends_on_data(1) && stated.rank() == 1 && stated.shape()[0].constant() > 1 &&
      frontend::suits_shape_tensor(stated.type(), stated.shape()) && match(stated, "concat") == nullptr)
    return reshaped(x, op.builder().measure(resolved_shape(op, x, stated, copies_zeros)));
  Shape shape = op.input_extents(1);
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (copies_zeros && shape[axis] == 0) shape[axis] = x.shape()[from_start(axis, x.rank())];
  }
  return reshaped(x, shape);
}

Code flatten(Operation& op) {
  const Value x = op.input(0);
  const std::int64_t axis = op.integer("axis", 1) == x.rank() ? x.rank() : op.axis("axis", 1, x.rank());
  if (axis == 1 && x.rank() > 2) return call("flatten", {x, 1});
  const auto middle = x.shape().begin() + axis;
  return reshaped(x, {ir::volume({x.shape().begin(), middle}), ir::volume({middle, x.shape().end()})});
}

Code squeeze(Operation& op) {
  const Value x = op.input(0);
  Integers axes = op.integers_or_input("axes", 1).value_or(Integers{});
  if (axes.empty()) {
    for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
      const ir::Interval range = x.shape()[axis].bounds();
      if (range.min <= 1 && range.max > 1)
        op.refuse(
            "no axes, where the rank would depend on a dimension; a range that leaves out 1 settles it");
      if (x.shape()[axis] == 1) axes.push_back(axis);
    }
  }
  return axes.empty() ? x : call("squeeze", {x, axes.size() == 1 ? Code(axes[0]) : Code(axes)});
}

Code unsqueeze(Operation& op) {
  const Value x = op.input(0);
  const std::optional<Integers> axes = op.integers_or_input("axes", 1);
  if (!axes) throw Error("it has no axes");
  Codes items(x.rank() + axes->size(), slice());
  for (const std::int64_t axis : from_start(*axes, std::ssize(items))) items[axis] = {};
  if (std::ranges::count(items, Code()) != std::ssize(*axes)) throw Error("it names an axis twice");
  return subscript(x, std::move(items));
}

Code transpose(Operation& op) {
  const Value x = op.input(0);
  if (!op.has("perm")) return call("transpose", {x});
  return call("transpose", {x, op.integers("perm")});
}

Code expand(Operation& op) {
  Shape shape = op.input_extents(1);
  const Value x = op.stretchable(op.input(0), shape);
  if (std::ssize(shape) < x.rank()) shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  for (std::int64_t back = 1; back <= x.rank(); ++back) {
    if (Extent& extent = shape[shape.size() - back]; extent == 1) extent = x.shape()[x.rank() - back];
  }
  return shape == x.shape() ? x : call("expand", {x, shape});
}

Code concat(Operation& op) {
  const std::vector<Value> parts = op.inputs();
  const std::int64_t axis = op.axis("axis", {}, parts[0].rank());
  return parts.size() == 1 ? parts[0] : call("concat", {parts, axis});
}

Code split(Operation& op) {
  const Value x = op.input(0);
  const std::int64_t axis = op.axis("axis", 0, x.rank());
  const auto count = static_cast<std::int64_t>(op.output_count());
  if (op.integer("num_outputs", count) != count || count == 0)
    throw Error("it has the wrong number of outputs");
  if (op.has("split")) return call("split", {x, op.integers("split"), axis});
  if (op.has_input(1)) return call("split", {x, op.input_extents(1), axis});
  const Extent& length = x.shape()[axis];
  if (length.divisible_by(count)) return call("chunk", {x, count, axis});
  Shape sizes(count, ir::ceil_div(length, count));
  sizes.back() = length - sizes[0] * (count - 1);
  return call("split", {x, sizes, axis});
}

/// Its length is an expression in the dimensions where fractions are exact, and otherwise the run measures
/// it.
Code float_range(Operation& op) {
  const auto scalar = [&](std::size_t position) { return call("reshape", {op.input(position), list({})}); };
  const Value start = op.evaluate(scalar(0));
  const Value step = op.evaluate(scalar(2));
  const Code span = call("cast", {Code(op.evaluate(scalar(1))) - start, Type::f64});
  const Value steps = op.evaluate(call("ceil", {span / call("cast", {step, Type::f64})}));
  const std::optional<Shape> whole = whole_numbers(steps);
  const Extent count =
      whole ? ir::maximum((*whole)[0], 0)
            : op.builder().measure(op.evaluate(call("maximum", {converted(steps, Type::i64), 0})))[0];
  const Code indices = call("arange", {count, named("type", compute_type(start.type()))});
  return in_type(op, scalar_input(op, 0) + indices * scalar_input(op, 2), start.type());
}

Code range(Operation& op) {
  op.ignore("stash_type");
  const auto any_input = [](const auto& holds) { return holds(0) || holds(1) || holds(2); };
  if (is_float(op.input(0).type()) && any_input([&](int i) { return !whole_numbers(op.input(i)); }) &&
      any_input([&](int i) { return op.depends_on_data(i); })) {
    return float_range(op);
  }
  const auto number = [&](std::size_t position) -> Code {
    const Value value = op.input(position);
    if (ir::volume(value.shape()) != 1) throw Error("its inputs must be scalars");
    if (const std::optional<Shape> whole = whole_numbers(value)) return (*whole)[0];
    return is_float(value.type()) ? Code(op.input_reals(position)[0]) : Code(op.input_extents(position)[0]);
  };
  const Code start = number(0);
  const Code step = named("step", number(2), 1);
  const Code type = named("type", op.input(0).type(), Type::i64);
  return start == 0 ? call("arange", {number(1), step, type})
                    : call("arange", {start, number(1), step, type});
}

}  // namespace

void add_shape_rules(Rules& rules) {
  rules["Constant"] = [](Operation& op) -> Code { return op.constant(constant_value(op)); };
  rules["ConstantOfShape"] = constant_of_shape;
  rules["Identity"] = identity;
  // Whether an optional is there is always known, so one is just its element.
  rules["OptionalGetElement"] = identity;
  rules["OptionalHasElement"] = [](Operation& op) {
    return call("tensor", {static_cast<bool>(op.optional_input(0))});
  };
  rules["Dropout"] = dropout;
  rules["Shape"] = shape;
  rules["Size"] = [](Operation& op) { return call("tensor", {ir::volume(op.input(0).shape()), Type::i64}); };
  rules["Reshape"] = reshape;
  rules["Flatten"] = flatten;
  rules["Squeeze"] = squeeze;
  rules["Unsqueeze"] = unsqueeze;
  rules["Transpose"] = transpose;
  rules["Expand"] = expand;
  rules["Concat"] = concat;
  rules["Split"] = split;
  rules["Range"] = range;
}

}  // namespace netrun::onnx
