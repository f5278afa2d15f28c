#include "backend/checking/compare.h"

#include <algorithm>
#include <cmath>

#include "tests/ir/builder.h"

namespace netrun::backend {
namespace {

Tensor filled(std::int64_t size, double value) {
  Tensor tensor(Type::f64, {size});
  std::ranges::fill(tensor.elements<double>(), value);
  return tensor;
}

TEST_CASE("the measures do not depend on the scale") {
  for (const double scale : {1e-300, 1.0, 1e300}) {
    const Difference difference = compare(filled(20000, 1.5 * scale), filled(20000, scale));
    CHECK(difference.relative_norm == doctest::Approx(0.5));
    CHECK(difference.largest == doctest::Approx(0.25));
  }
}

TEST_CASE("one wrong element cannot hide in the norm") {
  const Tensor actual = filled(1000000, 1);
  actual.elements<double>()[765432] = 0;
  const Difference difference = compare(actual, filled(1000000, 1));
  const Tolerance tolerance = tolerance_for(Type::f16);
  CHECK(difference.relative_norm < tolerance.relative_norm);
  CHECK_FALSE(within(difference, tolerance));
  CHECK(describe(difference, tolerance) == "largest error 0.5 (limit 0.0156); element 765432 is 0, not 1");
}

TEST_CASE("NaN and the infinities match only themselves") {
  const std::vector<double> kinds{1, NAN, HUGE_VAL, -HUGE_VAL, 0};
  for (const double& actual : kinds) {
    for (const double& expected : kinds) {
      CHECK(within(compare(filled(3, actual), filled(3, expected)), tolerance_for(Type::f16)) ==
            (&actual == &expected));
    }
  }
}

TEST_CASE("integers must be equal, past the digits of f64 too") {
  const Tensor actual = filled(2, 0x1p60).to(Type::i64);
  actual.elements<std::int64_t>()[1] += 1;
  const Difference difference = compare(actual, filled(2, 0x1p60).to(Type::i64));
  CHECK(difference.mismatches == 1);
  CHECK(difference.position == 1);
}

TEST_CASE("a type's tolerance admits its own rounding and not the next coarser one") {
  const Tensor exact = ir::test::Random(0).tensor(Type::f64, {5000}, 1, 9);
  const std::vector<Type> types{Type::f64, Type::f32, Type::f16, Type::fp8};
  for (std::size_t i = 0; i < types.size(); ++i) {
    CHECK(within(compare(exact.to(types[i]), exact), tolerance_for(types[i])));
    if (i > 0) CHECK_FALSE(within(compare(exact.to(types[i]), exact), tolerance_for(types[i - 1])));
  }
}

}  // namespace
}  // namespace netrun::backend
