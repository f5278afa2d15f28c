#include <algorithm>

#include "ir/extent.h"

namespace netrun::ir {

Extent volume(const Shape& shape) {
  Extent product = 1;
  for (const Extent& extent : shape) product = product * extent;
  return product;
}

Shape to_shape(std::span<const std::int64_t> extents) { return {extents.begin(), extents.end()}; }

Shape substitute(const Shape& shape, const Substitution& values) {
  Shape result;
  for (const Extent& extent : shape) result.push_back(extent.substitute(values));
  return result;
}

bool may_equal(std::span<const Extent> a, std::span<const Extent> b) {
  return std::ranges::equal(a, b, [](const Extent& x, const Extent& y) { return may_equal(x, y); });
}

bool uses_any(const Shape& shape, const std::set<Symbol>& symbols) {
  return std::ranges::any_of(shape, [&](const Extent& extent) {
    return std::ranges::any_of(symbols, [&](const Symbol& symbol) { return extent.uses(symbol); });
  });
}

std::vector<Symbol> make_indices(const Shape& shape) {
  std::vector<Symbol> indices;
  for (const Extent& extent : shape)
    indices.push_back(Symbol::index("i" + std::to_string(indices.size()), extent));
  return indices;
}

Shape shape_of(std::span<const Symbol> indices) {
  Shape shape;
  for (const Symbol& index : indices) shape.push_back(index.extent());
  return shape;
}

std::vector<std::int64_t> values(const Shape& shape) {
  std::vector<std::int64_t> result;
  for (const Extent& extent : shape) result.push_back(extent.value());
  return result;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    text += (axis > 0 ? ", " : "") + to_string(shape[axis]);
  return text + "]";
}

Extent ravel(std::span<const Extent> subscripts, const Shape& shape) {
  Extent position;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + subscripts[axis];
  return position;
}

std::vector<Extent> unravel(const Extent& position, const Shape& shape) {
  std::vector<Extent> subscripts(shape.size());
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return subscripts;
  // The outermost axis that is longer than 1 needs no remainder, as the position is in range.
  const auto is_long = [](const Extent& extent) { return extent != 1; };
  const auto outermost =
      static_cast<std::size_t>(std::find_if(shape.begin(), shape.end(), is_long) - shape.begin());
  if (outermost == shape.size()) return subscripts;
  Extent rest = position;
  for (std::size_t axis = shape.size() - 1; axis > outermost; --axis) {
    subscripts[axis] = floor_mod(rest, shape[axis]);
    rest = floor_div(rest, shape[axis]);
  }
  subscripts[outermost] = rest;
  return subscripts;
}

}  // namespace netrun::ir
