#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "backend/cuda/gpu.h"
#include "backend/cuda/providers.h"
#include "tests/codegen/run.h"
#include "tests/ir/builder.h"

namespace netrun::backend::cuda::test {
namespace {

using ir::Expr;
using ir::Extent;
using ir::Op;
using ir::Shape;
using ir::ValueId;
using ir::test::Builder;
using ir::test::Subscripts;

/// What follows the call.
struct After {
  bool bias = false;
  bool residual = false;
  bool relu = false;
  std::optional<Type> type;
};

constexpr After everything{.bias = true, .residual = true, .relu = true};

/// Adds the call that `definition` defines and its tail, with every port in the layout that a device claims.
ir::Graph finish_call(Builder& builder, ir::Call call, const ir::Graph& definition,
                      std::vector<ValueId> inputs, const After& after) {
  const bool is_conv = call.layer == "conv";
  call.definition = std::make_shared<const ir::Graph>(definition);
  const ValueId product = builder.graph.add_node({.operation = std::move(call), .inputs = std::move(inputs)},
                                                 definition.values[definition.outputs[0].value]);
  const Type type = builder.type(product);
  const Shape shape = builder.shape(product);
  const std::size_t channels = is_conv ? 1 : shape.size() - 1;
  ValueId result = product;
  if (after.bias || after.residual || after.relu || after.type) {
    const ValueId bias = after.bias ? builder.constant({shape[channels].value()}) : -1;
    const ValueId residual = after.residual ? builder.input(type, shape) : -1;
    result = builder.formula(shape, [&](const Subscripts& i) {
      Expr value = builder.at(product, i);
      if (after.bias) value = binary(Op::add, value, convert(builder.at(bias, {i[channels]}), type));
      if (after.residual) value = binary(Op::add, value, builder.at(residual, i));
      return convert(after.relu ? ir::test::relu(value) : value, after.type.value_or(type));
    });
  }
  ir::Graph graph = builder.finish({result});
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    ir::Value& value = graph.values[id];
    if (constant_of(graph, id) != nullptr) continue;
    value.layout = (is_conv ? ir::channels_last : ir::padded_rows)(
        static_cast<int>(value.shape.size()), 16 / static_cast<int>(size_of(value.type)));
  }
  return graph;
}

/// The same on every spatial axis.
struct Window {
  int size = 3;
  int stride = 1;
  int dilation = 1;
  int pre_pad = 1;
  int post_pad = 1;
  int groups = 1;
};

ir::Graph conv(Type type, const Shape& input, int channels, const Window& window, const After& after) {
  const std::size_t axes = input.size() - 2;
  Shape taps{channels, floor_div(input[1], window.groups)};
  Shape output{input[0], channels};
  for (std::size_t axis = 2; axis < input.size(); ++axis) {
    taps.emplace_back(window.size);
    const Extent room =
        input[axis] + window.pre_pad + window.post_pad - window.dilation * (window.size - 1) - 1;
    output.push_back(floor_div(room, window.stride) + 1);
  }
  Builder inner;
  const ValueId x = inner.input(type, input);
  const ValueId kernel = inner.input(type, taps);
  const ValueId y = inner.formula(output, [&](const Subscripts& i) {
    const std::vector<ir::Symbol> k = ir::make_indices({taps.begin() + 1, taps.end()});
    Subscripts in_x{i[0], floor_div(i[1], channels / window.groups) * taps[1] + k[0]};
    Subscripts in_kernel{i[1], k[0]};
    Expr inside = ir::literal(1, Type::boolean);
    for (std::size_t axis = 0; axis < axes; ++axis) {
      in_x.push_back(window.stride * i[axis + 2] + window.dilation * Extent(k[axis + 1]) - window.pre_pad);
      in_kernel.emplace_back(k[axis + 1]);
      inside = binary(Op::bit_and, inside, ir::test::inside(in_x.back(), input[axis + 2]));
    }
    const Expr pixel = select(inside, inner.at(x, in_x), ir::literal(0, type));
    return reduce(Op::reduce_sum, k, binary(Op::multiply, pixel, inner.at(kernel, in_kernel)));
  });
  const ir::Call call{"conv",
                      {{"stride", Shape(axes, window.stride)},
                       {"dilation", Shape(axes, window.dilation)},
                       {"pre_pad", Shape(axes, window.pre_pad)},
                       {"post_pad", Shape(axes, window.post_pad)},
                       {"groups", Extent(window.groups)}}};
  Builder builder;
  const ValueId image = builder.input(type, input);
  const ValueId weights = builder.graph.add_constant(builder.random.tensor(type, values(taps)));
  return finish_call(builder, call, inner.finish({y}), {image, weights}, after);
}

/// `b` is a constant if it is a plain matrix.
ir::Graph matmul(Type type, const Shape& a, const Shape& b, bool transpose_b, const After& after) {
  Shape output = a.size() >= b.size() ? a : b;
  for (std::size_t depth = 3; depth <= std::min(a.size(), b.size()); ++depth) {
    output[output.size() - depth] = maximum(a[a.size() - depth], b[b.size() - depth]);
  }
  output[output.size() - 2] = a[a.size() - 2];
  output.back() = b[b.size() - (transpose_b ? 2 : 1)];
  Builder inner;
  const ValueId left = inner.input(type, a);
  const ValueId right = inner.input(type, b);
  const ValueId y = inner.formula(output, [&](const Subscripts& i) {
    const auto element = [&](ValueId operand, const Extent& row, const Extent& column) {
      const Shape shape = inner.shape(operand);
      Subscripts place(i.end() - std::ssize(shape), i.end() - 2);
      for (std::size_t axis = 0; axis < place.size(); ++axis)
        place[axis] = shape[axis] == 1 ? 0 : place[axis];
      place.insert(place.end(), {row, column});
      return inner.at(operand, place);
    };
    const ir::Symbol k = ir::Symbol::index("k", a.back());
    const Expr second = transpose_b ? element(right, i.back(), k) : element(right, k, i.back());
    return reduce(Op::reduce_sum, {k}, binary(Op::multiply, element(left, i[i.size() - 2], k), second));
  });
  Builder builder;
  const ValueId first = builder.input(type, a);
  const ValueId second = b.size() == 2 ? builder.graph.add_constant(builder.random.tensor(type, values(b)))
                                       : builder.input(type, b);
  return finish_call(builder, {"matmul", {{"transpose_b", transpose_b}}}, inner.finish({y}), {first, second},
                     after);
}

std::vector<Case> convolutions() {
  return {
      make_case("bare", conv(Type::f16, {2, 16, 9, 7}, 24, {}, {})),
      make_case("whole tail", conv(Type::f16, {2, 32, 8, 8}, 16, {.stride = 2}, everything)),
      make_case("bias and relu in f32", conv(Type::f32, {1, 16, 9, 7}, 8, {}, {.bias = true, .relu = true})),
      make_case("bias in f32", conv(Type::f32, {2, 8, 1, 1}, 12, {1, 1, 1, 0, 0}, {.bias = true})),
      make_case("padded channels", conv(Type::f32, {2, 3, 11, 11}, 8, {7, 2, 1, 3, 3}, {})),
      make_case("padded channels and a tail", conv(Type::f16, {2, 3, 9, 9}, 12, {}, everything)),
      make_case("a stem in f32",
                conv(Type::f32, {1, 3, 16, 16}, 64, {7, 2, 1, 3, 3}, {.bias = true, .relu = true})),
      make_case("groups", conv(Type::bf16, {1, 32, 6, 6}, 32, {.groups = 2}, {})),
      make_case("depthwise", conv(Type::f16, {1, 16, 6, 6}, 16, {.groups = 16}, {})),
      make_case("one axis", conv(Type::f16, {2, 8, 21}, 16, {3, 1, 2, 2, 2}, {.bias = true, .relu = true})),
      make_case("three axes", conv(Type::f16, {1, 8, 4, 5, 6}, 8, {}, {})),
      make_case("unequal pads", conv(Type::f16, {1, 16, 8, 8}, 16, {3, 2, 1, 0, 1}, {})),
  };
}

std::vector<Case> products() {
  return {
      make_case("bare", matmul(Type::f16, {19, 40}, {40, 24}, false, {})),
      make_case("padded rows", matmul(Type::f32, {5, 37}, {11, 37}, true, {.bias = true})),
      make_case("one row into f32",
                matmul(Type::f16, {1, 256}, {100, 256}, true, {.bias = true, .type = Type::f32})),
      make_case("whole tail", matmul(Type::bf16, {3, 7, 32}, {48, 32}, true, everything)),
      make_case("batched", matmul(Type::f16, {2, 3, 9, 16}, {2, 3, 10, 16}, true, {.relu = true})),
      make_case("first broadcast", matmul(Type::f32, {1, 6, 8}, {4, 8, 5}, false, {.residual = true})),
      make_case("shared by heads", matmul(Type::f16, {2, 3, 4, 8}, {2, 1, 8, 16}, false, {})),
  };
}

using Provider = std::vector<Tactic> (*)(const Step&, const Target&);

std::vector<Tactic> offer(Provider provider, const ir::Graph& region) {
  return provider({"step", region}, typical_target("sm_90"));
}

/// The library may have fewer choices than are offered, but not none.
void check_on_gpu(Provider provider, const std::vector<Case>& cases) {
  const std::unique_ptr<Stream> stream = gpu().create_stream();
  for (const Case& test : cases) {
    const std::vector<Tactic> tactics = offer(provider, test.step.region);
    for (const Tactic& tactic : tactics) {
      try {
        check_tactic(test, tactic, *stream);
      } catch (const Unsupported& refusal) {
        CHECK_MESSAGE(&tactic != &tactics.front(), test.step.name, ": ", std::string(refusal.what()));
      }
    }
  }
}

std::vector<Case> with_a_nan(const ir::Graph& region) {
  Case test = make_case("a NaN", region);
  const Tensor input = test.inputs[0].to(Type::f64);
  input.elements<double>()[0] = std::nan("");
  test.inputs[0] = input.to(test.inputs[0].type());
  return {test};
}

TEST_CASE("each library offers for its own calls, with no GPU, and a generated kernel stands behind it") {
  for (const Case& test : convolutions()) {
    INFO(test.step.name);
    CHECK(offer(offer_cudnn, test.step.region).size() == 3);
    CHECK(offer(offer_cublas, test.step.region).empty());
    CHECK(!offer(offer_formula, test.step.region).empty());
  }
  for (const Case& test : products()) {
    INFO(test.step.name);
    CHECK(offer(offer_cublas, test.step.region).size() == 3);
    CHECK(offer(offer_cudnn, test.step.region).empty());
    CHECK(!offer(offer_formula, test.step.region).empty());
  }
}

TEST_CASE("the libraries are not offered what they cannot describe") {
  CHECK(offer(offer_cublas, matmul(Type::f16, {2, 1, 4, 8}, {1, 3, 8, 8}, false, {})).empty());
  CHECK(offer(offer_cublas, matmul(Type::f32, {4, 8}, {8, 8}, false, {.type = Type::f16})).empty());
  CHECK(offer(offer_cudnn, conv(Type::f16, {1, 8, 4, 4}, 8, {}, {.type = Type::f32})).empty());
  ir::Graph planar = conv(Type::f16, {1, 8, 4, 4}, 8, {}, everything);
  planar.values[planar.outputs[0].value].layout = {};
  CHECK(offer(offer_cudnn, planar).empty());
}

TEST_SUITE("gpu" * doctest::skip(!has_gpu())) {
  TEST_CASE("cuDNN agrees with the evaluator") { check_on_gpu(offer_cudnn, convolutions()); }

  TEST_CASE("cuBLASLt agrees with the evaluator") { check_on_gpu(offer_cublas, products()); }

  TEST_CASE("a NaN passes through the libraries' relu") {
    check_on_gpu(offer_cudnn, with_a_nan(conv(Type::f16, {1, 16, 4, 4}, 16, {1, 1, 1, 0, 0}, everything)));
    check_on_gpu(offer_cublas, with_a_nan(matmul(Type::f16, {8, 16}, {16, 16}, true, everything)));
  }
}

}  // namespace
}  // namespace netrun::backend::cuda::test
