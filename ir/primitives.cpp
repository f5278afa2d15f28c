#include "ir/primitives.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace netrun::ir {
namespace {

using Kind = Primitive::Kind;
using Operands = std::vector<Value>;

constexpr auto kind_names =
    std::to_array<std::string_view>({"sort", "scan", "scatter", "compaction", "nms", "assertion", "store"});

bool is(const Value& value, Type type, const Shape& shape) {
  return value.type == type && may_equal(value.shape, shape);
}

Shape with_extent(Shape shape, std::size_t axis, const Extent& extent) {
  shape[axis] = extent;
  return shape;
}

bool suits_sort(const Operands& in, const Operands& out) {
  if (in.size() != 1 || out.size() != 2 || in[0].shape.empty() || out[0].shape.empty()) return false;
  const Extent& kept = out[0].shape.back();
  const Shape shape = with_extent(in[0].shape, in[0].shape.size() - 1, kept);
  return is(out[0], in[0].type, shape) && is(out[1], Type::i64, shape) &&
         !provably_less(in[0].shape.back(), kept);
}

bool suits_scatter(const Operands& in, std::size_t axis) {
  const Value& index = in[1];
  if (index.type != Type::i64 || index.shape.size() != in[0].shape.size()) return false;
  const Shape shape = with_extent(in[0].shape, axis, index.shape[axis]);
  const auto is_whole_or_shared = [&](std::size_t first, std::size_t count) {
    const auto part = std::span(index.shape).subspan(first, count);
    return may_equal(part, std::span(shape).subspan(first, count)) ||
           std::ranges::count(part, Extent(1)) == std::ssize(part);
  };
  return is(in[2], in[0].type, shape) && is_whole_or_shared(0, axis) &&
         is_whole_or_shared(axis + 1, shape.size() - axis - 1);
}

bool suits_compaction(const Operands& in, const Operands& out) {
  return in.size() == 1 && in[0].type == Type::boolean && in[0].shape.size() == 1 && out.size() == 2 &&
         out[0].type == Type::i64 && out[0].shape.size() == 1 && is(out[1], Type::i64, {});
}

bool suits_nms(const Operands& in, const Operands& out) {
  if (in.size() < 3 || in.size() > 4 || in[1].shape.size() != 2 || out.size() != 2 ||
      out[0].shape.size() != 2)
    return false;
  const Shape& each = in[1].shape;
  return is(in[0], Type::f32, {each[0], each[1], 4}) && in[1].type == Type::boolean &&
         is(in[2], Type::f32, {}) && (in.size() == 3 || is(in[3], Type::i64, each)) &&
         is(out[0], Type::i64, {each[0], out[0].shape[1]}) && is(out[1], Type::i64, {each[0]});
}

bool can_combine(Op op) {
  return op == Op::add || op == Op::multiply || op == Op::minimum || op == Op::maximum;
}

}  // namespace

std::string_view to_string(Kind kind) { return kind_names[static_cast<std::size_t>(kind)]; }

std::optional<Kind> parse_primitive(std::string_view name) {
  const auto* found = std::ranges::find(kind_names, name);
  if (found == kind_names.end()) return std::nullopt;
  return static_cast<Kind>(found - kind_names.begin());
}

bool has_right_operands(const Graph& graph, const Node& node) {
  const Primitive& primitive = *node.as<Primitive>();
  Operands in;
  Operands out;
  for (const ValueId id : node.inputs) in.push_back(graph.values[id]);
  for (const ValueId id : node.outputs) out.push_back(graph.values[id]);
  if (in.empty() || (primitive.combine && !can_combine(*primitive.combine))) return false;
  const bool keeps_shape = out.size() == 1 && is(out[0], in[0].type, in[0].shape);
  const bool has_axis = primitive.axis >= 0 && primitive.axis < std::ssize(in[0].shape);
  switch (primitive.kind) {
    case Kind::sort:
      return suits_sort(in, out);
    case Kind::scan:
      return in.size() == 1 && keeps_shape && has_axis && primitive.combine;
    case Kind::scatter:
      return in.size() == 3 && keeps_shape && has_axis && suits_scatter(in, primitive.axis);
    case Kind::compaction:
      return suits_compaction(in, out);
    case Kind::nms:
      return suits_nms(in, out);
    case Kind::assertion:
      return in.size() == 1 && keeps_shape && is(in[0], Type::boolean, {});
    case Kind::store:
      return in.size() == 1 && keeps_shape;
  }
  return false;
}

Lines lines_along(std::span<const std::int64_t> shape, int axis) {
  const auto product = [](std::span<const std::int64_t> extents) {
    return std::accumulate(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies<>());
  };
  return {
      .outer = product(shape.first(axis)), .length = shape[axis], .inner = product(shape.subspan(axis + 1))};
}

}  // namespace netrun::ir
