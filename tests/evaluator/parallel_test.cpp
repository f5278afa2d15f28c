#include "ir/parallel.h"

#include <doctest/doctest.h>

#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace netrun::ir {
namespace {

TEST_CASE("nested loops from several threads visit each item once") {
  constexpr int jobs = 7;
  constexpr int items = 103;
  std::vector<int> visits(2 * jobs * items);
  const auto visit_half = [&](int half) {
    parallel_for(jobs, [&](std::int64_t job) {
      parallel_for(items, 10, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t item = begin; item < end; ++item) ++visits[(((half * jobs) + job) * items) + item];
      });
    });
  };
  std::thread other(visit_half, 0);
  visit_half(1);
  other.join();
  CHECK(visits == std::vector<int>(visits.size(), 1));
}

TEST_CASE("the exception of the lowest job is the one rethrown") {
  const auto fail_from_five_on = [](std::int64_t job) {
    if (job >= 5) throw std::runtime_error(std::to_string(job));
  };
  for (int round = 0; round < 20; ++round) CHECK_THROWS_WITH(parallel_for(100, fail_from_five_on), "5");
}

}  // namespace
}  // namespace netrun::ir
