#include <array>
#include <numeric>

#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

class Generator : Builder {
 public:
  Generator(int seed, Type type) : Builder(seed), type_(type) {}

  Graph run() {
    made_ = {weight(type_, {2, 3, 4}), input(type_, {6, 4}), input(type_, {2, 3, 2, 4})};
    for (int step = 0; step < 14; ++step) {
      // Favouring the last value makes chains, and the rest makes values with several readers.
      const ValueId x = random.below(3) > 0 ? made_.back() : any();
      made_.push_back(volume(shape(x)).value() > 200 ? reduce_axis(Op::reduce_max, x, any_axis(x))
                                                     : apply_something(x));
    }
    return finish({made_.back(), any()});
  }

 private:
  ValueId any() { return made_[random.below(made_.size())]; }
  int any_axis(ValueId x) { return random.below(shape(x).size()); }

  ValueId shaped_like(ValueId x) {
    for (int attempt = 0; attempt < 4; ++attempt) {
      if (const ValueId other = any(); volume(shape(other)) == volume(shape(x)))
        return reshape(other, shape(x));
    }
    return weight(type_, values(shape(x)));
  }

  Shape factors_of(std::int64_t size, int rank) {
    Shape result;
    for (int axis = 1; axis < rank; ++axis) {
      const std::int64_t extent = std::gcd(size, random.between(1, 6));
      result.emplace_back(extent);
      size /= extent;
    }
    result.emplace_back(size);
    return result;
  }

  ValueId reshaped(ValueId x, int rank) { return reshape(x, factors_of(volume(shape(x)).value(), rank)); }

  ValueId shuffled(ValueId x) {
    std::vector<int> order(shape(x).size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[0], order[any_axis(x)]);
    return transpose(x, order);
  }

  /// A slice, a reversal or a pad, by where the new axis falls on the old.
  ValueId resampled(ValueId x) {
    const int axis = any_axis(x);
    const Extent extent = shape(x)[axis];
    const std::int64_t step = std::array{-1, 1, 2}[random.below(3)];
    const std::int64_t start = random.between(-1, extent.value());
    Shape to = shape(x);
    to[axis] = random.between(1, extent.value() + 1);
    return formula(to, [&](Subscripts i) {
      i[axis] = start + step * i[axis];
      return select(inside(i[axis], extent), at(x, i), literal(0.5, type_));
    });
  }

  ValueId centred(ValueId x) {
    const int axis = any_axis(x);
    const ValueId peak = reduce_axis(Op::reduce_max, x, axis);
    return formula(shape(x), [&](const Subscripts& i) {
      Subscripts row = i;
      row[axis] = 0;
      return binary(Op::subtract, at(x, i), at(peak, row));
    });
  }

  ValueId gathered(ValueId x) {
    const int axis = any_axis(x);
    const ValueId ids =
        graph.add_constant(random.tensor(Type::i64, {3}, 0, static_cast<double>(shape(x)[axis].value())));
    Shape to = shape(x);
    to[axis] = 3;
    return formula(to, [&](const Subscripts& i) {
      std::vector<Expr> subscripts;
      for (const Extent& index : i) subscripts.push_back(integer(index));
      subscripts[axis] = at(ids, {i[axis]});
      return read(x, type_, shape(x), subscripts);
    });
  }

  ValueId affine(ValueId x, int axis) {
    for (int step = random.below(4); step > 0; --step) {
      const Op op = std::array{Op::add, Op::subtract, Op::multiply, Op::divide}[random.below(4)];
      const int chosen = random.below(4) > 0 ? axis : any_axis(x);
      x = along(chosen, op, x, weight(type_, {shape(x)[chosen].value()}, 0.5, 1.5));
      if (random.below(4) == 0) x = zip(Op::subtract, shaped_like(x), x);
    }
    return x;
  }

  ValueId convolved(ValueId x) {
    x = reshaped(x, 4);
    const std::int64_t window = random.below(2) == 0 ? 1 : 3;
    const std::vector<std::int64_t> taps{random.between(1, 3), shape(x)[1].value(), window, window};
    const ValueId y = affine(conv(x, weight(type_, taps, -0.3, 0.3)), 1);
    return random.below(2) == 0
               ? y
               : affine(zip(Op::add, y, batch_norm(conv(x, weight(type_, taps, -0.3, 0.3)))), 1);
  }

  ValueId projected(ValueId x) {
    x = reshaped(x, 2);
    const bool transposed = random.below(2) == 0;
    const std::int64_t k = shape(x)[1].value();
    const std::int64_t n = random.between(1, 6);
    return affine(matmul(x, weight(type_, {transposed ? n : k, transposed ? k : n}, -0.3, 0.3), transposed),
                  1);
  }

  ValueId apply_something(ValueId x) {
    switch (random.below(13)) {
      case 0:
        return map(x, relu);
      case 1:
        return map(x, [](const Expr& value) { return multiply(value, unary(Op::tanh, value)); });
      case 2:
        return zip(Op::add, x, shaped_like(x));
      case 3:
        return reshaped(x, 1 + random.below(4));
      case 4:
        return shuffled(x);
      case 5:
        return resampled(x);
      case 6: {
        const ValueId other = shaped_like(x);
        return concat(x, other, any_axis(x));
      }
      case 7:
        return reduce_axis(Op::reduce_sum, x, any_axis(x));
      case 8:
        return centred(x);
      case 9:
        return gathered(x);
      case 10:
        return convolved(x);
      case 11:
        return projected(x);
      default:
        return affine(x, any_axis(x));
    }
  }

  Type type_;
  std::vector<ValueId> made_;
};

}  // namespace

Graph random_graph(int seed, Type type) { return Generator(seed, type).run(); }

}  // namespace netrun::ir::test
