#include "frontend/onnx/raise/ramps.h"

#include "frontend/onnx/raise/patterns.h"

namespace netrun::onnx {
namespace {

std::optional<Extent> ramp_value(const Element& element, int& budget);

std::int64_t axis_of(const Code& axis, std::int64_t rank) {
  const auto stated = static_cast<std::int64_t>(number_of(axis).value_or(0));
  return stated < 0 ? stated + rank : stated;
}

std::optional<Element> through_take(const Value& x, const Value& index, std::int64_t axis, const Shape& at,
                                    int& budget) {
  const auto first = at.begin() + axis;
  const std::optional<Extent> position = ramp_value({index, {first, first + index.rank()}}, budget);
  if (!position || !ir::provably_nonnegative(*position)) return std::nullopt;
  Shape source(at.begin(), first);
  source.push_back(*position);
  source.insert(source.end(), first + index.rank(), at.end());
  return Element{x, source};
}

/// Only where the index names single elements.
std::optional<Element> through_gather_nd(const Value& x, const Value& index, const Shape& at, int& budget) {
  if (index.shape().back() != x.rank()) return std::nullopt;
  Element source{x};
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    Shape entry = at;
    entry.emplace_back(axis);
    const std::optional<Extent> position = ramp_value({index, entry}, budget);
    if (!position || !ir::provably_nonnegative(*position)) return std::nullopt;
    source.at.push_back(*position);
  }
  return source;
}

std::optional<Element> through_concat(const Code& code, Shape at) {
  Extent& position = at[axis_of(positional(code, 1), std::ssize(at))];
  for (const Code& part : code.parts[0].parts) {
    if (!part.value || !position.constant()) return std::nullopt;
    const Extent& length = part.value.shape()[&position - at.data()];
    if (!length.constant()) return std::nullopt;
    if (position.value() < length.value()) return Element{part, at};
    position = position - length;
  }
  return std::nullopt;
}

/// Whether the subscripts only cut the ends off axes.
bool keeps_starts(const Code& code) {
  const auto keeps = [](const Code& item) {
    return item.kind == Code::Kind::slice && item.parts[0].is_none() && item.parts[2].is_none();
  };
  return code.kind == Code::Kind::subscript && std::ranges::all_of(std::span(code.parts).subspan(1), keeps);
}

std::optional<Element> step_back(const Element& element, int& budget) {
  const Value& value = element.tensor.value;
  if (!value || value->kind != Definition::Kind::computed || --budget < 0) return std::nullopt;
  const Code& code = value->code;
  if (code.value) return Element{code, element.at};
  if (code.text == "concat") return through_concat(code, element.at);
  const Value x = code.parts.empty() ? Value() : code.parts[0].value;
  if (!x) return std::nullopt;
  if (keeps_order(code)) return Element{x, ir::unravel(ir::ravel(element.at, value.shape()), x.shape())};
  if (code.text == "expand") return broadcast_element(x, element.at);
  if (keeps_starts(code)) return Element{x, element.at};
  const Value index = code.parts.size() > 1 ? code.parts[1].value : Value();
  if (!index) return std::nullopt;
  if (code.text == "gather_nd" && code.parts.size() == 2)
    return through_gather_nd(x, index, element.at, budget);
  const Code& axis = argument(code, "axis");
  const bool takes = (code.text == "take" || code.kind == Code::Kind::subscript) &&
                     code.parts.size() == (axis.is_none() ? 2 : 3);
  return takes ? through_take(x, index, axis_of(axis, x.rank()), element.at, budget) : std::nullopt;
}

Element origin_of(Element element, int& budget) {
  while (std::optional<Element> source = step_back(element, budget)) element = std::move(*source);
  return element;
}

/// A constant that an exporter has worked out, if it rises evenly along each axis whose subscript varies.
std::optional<Extent> constant_ramp(const Tensor& tensor, const Shape& at) {
  const Tensor wide = tensor.to(Type::i64);
  const std::span elements = wide.elements<std::int64_t>();
  // Each axis multiplies the positions that the subscripts can reach.
  Integers positions{0};
  std::vector<std::pair<std::size_t, std::int64_t>> strides;
  std::int64_t stride = tensor.size();
  for (std::size_t axis = 0; axis < at.size() && stride > 0; ++axis) {
    const std::int64_t length = tensor.shape()[axis];
    stride /= length;
    if (!at[axis].constant() && length > 1) strides.emplace_back(axis, stride);
    positions[0] += at[axis].constant().value_or(0) * stride;
  }
  if (positions[0] < 0 || positions[0] >= tensor.size()) return std::nullopt;
  Extent result = elements[positions[0]];
  for (const auto& [axis, step] : strides) {
    const std::int64_t rise = elements[positions[0] + step] - elements[positions[0]];
    const std::size_t known = positions.size();
    for (std::size_t i = 0; i < known * (tensor.shape()[axis] - 1); ++i) {
      positions.push_back(positions[i] + step);
      if (elements[positions.back()] - elements[positions[i]] != rise) return std::nullopt;
    }
    result = result + at[axis] * rise;
  }
  return result;
}

std::optional<Extent> ramp_value(const Element& element, int& budget) {
  const auto [tensor, at] = origin_of(element, budget);
  if (tensor.kind == Code::Kind::integer) return tensor.extent;
  if (!tensor.value || tensor.value.type() != Type::i64 || budget < 0) return std::nullopt;
  if (const std::optional<Code> number = literal_of(tensor.value)) return number->extent;
  if (tensor.value.constant() != nullptr) return constant_ramp(*tensor.value.constant(), at);
  const Code& code = opened(tensor);
  if (code.text == "arange" && argument(code, "step").is_none())
    return code.parts.size() == 1 ? at[0] : at[0] + code.parts[0].extent;
  if (code.kind != Code::Kind::binary) return std::nullopt;
  const std::optional<Extent> a = ramp_value(broadcast_element(code.parts[0], at), budget);
  const std::optional<Extent> b = ramp_value(broadcast_element(code.parts[1], at), budget);
  if (!a || !b) return std::nullopt;
  if (code.text == "+" || code.text == "-") return code.text == "+" ? *a + *b : *a - *b;
  return code.text == "*" ? std::optional(*a * *b) : std::nullopt;
}

/// Of the steps that are followed for one element.
constexpr int max_steps = 200;

}  // namespace

Element broadcast_element(const Code& operand, const Shape& at) {
  if (!operand.value) return {operand};
  Element element{operand, {at.end() - operand.value.rank(), at.end()}};
  for (std::size_t axis = 0; axis < element.at.size(); ++axis) {
    if (operand.value.shape()[axis] == 1) element.at[axis] = 0;
  }
  return element;
}

Element origin_of(Element element) {
  int budget = max_steps;
  return origin_of(std::move(element), budget);
}

std::optional<Extent> ramp_value(const Element& element) {
  int budget = max_steps;
  return ramp_value(element, budget);
}

}  // namespace netrun::onnx
