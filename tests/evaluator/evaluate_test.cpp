#include <algorithm>
#include <cmath>

#include "ir/evaluator.h"
#include "ir/pack.h"
#include "ir/parallel.h"
#include "tests/evaluator/products.h"
#include "tests/scratch.h"

namespace netrun::ir::test {
namespace {

using Numbers = std::vector<double>;

Tensor tensor_of(const Numbers& list, Type type) {
  const Tensor tensor(Type::f64, {std::ssize(list)});
  std::ranges::copy(list, tensor.elements<double>().begin());
  return tensor.to(type);
}

Numbers run(Builder& builder, ValueId output, const std::vector<Tensor>& inputs = {}) {
  return numbers(evaluate(builder.finish({output}), inputs)[0]);
}

double reduced(Op op, const Numbers& list, Type type) {
  Builder builder;
  const ValueId x = builder.input(type, {std::ssize(list)});
  return run(builder, builder.reduce_axis(op, x, 0), {tensor_of(list, type)})[0];
}

TEST_CASE("reductions start from their identity, wrap, and pass NaN on") {
  CHECK(reduced(Op::reduce_max, {-5, -3, -4}, Type::i8) == -3);
  CHECK(reduced(Op::reduce_min, {250, 255}, Type::u8) == 250);
  CHECK(reduced(Op::reduce_min, {0x1p63, 0x1.8p63}, Type::u64) == 0x1p63);
  CHECK(reduced(Op::reduce_sum, {100, 100}, Type::i8) == -56);
  CHECK(reduced(Op::reduce_prod, {2, 3, -4}, Type::f16) == -24);
  CHECK(reduced(Op::reduce_max, {0, 0, 0}, Type::boolean) == 0);
  CHECK(reduced(Op::reduce_max, {0, 1, 0}, Type::boolean) == 1);
  CHECK(reduced(Op::reduce_min, {1, 1, 1}, Type::boolean) == 1);
  CHECK(reduced(Op::reduce_min, {1, 0, 1}, Type::boolean) == 0);
  CHECK(reduced(Op::reduce_max, {-HUGE_VAL, -HUGE_VAL}, Type::f32) == -HUGE_VAL);
  CHECK(std::isnan(reduced(Op::reduce_max, {1, NAN, 2}, Type::f32)));
  CHECK(std::isnan(reduced(Op::reduce_min, {1, NAN, 2}, Type::f16)));
}

TEST_CASE("a long sum loses nothing") {
  CHECK(reduced(Op::reduce_sum, Numbers(5000, 1), Type::f16) == 5000);
  CHECK(reduced(Op::reduce_sum, Numbers(300001, 0.1F), Type::f32) ==
        static_cast<float>(300001 * double{0.1F}));
}

TEST_CASE("only a cast and the store round a narrow float") {
  for (const bool casts : {false, true}) {
    Builder builder;
    const ValueId y = builder.map(builder.input(Type::f16, {1}), [&](const Expr& x) {
      const Expr odd = add(x, literal(1, Type::f16));
      return binary(Op::subtract, casts ? cast(odd, Type::f16) : odd, x);
    });
    CHECK(run(builder, y, {tensor_of({2048}, Type::f16)}) == Numbers{casts ? 0.0 : 1.0});
  }
}

TEST_CASE("an index out of range is an error at its line, unless a select rules it out") {
  for (const bool guarded : {false, true}) {
    Builder builder;
    const ValueId ids = builder.input(Type::i64, {3});
    const ValueId table = builder.graph.add_constant(tensor_of({10, 20}, Type::f32));
    const ValueId y = builder.map(ids, [&](const Expr& id) {
      const Expr entry = read(table, Type::f32, {2}, {id});
      return guarded ? select(binary(Op::less, id, integer(2)), entry, literal(-1, Type::f32)) : entry;
    });
    const std::vector<Tensor> inputs{tensor_of({1, 0x1p40, 0}, Type::i64)};
    if (guarded) {
      CHECK(run(builder, y, inputs) == Numbers{20, -1, 10});
    } else {
      CHECK_ERROR(run(builder, y, inputs),
                  "test.net:2:1: error: index 1099511627776 is out of range for an axis of extent 2");
    }
  }
}

TEST_CASE("empty tensors") {
  Builder builder;
  const ValueId empty = builder.input(Type::f32, {2, 0});
  const std::vector<Tensor> inputs{Tensor(Type::f32, {2, 0})};
  SUBCASE("map to empty ones") { CHECK(run(builder, builder.map(empty, relu), inputs).empty()); }
  SUBCASE("sum to 0") {
    CHECK(run(builder, builder.reduce_axis(Op::reduce_sum, empty, 1), inputs) == Numbers{0, 0});
  }
  SUBCASE("have no element to read") {
    const ValueId y = builder.formula({2}, [&](const Subscripts& i) { return builder.at(empty, {i[0], 0}); });
    CHECK_ERROR(run(builder, y, inputs), "out of range");
  }
}

TEST_CASE("offsets go past 32 bits") {
  // Padding puts the rows far apart, and the pages between them are never touched.
  constexpr int apart = 1 << 30;
  const Layout sparse = padded_rows(2, apart);
  const Tensor tensor = Random(0).tensor(Type::u8, {5, 3}, 1, 255);
  const Tensor buffer = pack(tensor, sparse);
  CHECK(buffer.elements<std::uint8_t>()[(4 * std::size_t{apart}) + 2] ==
        tensor.elements<std::uint8_t>().back());
  CHECK(numbers(unpack(buffer, sparse, {5, 3})) == numbers(tensor));
}

TEST_CASE("packing puts each element at its offset, and zeros elsewhere") {
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Tensor tensor = random.tensor(Type::i16, {random.between(1, 3), random.between(1, 9), 4}, 1, 999);
    const Shape shape = to_shape(tensor.shape());
    const Layout layout = random_layout(random, shape.size());
    Numbers expected(storage_size(layout, shape).value());
    for (std::int64_t i = 0; i < tensor.size(); ++i) {
      expected[element_offset(layout, shape, unravel(i, shape)).value()] = tensor.elements<std::int16_t>()[i];
    }
    CHECK(numbers(pack(tensor, layout)) == expected);
    CHECK(numbers(unpack(pack(tensor, layout), layout, tensor.shape())) == numbers(tensor));
  }
  CHECK_ERROR(unpack(Tensor(Type::f32, {5}), {}, {2, 3}), "a buffer of 5 elements");
}

TEST_CASE("a chain of selects that share their operand takes linear time") {
  Builder builder;
  const ValueId y = builder.formula({50}, [](const Subscripts& i) {
    Expr x = convert(integer(i[0]), Type::f32);
    for (int link = 0; link < 40; ++link) {
      x = select(less(i[0], link + 1), add(x, literal(1, Type::f32)), add(x, literal(2, Type::f32)));
    }
    return x;
  });
  const Numbers result = run(builder, y);
  for (int i = 0; i < 50; ++i) CHECK(result[i] == i + 40 + std::min(i, 40));
}

TEST_CASE("products of many tiles, strips and slices match plain loops") {
  for (const auto& [batch, m, k, n] : {std::array{1, 200, 300, 70}, std::array{3, 3, 200000, 12}}) {
    Builder builder;
    const ValueId a = builder.constant({batch, m, k});
    const ValueId b = builder.constant({batch, k, n});
    const float* left = constant_of(builder.graph, a)->elements<float>().data();
    const float* right = constant_of(builder.graph, b)->elements<float>().data();
    const Numbers result = run(builder, add_matmul(builder, a, b, false));
    double worst = 0;
    for (int row = 0; row < batch * m; ++row) {
      for (int column = 0; column < n; ++column) {
        double sum = 0;
        for (int i = 0; i < k; ++i)
          sum += double{left[(row * k) + i]} * right[(((row / m * k) + i) * n) + column];
        worst = std::max(worst, std::abs(result[(row * n) + column] - sum));
      }
    }
    CHECK(worst < 2e-6 * std::sqrt(k));
  }
}

TEST_CASE("the bits do not depend on the number of threads") {
  Builder builder;
  const ValueId y = builder.conv(builder.constant({1, 16, 40, 40}), builder.constant({16, 16, 3, 3}));
  const Graph graph = builder.finish({builder.reduce_axis(Op::reduce_sum, y, 3)});
  const Numbers threaded = numbers(evaluate(graph, {})[0]);
  // Inside a loop's body, each evaluation has one thread.
  std::array<Numbers, 2> alone;
  parallel_for(2, [&](std::int64_t i) { alone[i] = numbers(evaluate(graph, {})[0]); });
  CHECK(alone[0] == threaded);
  CHECK(alone[1] == threaded);
}

}  // namespace
}  // namespace netrun::ir::test
