#include "ir/inverse.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <map>
#include <random>

namespace netrun::ir {
namespace {

using Point = std::vector<std::int64_t>;

/// The values of `extents` at each element of the shape that `indices` run over.
std::map<Point, Point> tabulate(const std::vector<Symbol>& indices, const Shape& extents) {
  std::map<Point, Point> table;
  for (std::int64_t flat = 0; flat < volume(shape_of(indices)).value(); ++flat) {
    const Shape element = unravel(flat, shape_of(indices));
    Substitution at;
    for (std::size_t axis = 0; axis < indices.size(); ++axis) at.emplace(indices[axis], element[axis]);
    table.emplace(values(element), values(substitute(extents, at)));
  }
  return table;
}

void check_inverse(const std::vector<Symbol>& indices, const Shape& subscripts, const Shape& source) {
  INFO(to_string(subscripts));
  const std::vector<Symbol> at = make_indices(source);
  const std::optional<Inverse> inverse = invert(indices, subscripts, {at.begin(), at.end()});
  REQUIRE(inverse);
  const auto margins = tabulate(at, inverse->margins);
  std::map<Point, Point> found;
  for (const auto& [element, place] : tabulate(at, inverse->place)) {
    if (std::ranges::min(margins.at(element)) >= 0) CHECK(found.emplace(place, element).second);
  }
  CHECK(found == tabulate(indices, subscripts));
}

TEST_CASE("an interleaving with a crop is inverted") {
  std::mt19937 random(1);
  const auto draw = [&](std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % (high - low + 1));
  };
  for (int round = 0; round < 40; ++round) {
    const std::int64_t groups = draw(1, 2);
    const std::int64_t width = draw(2, 4);
    const std::int64_t stride = draw(2, 3);
    const std::int64_t pad = draw(0, 4);
    const std::int64_t length = draw(5, 9);
    const std::vector<Symbol> y = make_indices({groups * width, length});
    const Extent phase = floor_div(y[0], width) * stride + floor_mod(y[1] + pad, stride);
    check_inverse(y, {phase * width + floor_mod(y[0], width), floor_div(y[1] + pad, stride) - pad / stride},
                  {groups * stride * width, length / stride + 2});
  }
}

TEST_CASE("a transpose and a strided slice are inverted") {
  const std::vector<Symbol> y = make_indices({3, 1, 4});
  check_inverse(y, {Extent(y[2]) * 2 + 1, y[0]}, {10, 4});
}

TEST_CASE("what reads an element twice has no inverse") {
  const std::vector<Symbol> y = make_indices({4, 6});
  const std::vector<Symbol> at = make_indices({20, 20});
  for (const Shape& subscripts :
       {Shape{y[0], floor_div(y[1], 2)}, Shape{y[0], 0}, Shape{Extent(y[0]) * 5 + y[1], 0}})
    CHECK(!invert(y, subscripts, {at.begin(), at.end()}));
}

}  // namespace
}  // namespace netrun::ir
