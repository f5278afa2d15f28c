#include "tests/evaluator/products.h"

#include <algorithm>

namespace netrun::ir::test {
namespace {

ValueId add_call(Builder& builder, Call call, const Graph& definition, std::vector<ValueId> inputs) {
  call.definition = std::make_shared<const Graph>(definition);
  return builder.graph.add_node({.operation = std::move(call), .inputs = std::move(inputs)},
                                definition.values[definition.outputs[0].value]);
}

ValueId random_weights(Builder& builder, Type type, const std::vector<std::int64_t>& shape) {
  if (builder.random.below(3) == 0) return builder.input(type, to_shape(shape));
  return builder.graph.add_constant(builder.random.tensor(type, shape));
}

WindowAxis random_axis(Random& random, std::int64_t longest) {
  WindowAxis axis{.input = random.between(1, longest),
                  .window = random.between(1, 3),
                  .stride = random.between(1, 3),
                  .dilation = random.between(1, 2)};
  const std::int64_t span = ((axis.window - 1) * axis.dilation) + 1;
  // Now and then, padding crops the input or fills whole windows.
  const int excess = random.below(8) == 0 ? 2 : 0;
  axis.pre_pad = random.between(-excess, span - 1 + excess);
  const std::int64_t padded = axis.input + axis.pre_pad + random.between(-excess, span - 1 + excess);
  axis.output = (std::max<std::int64_t>(padded - span, 0) / axis.stride) + 1;
  return axis;
}

/// The subscripts of `shape`'s leading axes, when they broadcast to those of `i`.
Subscripts batch_subscripts(const Shape& shape, const Subscripts& i) {
  Subscripts subscripts;
  for (std::size_t axis = 0; axis + 2 < shape.size(); ++axis) {
    subscripts.push_back(shape[axis] == 1 ? 0 : i[i.size() - shape.size() + axis]);
  }
  return subscripts;
}

}  // namespace

ValueId add_conv(Builder& builder, ValueId x, ValueId kernel, std::int64_t groups,
                 const std::vector<WindowAxis>& axes) {
  const Type type = builder.type(x);
  const Shape taps = builder.shape(kernel);
  Shape shape{builder.shape(x)[0], taps[0]};
  std::map<std::string, Shape> lists;
  for (const WindowAxis& axis : axes) {
    shape.emplace_back(axis.output);
    lists["stride"].emplace_back(axis.stride);
    lists["dilation"].emplace_back(axis.dilation);
    lists["pre_pad"].emplace_back(axis.pre_pad);
    lists["post_pad"].emplace_back(axis.overhang());
  }
  Builder inner;
  const ValueId image = inner.input(type, builder.shape(x));
  const ValueId filter = inner.input(type, taps);
  const ValueId y = inner.formula(shape, [&](const Subscripts& i) {
    const std::vector<Symbol> k = make_indices({taps.begin() + 1, taps.end()});
    Subscripts in_image{i[0], (floor_div(i[1], taps[0].value() / groups) * taps[1]) + k[0]};
    Subscripts in_filter{i[1], k[0]};
    Expr guard = literal(1, Type::boolean);
    for (std::size_t a = 0; a < axes.size(); ++a) {
      in_image.push_back((i[a + 2] * axes[a].stride) + (Extent(k[a + 1]) * axes[a].dilation) -
                         axes[a].pre_pad);
      in_filter.emplace_back(k[a + 1]);
      guard = binary(Op::bit_and, guard, inside(in_image.back(), axes[a].input));
    }
    const Expr pixel = select(guard, inner.at(image, in_image), literal(0, type));
    return reduce(Op::reduce_sum, k, multiply(pixel, inner.at(filter, in_filter)));
  });
  Call call{.layer = "conv", .attributes = {lists.begin(), lists.end()}};
  call.attributes["groups"] = Extent(groups);
  return add_call(builder, call, inner.finish({y}), {x, kernel});
}

ValueId add_matmul(Builder& builder, ValueId a, ValueId b, bool transpose_b) {
  const Shape left = builder.shape(a);
  const Shape right = builder.shape(b);
  Shape shape(std::max(left.size(), right.size()), 1);
  for (const Shape& operand : {left, right}) {
    std::transform(operand.rbegin(), operand.rend(), shape.rbegin(), shape.rbegin(), maximum);
  }
  shape.end()[-2] = left.end()[-2];
  shape.back() = right.end()[transpose_b ? -2 : -1];
  Builder inner;
  const ValueId x = inner.input(builder.type(a), left);
  const ValueId w = inner.input(builder.type(b), right);
  const ValueId y = inner.formula(shape, [&](const Subscripts& i) {
    const Symbol k = Symbol::index("k", left.back());
    Subscripts in_x = batch_subscripts(left, i);
    Subscripts in_w = batch_subscripts(right, i);
    in_x.insert(in_x.end(), {i.end()[-2], k});
    in_w.insert(in_w.end(), {k, i.back()});
    if (transpose_b) std::swap(in_w.end()[-2], in_w.back());
    return reduce(Op::reduce_sum, {k}, multiply(inner.at(x, in_x), inner.at(w, in_w)));
  });
  return add_call(builder, {.layer = "matmul", .attributes = {{"transpose_b", transpose_b}}},
                  inner.finish({y}), {a, b});
}

ValueId random_conv(Builder& builder, Type type) {
  Random& random = builder.random;
  const std::int64_t rank = random.between(1, 3);
  const std::int64_t groups = random.below(2) == 0 ? 1 : random.between(2, 3);
  const std::int64_t channels = random.between(1, 9 / rank);
  Shape input{random.between(1, 2), groups * channels};
  std::vector<std::int64_t> kernel{groups * random.between(1, 18 / groups), channels};
  std::vector<WindowAxis> axes;
  for (int a = 0; a < rank; ++a) {
    axes.push_back(random_axis(random, 36 / (rank * rank)));
    input.emplace_back(axes.back().input);
    kernel.push_back(axes.back().window);
  }
  const ValueId x = builder.input(type, input);
  return add_conv(builder, x, random_weights(builder, type, kernel), groups, axes);
}

ValueId random_matmul(Builder& builder, Type type) {
  Random& random = builder.random;
  const std::vector<std::int64_t> batch{random.between(1, 2), random.between(1, 3)};
  const auto random_shape = [&](std::int64_t rows, std::int64_t columns) {
    std::vector<std::int64_t> shape(batch.begin() + random.below(3), batch.end());
    for (std::int64_t& extent : shape) extent = random.below(3) == 0 ? 1 : extent;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const std::int64_t k = random.between(1, 20);
  const std::int64_t n = random.between(1, 35);
  const bool transpose_b = random.below(2) == 0;
  const ValueId a = builder.input(type, to_shape(random_shape(random.between(1, 14), k)));
  const ValueId b = random_weights(builder, type, transpose_b ? random_shape(n, k) : random_shape(k, n));
  return add_matmul(builder, a, b, transpose_b);
}

Layout random_layout(Random& random, std::size_t rank) {
  Layout layout;
  if (rank == 0 || random.below(3) == 0) return layout;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    layout.order.insert(layout.order.begin() + random.below(axis + 1), static_cast<int>(axis));
  }
  if (random.below(2) == 0) {
    layout.vector_axis = random.below(rank);
    layout.lanes = 2 << random.below(2);
  } else if (random.below(2) == 0) {
    layout.row_axis = random.below(rank);
    layout.row_multiple = 4;
  }
  return layout;
}

}  // namespace netrun::ir::test
