#include <doctest/doctest.h>

#include "backend/cuda/compiler.h"
#include "tests/cuda/checks.h"

// tests/python/test_primitives.py runs them.

namespace netrun::testing {
namespace {

TEST_CASE("the primitives' kernels compile with no spill, and for sm_80 too") {
  const std::string script = R"(input short: f16[3, 100]
input long: f64[400, 20000]
input boxes: f32[5000, 4]
input labels: i64[5000]
output a = sort(short)[1]
output b = sort(long)[1]
output c = topk(long, 9)[1]
output d = cumsum(long, 1)
output e = scatter(short, a, short, 1, "sum")
output f = put(boxes, labels, boxes)
output g = nonzero(boxes)[1]
output h = nms(boxes, boxes[:, 0], 0.5, classes = labels)[1]
output i = nms(boxes, boxes[:, 0], 0.5, limit = 10)[1]
)";
  std::set<std::string> sources;
  add_sources(*hopper_plan(script), sources);
  std::erase_if(sources, [](const std::string& source) {
    return source.find("kernels/primitives/") == std::string::npos;
  });
  CHECK(sources.size() >= 12);
  check_compiles_cleanly(sources);
  for (const std::string& source : sources) CHECK_NOTHROW(backend::cuda::compile_source(source, 80));
}

}  // namespace
}  // namespace netrun::testing
