#include "backend/checking/reference.h"

#include <cmath>

#include "ir/quantization.h"
#include "tests/ir/builder.h"

namespace netrun::backend {
namespace {

using namespace ir;
using namespace ir::test;

constexpr std::int64_t count = 4000;

/// Whether the reference admits `round(value)` as the codes of a step that quantizes `value`. That is either
/// the mean of its two inputs, or its first input. Half of the values are ties.
bool admits(bool takes_mean, double (*round)(double)) {
  Builder builder;
  const ValueId a = builder.input(Type::f32, {count});
  const ValueId b = builder.input(Type::f32, {count});
  const Graph step = builder.finish({builder.formula({count}, [&](const Subscripts& i) {
    const Expr mean = multiply(add(builder.at(a, i), builder.at(b, i)), literal(0.5, Type::f32));
    return Quantization{.value = takes_mean ? mean : builder.at(a, i)}.expression();
  })});
  const Tensor values(Type::f32, {count});
  const Tensor codes(Type::i8, {count});
  for (std::int64_t i = 0; i < count; ++i) {
    values.elements<float>()[i] = static_cast<float>(builder.random.between(-200, 200)) / 2;
    codes.elements<std::int8_t>()[i] = static_cast<std::int8_t>(round(values.elements<float>()[i]));
  }
  const Reference reference = step_reference(step, std::vector{values, values})[0];
  return within(compare(codes, reference.tensor), reference.tolerance);
}

double ties_to_even(double x) { return std::nearbyint(x); }
double ties_up(double x) { return std::floor(x + 0.5); }
double one_more(double x) { return ties_to_even(x) + 1; }

TEST_CASE("computed values may get either code at a tie, however common ties are") {
  CHECK(admits(true, ties_to_even));
  CHECK(admits(true, ties_up));
  CHECK_FALSE(admits(true, one_more));
}

TEST_CASE("values that are only read must go to the even code at a tie") {
  CHECK(admits(false, ties_to_even));
  CHECK_FALSE(admits(false, ties_up));
}

}  // namespace
}  // namespace netrun::backend
