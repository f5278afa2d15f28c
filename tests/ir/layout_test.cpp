#include "ir/layout.h"

#include "ir/calls.h"
#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

Layout layout_for(Format format, Type type, const Shape& shape) {
  return layout_of(format, type, shape).value();
}

struct Case {
  Format format;
  std::int64_t lanes;
  bool is_blocked;
};

TEST_CASE("offsets and sizes follow TensorRT's formulas") {
  const std::vector<Case> cases{
      {Format::linear, 1, true}, {Format::chw2, 2, true},    {Format::chw4, 4, true},
      {Format::chw16, 16, true}, {Format::chw32, 32, true},  {Format::hwc, 1, false},
      {Format::hwc8, 8, false},  {Format::hwc16, 16, false}, {Format::dhwc, 1, false},
      {Format::dhwc8, 8, false}, {Format::cdhw32, 32, true}};
  Random random(0);
  for (int round = 0; round < 400; ++round) {
    const auto [format, lanes, is_blocked] = cases[round % cases.size()];
    const bool has_depth = format == Format::dhwc || format == Format::dhwc8 || format == Format::cdhw32;
    const std::int64_t channels = random.between(1, 40);
    Shape shape{3, channels, random.between(1, 4), random.between(1, 4)};
    if (has_depth) shape.emplace_back(random.between(1, 4));
    Subscripts at;
    for (const Extent& extent : shape) at.emplace_back(random.between(0, extent.value() - 1));
    std::int64_t pixels = 1;
    std::int64_t pixel = 0;
    for (std::size_t axis = 2; axis < shape.size(); ++axis) {
      pixels *= shape[axis].value();
      pixel = pixel * shape[axis].value() + at[axis].value();
    }
    const std::int64_t n = at[0].value();
    const std::int64_t c = at[1].value();
    const std::int64_t vectors = round_up(channels, lanes) / lanes;
    const Layout layout = layout_for(format, Type::f16, shape);
    CAPTURE(to_string(format));
    REQUIRE(element_offset(layout, shape, at) ==
            (is_blocked ? ((n * vectors + c / lanes) * pixels + pixel) * lanes + c % lanes
                        : (n * pixels + pixel) * vectors * lanes + c));
    REQUIRE(storage_size(layout, shape) == 3 * vectors * lanes * pixels);
    REQUIRE(describe(layout, Type::f16, shape) == to_string(format));
  }
}

TEST_CASE("the DLA formats fill rows of 64 bytes") {
  const Subscripts at{1, 2, 3, 4};
  const Shape shape{2, 3, 5, 35};
  CHECK(element_offset(layout_for(Format::dla_linear, Type::f16, shape), shape, at) ==
        ((1 * 3 + 2) * 5 + 3) * 64 + 4);
  CHECK(element_offset(layout_for(Format::dla_hwc4, Type::f16, shape), shape, at) ==
        ((1 * 5 + 3) * 40 + 4) * 4 + 2);
  CHECK(storage_size(layout_for(Format::dla_hwc4, Type::i8, shape), shape) == 2 * 5 * 48 * 4);
  CHECK(storage_size(layout_for(Format::dla_hwc4, Type::i8, {1, 5, 35}), {1, 5, 35}) == 5 * 64);
  CHECK_FALSE(layout_of(Format::dla_hwc4, Type::f16, {2, 2, 5, 35}));
}

TEST_CASE("strides count vectors, as in TensorRT's logs") {
  const Shape shape{Symbol::dimension("n", {1, 64}), 3, 224, 224};
  CHECK(to_string(vector_strides({}, shape)) == "[150528, 50176, 224, 1]");
  CHECK(to_string(vector_strides(layout_for(Format::chw2, Type::f16, shape), shape)) ==
        "[100352, 50176, 224, 1]");
  CHECK(to_string(vector_strides(channels_last(4, 4), shape)) == "[50176, 1, 224, 1]");
  CHECK(to_string(scalar_strides(channels_last(4, 4), shape).value()) == "[200704, 1, 896, 4]");
  CHECK_FALSE(scalar_strides(layout_for(Format::chw2, Type::f16, shape), shape));
  CHECK(storage_size(channels_last(4, 8), {16, 3, 224, 224}) == 16 * 8 * 224 * 224);
  CHECK(describe(channels_last(4, 8), Type::f16, shape) == "hwc8");
  CHECK(describe(channels_last(4, 4), Type::f32, shape) == "axes(0, 2, 3, 1:4)");
}

TEST_CASE("a format needs its rank, and different layouts may store alike") {
  CHECK_FALSE(layout_of(Format::hwc8, Type::f16, {4, 4}));
  CHECK_FALSE(layout_of(Format::dhwc, Type::f32, {4, 4, 4}));
  CHECK(same_storage({}, channels_last(4, 8), {2, 16, 1, 1}));
  CHECK_FALSE(same_storage({}, channels_last(4, 8), {1, 12, 1, 1}));
  CHECK_FALSE(same_storage({}, channels_last(4, 8), {2, 16, 2, 1}));
  CHECK(same_storage(layout_for(Format::chw16, Type::f16, {2, 9, 3, 3}), channels_last(4, 16), {2, 9, 3, 3}));
  CHECK(same_storage(padded_rows(2, 8), {}, {5, 24}));
}

TEST_CASE("calls give their geometry") {
  Builder b;
  const ValueId y = b.conv(b.input(Type::f16, {2, 3, 8, 9}), b.input(Type::f16, {5, 3, 3, 3}));
  const Node conv_node = b.graph.nodes.back();
  const Conv conv = as_conv(b.graph, conv_node).value();
  CHECK(std::vector{conv.batch, conv.in_channels, conv.out_channels} == std::vector<std::int64_t>{2, 3, 5});
  CHECK(conv.output == y);
  CHECK(conv.axes[1] == WindowAxis{.input = 9, .output = 9, .window = 3, .pre_pad = 1});
  CHECK_FALSE(as_matmul(b.graph, conv_node));
  CHECK_FALSE(as_max_pool(b.graph, conv_node));

  b.matmul(b.input(Type::f16, {2, 3}), b.input(Type::f16, {4, 3}), true);
  const Matmul matmul = as_matmul(b.graph, b.graph.nodes.back()).value();
  CHECK(std::vector{matmul.m, matmul.n, matmul.k} == std::vector<std::int64_t>{2, 4, 3});
}

}  // namespace
}  // namespace netrun::ir::test
