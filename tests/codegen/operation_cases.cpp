#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "tests/codegen/cases.h"
#include "tests/ir/builder.h"

namespace netrun::backend::cuda::test {
namespace {

using ir::Expr;
using ir::Op;
using ir::test::Builder;
using ir::test::Subscripts;

constexpr std::int64_t sample_count = 24;

std::vector<Type> all_types() {
  std::vector<Type> types;
  for (int type = 0; type <= static_cast<int>(Type::boolean); ++type)
    types.push_back(static_cast<Type>(type));
  return types;
}

template <class T>
Tensor tensor_of(Type type, const std::vector<T>& numbers) {
  const Tensor tensor(type, {sample_count});
  REQUIRE(std::ssize(numbers) == sample_count);
  std::ranges::copy(numbers, tensor.elements<T>().begin());
  return tensor;
}

/// Zeros, ties, limits, shift counts, and numbers that would round wrongly by way of an f32.
Tensor samples(Type type) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (is_float(type)) {
    return tensor_of<double>(Type::f64,
                             {0,        -0.0,      1,           -1,   0.5, -0.5,  1.5,
                              2.5,      -2.5,      2,           3,    -7,  0.1,   0.7,
                              1e-6,     10.25,     255.5,       -129, 500, 70000, 1 + 0x1p-11 + 0x1p-40,
                              infinity, -infinity, std::nan("")})
        .to(type);
  }
  using Limits = std::numeric_limits<std::int64_t>;
  return tensor_of<std::int64_t>(Type::i64, {0,
                                             1,
                                             -1,
                                             2,
                                             -2,
                                             3,
                                             7,
                                             -7,
                                             8,
                                             15,
                                             16,
                                             31,
                                             32,
                                             63,
                                             64,
                                             127,
                                             -128,
                                             32767,
                                             -32768,
                                             0x7FFFFFFF,
                                             -0x80000000LL,
                                             0x40400001,
                                             Limits::max(),
                                             Limits::min()})
      .to(type);
}

/// `rows[row]`.
Expr pick(const ir::Extent& row, const std::vector<Expr>& rows) {
  Expr result = rows.back();
  for (std::int64_t i = std::ssize(rows) - 2; i >= 0; --i)
    result = select(ir::test::less(row, i + 1), rows[i], result);
  return result;
}

/// A row for each operation, over all pairs of samples.
Case operations_on(Type type, const std::vector<Op>& ops, std::string_view kind, double error) {
  Builder builder;
  const ir::ValueId x = builder.input(type, {sample_count});
  const ir::ValueId y =
      builder.formula({std::ssize(ops), sample_count, sample_count}, [&](const Subscripts& i) {
        const Expr a = builder.at(x, {i[1]});
        const Expr b = builder.at(x, {i[2]});
        std::vector<Expr> rows;
        for (const Op op : ops) rows.push_back(convert(is_unary(op) ? unary(op, a) : binary(op, a, b), type));
        return pick(i[0], rows);
      });
  return {{fmt::format("{} on {}", kind, to_string(type)), builder.finish({y})}, {samples(type)}, error};
}

std::vector<Op> exact_operations(Type type) {
  std::vector<Op> ops{Op::minimum, Op::maximum, Op::equal, Op::not_equal, Op::less, Op::less_equal};
  if (!is_float(type)) ops.insert(ops.end(), {Op::bit_and, Op::bit_or, Op::bit_xor});
  if (is_integer(type)) ops.insert(ops.end(), {Op::power, Op::shift_left, Op::shift_right});
  if (type == Type::boolean) {
    ops.push_back(Op::logical_not);
  } else {
    ops.insert(ops.end(), {Op::negate, Op::abs, Op::sign, Op::floor, Op::ceil, Op::round, Op::add,
                           Op::subtract, Op::multiply, Op::divide, Op::floor_divide, Op::floor_modulo});
  }
  return ops;
}

/// A row for each type that it is cast from. The result is widened, so that its store cannot do the rounding.
Case casts_to(Type type) {
  Builder builder;
  Case result{.element_error = 0};
  for (const Type from : all_types()) {
    builder.input(from, {sample_count});
    result.inputs.push_back(samples(from));
  }
  const ir::ValueId y = builder.formula({std::ssize(result.inputs), sample_count}, [&](const Subscripts& i) {
    std::vector<Expr> rows;
    for (const ir::Port& port : builder.graph.inputs) {
      rows.push_back(convert(cast(builder.at(port.value, {i[1]}), type), compute_type(type)));
    }
    return pick(i[0], rows);
  });
  result.step = {fmt::format("casts to {}", to_string(type)), builder.finish({y})};
  return result;
}

/// Quotients and remainders of indices: negative, beyond 32 bits, and by a divisor that varies.
Case index_arithmetic() {
  Builder builder;
  const ir::ValueId y = builder.formula({7, 9, 16}, [&](const Subscripts& i) {
    const ir::Extent small = 5 * i[2] - 3 * i[1] - 20;
    const ir::Extent large = 3'000'000'019LL * i[2] - 7'000'000'001LL * i[1];
    std::vector<Expr> rows;
    for (const ir::Extent& row :
         {floor_div(small, 7), floor_mod(small, 7), floor_div(large, 11), floor_mod(large, i[1] + 2),
          floor_div(small, -1 - i[1]), maximum(small, -i[1]), minimum(large, i[1] * i[2]) + 0x7FFFFFFF}) {
      rows.push_back(integer(row));
    }
    return pick(i[0], rows);
  });
  return make_case("index arithmetic", builder.finish({y}));
}

}  // namespace

std::vector<Case> operation_cases() {
  const std::vector<Op> inexact{Op::exp,  Op::log,  Op::sqrt, Op::sin,  Op::cos,  Op::tan, Op::asin,
                                Op::acos, Op::atan, Op::sinh, Op::cosh, Op::tanh, Op::erf, Op::power};
  std::vector<Case> cases{index_arithmetic()};
  for (const Type type : all_types()) {
    cases.push_back(operations_on(type, exact_operations(type), "exact operations", 0));
    cases.push_back(casts_to(type));
  }
  // CUDA allows these functions 4 units in the last place, and the host's library takes 2 more.
  cases.push_back(operations_on(Type::f32, inexact, "functions", 6 * 0x1p-23));
  cases.push_back(operations_on(Type::f64, inexact, "functions", 6 * 0x1p-52));
  cases.push_back(operations_on(Type::f16, inexact, "functions", 0x1p-10));
  return cases;
}

}  // namespace netrun::backend::cuda::test
