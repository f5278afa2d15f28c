#include "frontend/onnx/operation.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>

#include "frontend/onnx/builder.h"
#include "frontend/onnx/names.h"

namespace netrun::onnx {
namespace {

/// Whether it is 1 at most. A slice's length is a difference of minima, each of which is one of its sides.
bool is_short(const Extent& extent, int splits = 2) {
  if (ir::provably_nonnegative(1 - extent)) return true;
  return splits > 0 && std::ranges::any_of(extent.terms(), [&](const ir::Term& term) {
           const ir::Factor& factor = term.factors[0];
           if (term.factors.size() != 1 ||
               (factor.kind != ir::Factor::Kind::minimum && factor.kind != ir::Factor::Kind::maximum))
             return false;
           const Extent rest = extent - term.coefficient * ir::apply(factor.kind, factor.left, factor.right);
           return is_short(rest + term.coefficient * factor.left, splits - 1) &&
                  is_short(rest + term.coefficient * factor.right, splits - 1);
         });
}

}  // namespace

Operation::Operation(Builder& builder, const Node& node, std::int64_t opset, std::vector<Value> inputs)
    : builder_(builder), node_(node), opset_(opset), inputs_(std::move(inputs)) {}

bool Operation::wants_output(std::size_t position) const {
  return position < node_.outputs.size() && !node_.outputs[position].empty();
}

bool Operation::has_input(std::size_t position) const {
  return position < inputs_.size() && inputs_[position];
}

Value Operation::any_input(std::size_t position) {
  if (!has_input(position)) throw Error(fmt::format("its input {} is missing", position));
  read_inputs_.insert(position);
  return inputs_[position];
}

Value Operation::input(std::size_t position) {
  const Value value = any_input(position);
  if (is_sequence(position)) refuse("a sequence as its input");
  return value;
}

Value Operation::optional_input(std::size_t position) {
  return has_input(position) ? input(position) : Value();
}

std::vector<Value> Operation::inputs() {
  std::vector<Value> values{input(0)};
  while (values.size() < inputs_.size()) values.push_back(input(values.size()));
  return values;
}

bool Operation::is_sequence(std::size_t position) const {
  return has_input(position) && inputs_[position]->kind == Definition::Kind::sequence;
}

std::vector<Value> Operation::input_sequence(std::size_t position) {
  const Value value = any_input(position);
  if (!is_sequence(position)) throw Error(fmt::format("its input {} is no sequence", position));
  return value->items;
}

Value Operation::stretchable(const Value& value, const Shape& shape) {
  Value result = value;
  for (std::int64_t back = 1; back <= std::min(value.rank(), std::ssize(shape)); ++back) {
    const Extent& extent = value.shape()[value.rank() - back];
    const Extent& other = shape[shape.size() - back];
    if (extent.constant() || extent == other || !is_short(extent) || is_short(other)) continue;
    Codes items(value.rank() - back, slice());
    items.insert(items.end(), {0, Code()});
    result = evaluate(subscript(result, std::move(items)));
  }
  return result;
}

Value Operation::broadcast_input(std::size_t position) {
  Value value = input(position);
  for (const Value& other : inputs_) {
    if (other) value = stretchable(value, other.shape());
  }
  return value;
}

Code Operation::operand(std::size_t position) {
  const Value value = broadcast_input(position);
  const std::optional<Code> literal = literal_of(value);
  if (!literal) return value;
  const auto any_tensor = [&](const auto& suits) {
    return std::ranges::any_of(
        inputs_, [&](const Value& other) { return other && !literal_of(other) && suits(other); });
  };
  const bool keeps_rank = any_tensor([&](const Value& other) { return other.rank() >= value.rank(); });
  // A number on its own is an f32 or an i64, and otherwise takes the type of the tensor that it meets.
  const bool keeps_type =
      value.type() == Type::f32 || value.type() == Type::i64 || any_tensor([&](const Value& other) {
        return other.type() == value.type() && other->kind != Definition::Kind::weight;
      });
  return keeps_rank && keeps_type ? *literal : value;
}

Tensor Operation::input_tensor(std::size_t position) {
  std::optional<Tensor> tensor = compute(input(position), builder_.read_input);
  if (!tensor) refuse(fmt::format("its input {} known only at run time", position));
  return *tensor;
}

Integers Operation::input_integers(std::size_t position) {
  const Tensor tensor = input_tensor(position).to(Type::i64);
  return {tensor.elements<std::int64_t>().begin(), tensor.elements<std::int64_t>().end()};
}

std::vector<double> Operation::input_reals(std::size_t position) {
  const Tensor tensor = input_tensor(position).to(Type::f64);
  return {tensor.elements<double>().begin(), tensor.elements<double>().end()};
}

bool Operation::depends_on_data(std::size_t position) {
  return !input(position).elements() && !compute(input(position), builder_.read_input);
}

Shape Operation::input_extents(std::size_t position) {
  if (depends_on_data(position)) return builder_.measure(input(position));
  const std::optional<Shape>& elements = input(position).elements();
  return elements ? *elements : ir::to_shape(input_integers(position));
}

template <class T>
T Operation::attribute(const std::string& name, std::optional<T> fallback) {
  if (!has(name)) {
    if (!fallback) throw Error(fmt::format("its attribute '{}' is missing", name));
    return std::move(*fallback);
  }
  read_attributes_.insert(name);
  const T* value = std::get_if<T>(&node_.attributes.at(name));
  if (value == nullptr) throw Error(fmt::format("its attribute '{}' is of the wrong kind", name));
  return *value;
}

std::int64_t Operation::integer(const std::string& name, std::optional<std::int64_t> fallback) {
  return attribute(name, fallback);
}

float Operation::real(const std::string& name, std::optional<float> fallback) {
  return attribute(name, fallback);
}

std::string Operation::text(const std::string& name, std::optional<std::string> fallback) {
  return attribute(name, std::move(fallback));
}

Integers Operation::integers(const std::string& name, std::optional<Integers> fallback) {
  return attribute(name, std::move(fallback));
}

std::vector<float> Operation::reals(const std::string& name) {
  return attribute<std::vector<float>>(name, {});
}

std::vector<std::string> Operation::texts(const std::string& name) {
  return attribute<std::vector<std::string>>(name, {});
}

Tensor Operation::tensor(const std::string& name) { return attribute<Tensor>(name, {}); }

const Graph& Operation::graph(const std::string& name) {
  return *attribute<std::shared_ptr<const Graph>>(name, {});
}

Type Operation::element_type(const std::string& name, std::optional<Type> fallback) {
  if (!has(name) && fallback) return *fallback;
  const std::optional<Type> type = element_type_of(integer(name));
  if (!type) refuse(fmt::format("the type {}", element_type_name(integer(name))));
  return *type;
}

std::int64_t Operation::axis(const std::string& name, std::optional<std::int64_t> fallback,
                             std::int64_t rank) {
  return from_start(integer(name, fallback), rank);
}

std::optional<Integers> Operation::integers_or_input(const std::string& name, std::size_t position) {
  if (has(name)) return integers(name);
  return has_input(position) ? std::optional(input_integers(position)) : std::nullopt;
}

Value Operation::evaluate(const Code& code) { return builder_.evaluate(code); }

std::vector<Value> Operation::evaluate_list(const Code& code) { return builder_.evaluate_all(code); }

Value Operation::constant(Tensor tensor) { return builder_.constant(std::move(tensor)); }

Value Operation::sequence(std::vector<Value> items) { return builder_.sequence(std::move(items)); }

void Operation::refuse(std::string reason) { throw Refusal{std::move(reason)}; }

void Operation::check_all_read() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_attributes_.contains(name)) refuse(fmt::format("the attribute '{}'", printable(name)));
  }
  for (std::size_t position = 0; position < inputs_.size(); ++position) {
    if (has_input(position) && !read_inputs_.contains(position))
      refuse(fmt::format("an input at position {}", position));
  }
}

std::int64_t from_start(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) throw Error(fmt::format("there is no axis {} among {}", axis, rank));
  return axis < 0 ? axis + rank : axis;
}

Integers from_start(Integers axes, std::int64_t rank) {
  for (std::int64_t& axis : axes) axis = from_start(axis, rank);
  return axes;
}

}  // namespace netrun::onnx
