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

bool keeps_order(const Code& code) {
  return match(code, "reshape") != nullptr || match(code, "flatten") != nullptr ||
         match(code, "squeeze") != nullptr || only_adds_axes(opened(code));
}

Code merge_new_axes(const Code& outer, const Code& inner) {
  Codes items;
  std::size_t next = 1;
  for (const Code& item : std::span(outer.parts).subspan(1))
    items.push_back(is_new_axis(item) || next == inner.parts.size() ? item : inner.parts[next++]);
  items.insert(items.end(), inner.parts.begin() + static_cast<std::ptrdiff_t>(next), inner.parts.end());
  return subscript(inner.parts[0], std::move(items));
}

}  // namespace

std::optional<Code> merge_views(const Value& value, const Usage& usage) {
  const Code& code = value->code;
  if (!keeps_order(code)) return std::nullopt;
  const Code& source = code.parts[0];
  if (!keeps_order(source) || (source.value && usage.count(source.value) != 1)) return std::nullopt;
  const Code& origin = opened(source).parts[0];
  if (origin.value && origin.value.shape() == value.shape()) return origin;
  if (only_adds_axes(code) && only_adds_axes(opened(source))) return merge_new_axes(code, opened(source));
  return call("reshape", {origin, code.text == "reshape" ? code.parts[1] : Code(value.shape())});
}

}  // namespace netrun::onnx
