// What can be known about generated kernels without running them.

#include <doctest/doctest.h>

#include <algorithm>
#include <set>

#include "backend/cuda/compiler.h"
#include "backend/cuda/providers.h"
#include "ir/parallel.h"
#include "tests/codegen/cases.h"
#include "tests/ir/builder.h"

namespace netrun::backend::cuda::test {
namespace {

const ir::Layout nhwc8 = ir::channels_last(4, 8);

std::vector<Tactic> offer(const ir::Graph& region) {
  return offer_formula({"step", region}, typical_target("sm_90"));
}

Tactic best(const ir::Graph& region) { return std::ranges::min(offer(region), {}, &Tactic::estimated_us); }

std::string best_ptx(const ir::Graph& region) { return compile_source(best(region).sources.at(0), 90).ptx; }

int occurrences(const std::string& text, std::string_view part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

void check_compiles(const std::vector<Case>& cases, int architecture, bool all_tactics) {
  std::vector<std::pair<std::string, std::string>> kernels;
  for (const Case& test : cases) {
    for (const Tactic& tactic : all_tactics ? offer(test.step.region) : std::vector{best(test.step.region)}) {
      for (const std::string& source : tactic.sources)
        kernels.emplace_back(test.step.name + " by " + tactic.name, source);
    }
  }
  std::vector<Compilation> results(kernels.size());
  ir::parallel_for(std::ssize(kernels),
                   [&](std::int64_t i) { results[i] = compile_source(kernels[i].second, architecture); });
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    INFO(kernels[i].first, "\n", results[i].log);
    CHECK(occurrences(results[i].log, " 0 bytes spill stores") ==
          occurrences(results[i].log, "spill stores"));
    CHECK(occurrences(results[i].log, "spill stores") > 0);
    // Such a load may be hoisted above the wait for the step before. The math functions use it for tables.
    if (!kernels[i].first.starts_with("functions")) CHECK(occurrences(results[i].ptx, "ld.global.nc") == 0);
    if (architecture == 90)
      CHECK(results[i].ptx.find("griddepcontrol.wait") < results[i].ptx.find("st.global"));
  }
}

TEST_CASE("every operation and schedule compiles for Hopper without spills") {
  check_compiles(operation_cases(), 90, false);
  check_compiles(access_cases(), 90, true);
}

TEST_CASE("the conversions that Ampere lacks compile for it") {
  std::vector<Case> cases = operation_cases();
  std::erase_if(cases, [](const Case& test) {
    return !test.step.name.ends_with("fp8") && !test.step.name.ends_with("bf16");
  });
  cases.push_back(make_case("global mean", global_mean({1, 2048, 7, 7})));
  check_compiles(cases, 80, false);
}

TEST_CASE("tactics have distinct names, and the cases reach every kind of schedule") {
  std::string all;
  for (const Case& test : access_cases()) {
    std::set<std::string> names;
    for (const Tactic& tactic : offer(test.step.region)) {
      CHECK_MESSAGE(names.insert(tactic.name).second, test.step.name, " has two ", tactic.name);
      all += tactic.name + " ";
    }
  }
  for (const char* kind : {"tile8 ", "tile8x4 ", "tile8x8_by", "team512_along", "team8_along",
                           "team128_across", "separable_", "parts_"}) {
    CHECK_MESSAGE(occurrences(all, kind) > 0, std::string(kind));
  }
}

TEST_CASE("equal steps give equal text, which holds no name") {
  const std::vector<Case> first = access_cases();
  std::vector<Case> second = access_cases();
  for (std::size_t i = 0; i < first.size(); ++i) {
    for (ir::Value& value : second[i].step.region.values) value.name = "*/ secret";
    CHECK(best(first[i].step.region).sources == best(second[i].step.region).sources);
  }
}

TEST_CASE("a transpose moves 16 bytes at a time in both directions") {
  const std::string ptx = best_ptx(reformat(Type::f16, {32, 64, 56, 56}, {}, nhwc8));
  CHECK(occurrences(ptx, "ld.global") == 8);
  CHECK(occurrences(ptx, "ld.global.v4") == 8);
  CHECK(occurrences(ptx, "st.global") == 8);
  CHECK(occurrences(ptx, "st.global.v4") == 8);
}

TEST_CASE("one image's global mean is one round of vector loads") {
  const Tactic tactic = best(global_mean({1, 2048, 7, 7}));
  CHECK(occurrences(tactic.sources[0], "for (") == 0);
  CHECK(occurrences(tactic.name, "_across") == 1);
  CHECK(tactic.estimated_us < 2);
}

TEST_CASE("neighbouring windows share their loads, and constants are read in vectors") {
  const std::string ptx = best_ptx(depthwise(Type::f16, {32, 144, 56, 56}, 1));
  // Four windows cover 3 by 6 pixels. The kernel has 9 taps, and the bias is 32 bytes.
  CHECK(occurrences(ptx, "ld.global.v4") == 18 + 9 + 2);
  CHECK(occurrences(ptx, "ld.global") == 18 + 9 + 2);
  CHECK(occurrences(ptx, "max.NaN.f32") == 32);
  CHECK(occurrences(ptx, "cvt.rn.f16x2.f32") == 16);
}

TEST_CASE("a transpose with odd extents goes through shared memory") {
  const Case test = make_case("odd", reformat(Type::f16, {8, 63, 57, 57}, {}, ir::channels_last(4, 1)));
  CHECK(best(test.step.region).name.starts_with("formula_shared"));
  check_compiles({test}, 90, false);
}

TEST_CASE("a wide max pool runs one axis at a time, on pairs of halves") {
  const Tactic tactic = best(wide_max_pool({64, 512, 20, 20}, 13));
  REQUIRE(tactic.sources.size() == 2);
  CHECK(tactic.workspace == std::size_t{2} * 64 * 512 * 20 * 20);
  const std::string ptx = compile_source(tactic.sources[0], 80).ptx;
  CHECK(occurrences(ptx, "max.NaN.f16x2") > 0);
  CHECK(occurrences(ptx, "max.NaN.f32") == 0);
}

TEST_CASE("the sum of a huge tensor runs at the speed of memory") {
  ir::test::Builder builder;
  const ir::ValueId x = builder.input(Type::f32, {1 << 28});
  const Tactic tactic = best(builder.finish({builder.reduce_axis(ir::Op::reduce_sum, x, 0)}));
  CHECK(tactic.name.starts_with("parts_"));
  CHECK(tactic.estimated_us < 1.2 * 4 * (1 << 28) / typical_target("sm_90").limits.bytes_per_us);
}

TEST_CASE("offsets have 64 bits only beyond 2^31 elements") {
  const auto source = [](std::int64_t rows) {
    return best(reformat(Type::u8, {rows, 1 << 20}, {}, {})).sources[0];
  };
  CHECK(occurrences(source(1 << 11), "64") == 0);
  CHECK(occurrences(source((1 << 11) + 1), "const i64") > 0);
}

TEST_CASE("a chain of selects that share their sides stays short") {
  ir::test::Builder builder;
  const ir::ValueId x = builder.input(Type::f32, {1});
  const ir::ValueId y = builder.map(x, [](ir::Expr value) {
    const ir::Expr first = value;
    for (int i = 0; i < 40; ++i) {
      value =
          select(binary(ir::Op::less, first, ir::literal(i, Type::f32)), unary(ir::Op::sin, value), value);
    }
    return value;
  });
  CHECK(occurrences(best(builder.finish({y})).sources[0], "sin(") == 40);
}

TEST_CASE("the estimates know what is slow") {
  const Limits limits = typical_target("sm_90").limits;
  const double operations = 2.0 * 32 * 128 * 28 * 28 * 128 * 9;
  CHECK(best(convolution(Type::f16, {32, 128, 28, 28}, 128, 3)).estimated_us >
        10 * operations / limits.matrix_operations_per_us);

  const double bytes = 2.0 * 2 * 32 * 64 * 56 * 56;
  const double copy_us = best(reformat(Type::f16, {32, 64, 56, 56}, {}, {})).estimated_us;
  CHECK(copy_us < 2 * bytes / limits.bytes_per_us);
}

TEST_CASE("a region that needs two kernels gets no offer") {
  ir::test::Builder builder;
  const ir::ValueId x = builder.input(Type::f32, {64, 64});
  const ir::ValueId square = builder.matmul(x, x, false);
  CHECK(offer(builder.finish({builder.matmul(square, x, false)})).empty());
}

}  // namespace
}  // namespace netrun::backend::cuda::test
