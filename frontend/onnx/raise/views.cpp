#include <algorithm>

#include "frontend/onnx/raise/patterns.h"

namespace netrun::onnx {
namespace {

bool is_new_axis(const Code& item) { return item.is_none(); }

/// `x[:, none]`.
bool only_adds_axes(const Code& code) {
  const auto keeps_elements = [](const Code& item) { return is_new_axis(item) || item == slice(); };
  return code.kind == Code::Kind::subscript &&
         std::ranges::all_of(std::span(code.parts).subspan(1), keeps_elements);
}

Code merge_new_axes(const Code& outer, const Code& inner) {
  Codes items;
  std::size_t next = 1;
  for (const Code& item : std::span(outer.parts).subspan(1))
    items.push_back(is_new_axis(item) || next == inner.parts.size() ? item : inner.parts[next++]);
  items.insert(items.end(), inner.parts.begin() + static_cast<std::ptrdiff_t>(next), inner.parts.end());
  return subscript(inner.parts[0], std::move(items));
}

/// The order of a `transpose`, which may leave it out.
Integers order_of(const Code& code, std::int64_t rank) {
  const Code& stated = positional(code, 1);
  Integers order;
  for (std::int64_t axis = 0; axis < rank; ++axis)
    order.push_back(stated.is_none() ? rank - 1 - axis : (stated.parts[axis].extent.value() + rank) % rank);
  return order;
}

std::optional<Code> merge_transposes(const Value& value, const Usage& usage) {
  const Code& source = value->code.parts[0];
  if (match(source, "transpose") == nullptr || (source.value && usage.count(source.value) != 1))
    return std::nullopt;
  const Integers inner = order_of(source, value.rank());
  Integers order = order_of(value->code, value.rank());
  for (std::int64_t& axis : order) axis = inner[axis];
  return std::ranges::is_sorted(order) ? positional(source, 0)
                                       : call("transpose", {positional(source, 0), order});
}

}  // namespace

bool keeps_order(const Code& code) {
  return match(code, "reshape") != nullptr || match(code, "flatten") != nullptr ||
         match(code, "squeeze") != nullptr || only_adds_axes(opened(code));
}

/// Gemm takes only matrices, so exporters flatten a batch before it and part it again afterwards.
std::optional<Code> unflatten_product(const Value& value, const Usage& usage) {
  const Value product = match(value->code, "reshape") != nullptr ? value->code.parts[0].value : Value();
  if (!product || product.rank() != 2 || value.rank() < 3 || product.shape()[1] != value.shape().back() ||
      !is_private(product, usage)) {
    return std::nullopt;
  }
  Code code = opened(product->code);
  const bool has_bias = match(code, "+") != nullptr && float_constant(code.parts[1], 1) != nullptr;
  Code& matmul = has_bias ? code.parts[0] : code;
  if (matmul.text != "matmul" || float_constant(matmul.parts[1], 2) == nullptr) return std::nullopt;
  const Value rows = matmul.parts[0].value;
  if (match(rows, "reshape") == nullptr || rows.rank() != 2) return std::nullopt;

  Shape shape = value.shape();
  shape.back() = rows.shape()[1];
  const Code source = positional(rows, 0);
  if (source.value && source.value.shape() == shape) {
    matmul.parts[0] = source;
  } else if (usage.count(rows) == 1) {
    rows->code = call("reshape", {source, shape});
    rows->shape = shape;
  } else {
    return std::nullopt;
  }
  return code;
}

std::optional<Code> merge_views(const Value& value, const Usage& usage) {
  const Code& code = value->code;
  if (code.text == "transpose") return merge_transposes(value, usage);
  if (!keeps_order(code)) return std::nullopt;
  const Code& source = code.parts[0];
  if (!keeps_order(source) || (source.value && usage.count(source.value) != 1)) return std::nullopt;
  const Code& origin = opened(source).parts[0];
  if (origin.value && origin.value.shape() == value.shape()) return origin;
  if (only_adds_axes(code) && only_adds_axes(opened(source))) return merge_new_axes(code, opened(source));
  return call("reshape", {origin, code.text == "reshape" ? code.parts[1] : Code(value.shape())});
}

}  // namespace netrun::onnx
