#include <fmt/format.h>

#include <limits>

#include "backend/planning/regions.h"
#include "ir/passes/passes.h"
#include "tests/codegen/cases.h"
#include "tests/ir/builder.h"

namespace netrun::backend::cuda::test {
namespace {

using ir::Expr;
using ir::Extent;
using ir::Graph;
using ir::Op;
using ir::Shape;
using ir::Symbol;
using ir::ValueId;
using ir::test::Builder;
using ir::test::inside;
using ir::test::Subscripts;

const ir::Layout nhwc8 = ir::channels_last(4, 8);

Graph channels_last(Graph graph) {
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const ir::Port& port : *ports) {
      ir::Value& value = graph.values[port.value];
      value.layout =
          ir::channels_last(static_cast<int>(value.shape.size()), 16 / static_cast<int>(size_of(value.type)));
    }
  }
  return graph;
}

/// `x` under tap `k` of a padded 3 by 3 window, or `fill`.
Expr tap(const Builder& builder, ValueId x, const Subscripts& i, const std::vector<Symbol>& k, int stride,
         double fill) {
  const Extent row = stride * i[2] + k[0] - 1;
  const Extent column = stride * i[3] + k[1] - 1;
  return select(binary(Op::bit_and, inside(row, builder.shape(x)[2]), inside(column, builder.shape(x)[3])),
                builder.at(x, {i[0], i[1], row, column}), ir::literal(fill, builder.type(x)));
}

Shape strided(Shape shape, int stride) {
  for (const int axis : {2, 3}) shape[axis] = ceil_div(shape[axis], stride);
  return shape;
}

Graph max_pool(Type type, const Shape& shape, int stride) {
  Builder builder;
  const ValueId x = builder.input(type, shape);
  return builder.finish({builder.formula(strided(shape, stride), [&](const Subscripts& i) {
    const std::vector<Symbol> k = ir::make_indices({3, 3});
    return reduce(Op::reduce_max, k, tap(builder, x, i, k, stride, -std::numeric_limits<double>::infinity()));
  })});
}

/// Over both last axes, padded to keep the size.
Graph wide_pool(Op op, Type type, const Shape& shape, int window, int dilation) {
  Builder builder;
  const ValueId x = builder.input(type, shape);
  return builder.finish({builder.formula(shape, [&](const Subscripts& i) {
    const std::vector<Symbol> k = ir::make_indices({window, window});
    const Extent row = i[2] + dilation * (k[0] - window / 2);
    const Extent column = i[3] + dilation * (k[1] - window / 2);
    const Expr fill = ir::literal(op == Op::reduce_sum ? 0 : -std::numeric_limits<double>::infinity(), type);
    return reduce(op, k,
                  select(binary(Op::bit_and, inside(row, shape[2]), inside(column, shape[3])),
                         builder.at(x, {i[0], i[1], row, column}), fill));
  })});
}

Graph reduction(Op op, Type type, const Shape& shape, int axis) {
  Builder builder;
  return builder.finish({builder.reduce_axis(op, builder.input(type, shape), axis)});
}

Graph channel_bias(const Shape& shape) {
  Builder builder;
  const ValueId x = builder.input(Type::f16, shape);
  return builder.finish({builder.along(1, Op::add, x, builder.weight(Type::f16, {shape[1].value()}))});
}

Graph concatenation(std::int64_t first, std::int64_t second) {
  Builder builder;
  const ValueId a = builder.input(Type::f16, {2, first, 3, 5});
  const ValueId b = builder.input(Type::f16, {2, second, 3, 5});
  return channels_last(builder.finish({builder.concat(a, b, 1)}));
}

Graph matrix_vector(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  Builder builder;
  const ValueId x = builder.input(Type::f16, {rows, depth});
  const ValueId w = builder.graph.add_constant(builder.random.tensor(Type::f16, {columns, depth}));
  return builder.finish(
      {builder.along(1, Op::add, builder.matmul(x, w, true), builder.weight(Type::f16, {columns}))});
}

/// Two reductions of one row, and one that holds a third.
Graph row_statistics() {
  Builder builder;
  const ValueId x = builder.input(Type::f32, {5, 200});
  return builder.finish({builder.formula({5}, [&](const Subscripts& i) {
    const std::vector<Symbol> k = ir::make_indices({200, 200});
    const Expr peak = reduce(Op::reduce_max, {k[0]}, builder.at(x, {i[0], k[0]}));
    const Expr term = unary(Op::exp, binary(Op::subtract, builder.at(x, {i[0], k[1]}), peak));
    return binary(Op::add, peak, unary(Op::log, reduce(Op::reduce_sum, {k[1]}, term)));
  })});
}

/// The reduction's extent differs from lane to lane, or from thread to thread.
Graph running_sum(int axis) {
  Builder builder;
  const ValueId x = builder.input(Type::i32, {12, 16});
  return builder.finish({builder.formula({12, 16}, [&](Subscripts i) {
    const Symbol k = Symbol::index("k", i[axis]);
    i[axis] = k;
    return reduce(Op::reduce_sum, {k}, ir::read(x, Type::i32, i));
  })});
}

enum class Guard { none, in_range, nonzero };

/// Sums `bag` rows of a table of 3, whose numbers are an input's plus `shift`.
Case lookup(std::string name, int shift, Guard guard, int bag = 1) {
  Builder builder;
  const ValueId ids = builder.input(Type::i64, {21, bag});
  const ValueId table = builder.graph.add_constant(builder.random.tensor(Type::f16, {3, 24}));
  const ValueId y = builder.formula({21, 24}, [&](const Subscripts& i) {
    const Symbol k = Symbol::index("k", bag);
    const Expr id = builder.at(ids, {i[0], k});
    const Expr row = binary(Op::add, id, ir::integer(shift));
    Expr wanted = ir::literal(1, Type::boolean);
    if (guard == Guard::nonzero) wanted = binary(Op::not_equal, id, ir::integer(0));
    if (guard == Guard::in_range) {
      wanted = binary(Op::bit_and, binary(Op::less_equal, ir::integer(0), row),
                      binary(Op::less, row, ir::integer(3)));
    }
    const Expr element = read(table, Type::f16, builder.shape(table), {row, integer(i[1])});
    return reduce(Op::reduce_sum, {k}, select(wanted, element, ir::literal(2, Type::f16)));
  });
  Case result = make_case(std::move(name), builder.finish({y}));
  result.faults = shift != 0 && guard == Guard::none;
  return result;
}

ir::Layout random_layout(const ir::Value& value, ir::test::Random& random) {
  const auto format = static_cast<Format>(random.below(static_cast<int>(Format::dhwc) + 1));
  const int rank = static_cast<int>(value.shape.size());
  const std::vector<ir::Layout> layouts{{},
                                        layout_of(format, value.type, value.shape).value_or(ir::Layout{}),
                                        ir::channels_last(rank, 8),
                                        ir::padded_rows(rank, 4)};
  return layouts[random.below(layouts.size())];
}

}  // namespace

Case make_case(std::string name, Graph region) {
  Case result{{std::move(name), std::move(region)}};
  ir::test::Random random(1);
  for (const ir::Port& port : result.step.region.inputs) {
    const ir::Value& value = result.step.region.values[port.value];
    const bool floats = is_float(value.type);
    const Tensor numbers =
        random.tensor(floats ? Type::f64 : Type::i64, values(value.shape), floats ? -1 : 0, floats ? 1 : 3);
    result.inputs.push_back(numbers.to(value.type));
  }
  return result;
}

Graph reformat(Type type, const Shape& shape, const ir::Layout& from, const ir::Layout& to) {
  Builder builder;
  const ValueId x = builder.input(type, shape);
  const ValueId y = builder.map(x, [](const Expr& element) { return element; });
  builder.graph.values[x].layout = from;
  builder.graph.values[y].layout = to;
  return builder.finish({y});
}

Graph global_mean(const Shape& shape) {
  Builder builder;
  const ValueId x = builder.input(Type::f16, shape);
  return channels_last(builder.finish({builder.formula({shape[0], shape[1]}, [&](const Subscripts& i) {
    const std::vector<Symbol> k = ir::make_indices({shape[2], shape[3]});
    const Expr total = reduce(Op::reduce_sum, k, builder.at(x, {i[0], i[1], k[0], k[1]}));
    return binary(Op::divide, total, convert(integer(shape[2] * shape[3]), Type::f16));
  })}));
}

Graph wide_max_pool(const Shape& shape, int window) {
  return channels_last(wide_pool(Op::reduce_max, Type::f16, shape, window, 1));
}

Graph depthwise(Type type, const Shape& shape, int stride) {
  Builder builder;
  const ValueId x = builder.input(type, shape);
  const ValueId kernel = builder.graph.add_constant(builder.random.tensor(type, {shape[1].value(), 1, 3, 3}));
  const ValueId bias = builder.constant({shape[1].value()});
  return channels_last(builder.finish({builder.formula(strided(shape, stride), [&](const Subscripts& i) {
    const std::vector<Symbol> k = ir::make_indices({3, 3});
    const Expr term =
        binary(Op::multiply, tap(builder, x, i, k, stride, 0), builder.at(kernel, {i[1], 0, k[0], k[1]}));
    return ir::test::relu(
        binary(Op::add, reduce(Op::reduce_sum, k, term), convert(builder.at(bias, {i[1]}), type)));
  })}));
}

Graph convolution(Type type, const Shape& shape, int channels, int window) {
  Builder builder;
  const ValueId x = builder.input(type, shape);
  const Tensor kernel = builder.random.tensor(type, {channels, shape[1].value(), window, window});
  return channels_last(builder.finish({builder.conv(x, builder.graph.add_constant(kernel))}));
}

std::vector<Case> access_cases() {
  const auto format = [](Format which, Type type, const Shape& shape) {
    return reformat(type, shape, {}, *layout_of(which, type, shape));
  };
  return {
      make_case("image to channels-last", reformat(Type::f16, {2, 3, 6, 16}, {}, nhwc8)),
      make_case("to channels-last", reformat(Type::f16, {2, 64, 3, 8}, {}, nhwc8)),
      make_case("from channels-last", reformat(Type::bf16, {2, 20, 7, 7}, nhwc8, {})),
      make_case("to blocks", format(Format::chw32, Type::i8, {2, 35, 3, 4})),
      make_case("to padded rows", format(Format::dla_hwc4, Type::f16, {1, 3, 5, 7})),
      make_case("a scalar", reformat(Type::f64, {}, {}, {})),
      make_case("nothing", reformat(Type::f32, {3, 0}, {}, {})),
      make_case("odd planes", channel_bias({2, 12, 7, 7})),
      make_case("aligned concatenation", concatenation(16, 8)),
      make_case("unaligned concatenation", concatenation(5, 14)),
      make_case("max pool", channels_last(max_pool(Type::f16, {1, 20, 7, 8}, 2))),
      make_case("planar max pool", max_pool(Type::f32, {1, 3, 6, 8}, 1)),
      make_case("wide max pool", wide_max_pool({1, 16, 9, 11}, 13)),
      make_case("depthwise", depthwise(Type::f16, {2, 24, 5, 8}, 1)),
      make_case("convolution", convolution(Type::f32, {1, 12, 5, 6}, 6, 3)),
      make_case("matrix by vector", matrix_vector(1, 520, 37)),
      make_case("global mean", global_mean({2, 44, 7, 7})),
      make_case("long rows", reduction(Op::reduce_sum, Type::bf16, {3, 20000}, 1)),
      make_case("long columns", reduction(Op::reduce_max, Type::i8, {1001, 12}, 0)),
      make_case("odd rows", reduction(Op::reduce_prod, Type::i64, {67, 3}, 1)),
      make_case("all", reduction(Op::reduce_min, Type::boolean, {12, 200}, 0)),
      make_case("row statistics", row_statistics()),
      make_case("running sum across lanes", running_sum(1)),
      make_case("running sum across threads", running_sum(0)),
      lookup("lookup", 0, Guard::none),
      lookup("lookup past the end", 1, Guard::none),
      lookup("lookup behind a proved guard", 1, Guard::in_range),
      lookup("lookup behind an unproved guard", -1, Guard::nonzero),
      lookup("bag before the start", -1, Guard::none, 40),
      lookup("bag behind an unproved guard", -1, Guard::nonzero, 40),
  };
}

std::vector<Case> large_cases() {
  const auto between = [](Format from, Format to, Type type, const Shape& shape) {
    return make_case(fmt::format("{} to {}", to_string(from), to_string(to)),
                     reformat(type, shape, *layout_of(from, type, shape), *layout_of(to, type, shape)));
  };
  return {
      make_case("depthwise", depthwise(Type::bf16, {3, 72, 27, 28}, 2)),
      make_case("global mean", global_mean({9, 520, 5, 7})),
      make_case("max pool", channels_last(max_pool(Type::f16, {2, 160, 11, 13}, 1))),
      make_case("bf16 max pool", wide_pool(Op::reduce_max, Type::bf16, {3, 7, 23, 20}, 3, 2)),
      make_case("dilated sum", wide_pool(Op::reduce_sum, Type::f16, {3, 7, 23, 20}, 5, 2)),
      make_case("long columns", reduction(Op::reduce_sum, Type::f16, {5001, 24}, 0)),
      between(Format::linear, Format::linear, Type::f16, {3, 63, 9, 11}),
      between(Format::linear, Format::hwc, Type::f32, {5, 36, 9, 12}),
      between(Format::linear, Format::hwc, Type::f16, {5, 3, 34, 20}),
      between(Format::hwc, Format::linear, Type::u8, {3, 63, 9, 11}),
      between(Format::hwc8, Format::linear, Type::f16, {3, 43, 9, 11}),
      between(Format::hwc8, Format::linear, Type::f16, {2, 128, 7, 7}),
      between(Format::linear, Format::hwc, Type::f32, {1, 131, 9, 15}),
      between(Format::hwc8, Format::chw2, Type::f16, {3, 43, 10, 12}),
  };
}

std::vector<Case> random_cases(int seeds) {
  std::vector<Case> cases;
  for (int seed = 0; seed < seeds; ++seed) {
    Graph graph =
        optimize(ir::test::random_graph(seed, seed % 2 == 0 ? Type::f16 : Type::f32), ir::test::keep_none);
    ir::test::Random random(seed);
    for (ir::Value& value : graph.values) value.layout = random_layout(value, random);
    const Regions regions(graph);
    for (int node = 0; node < std::ssize(graph.nodes); ++node) {
      if (graph.nodes[node].as<ir::Formula>() == nullptr) continue;
      cases.push_back(
          make_case(fmt::format("node {} of network {}", node, seed), regions.cut({&node, 1}).region));
    }
  }
  return cases;
}

}  // namespace netrun::backend::cuda::test
