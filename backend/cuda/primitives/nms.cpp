#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/primitives/family.h"

namespace netrun::backend::cuda {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace): this file is the kernels' other half.

/// The most workspace that the table of all pairs may take.
constexpr double most_pair_bytes = 256 << 20;
/// On one multiprocessor.
constexpr double tests_per_us = 8000;
constexpr double walk_us = 6;

struct Nms {
  struct Groups {
    std::int64_t count = 0;
    std::int64_t length = 0;
    std::int64_t limit = 0;

    std::int64_t chunks() const { return ceil_div(length, kChunk); }
    std::int64_t row_bytes() const { return chunks() * kChunk / 8; }
    /// A guess: the walk ends at the limit, and about a third of the boxes survive.
    double visited() const { return static_cast<double>(std::min(length, 3 * limit)); }
  };

  std::vector<Method> operator()(const Sizes& sizes) const {
    const Groups groups{sizes.inputs[1][0], sizes.inputs[1][1], sizes.outputs[0][1]};
    if (static_cast<double>(groups.count * groups.length * groups.row_bytes()) > most_pair_bytes)
      return {by_survivors(groups)};
    return {by_survivors(groups), by_pairs(groups)};
  }

  NmsArguments arguments(const Groups& groups, const Addresses& at) const {
    return {.boxes = at.inputs[0],
            .candidates = static_cast<const bool*>(at.inputs[1]),
            .most_overlap = static_cast<const float*>(at.inputs[2]),
            .classes = has_classes ? static_cast<const long long*>(at.inputs[3]) : nullptr,
            .positions = static_cast<long long*>(at.outputs[0]),
            .counts = static_cast<long long*>(at.outputs[1]),
            .length = static_cast<unsigned>(groups.length),
            .limit = static_cast<unsigned>(groups.limit)};
  }

  double waves(std::int64_t blocks) const {
    return static_cast<double>(ceil_div(blocks, target.multiprocessors));
  }

  Method by_survivors(const Groups& groups) const {
    const std::size_t boxes = groups.count * groups.limit * 4 * sizeof(float);
    const auto calls = [=, *this](const Addresses& at) -> KernelCalls {
      NmsArguments nms = arguments(groups, at);
      nms.kept_boxes = at.workspace;
      nms.kept_classes = reinterpret_cast<long long*>(at.workspace + boxes);
      return {{suppress, groups.count, kNmsThreads, nms}};
    };
    const double tests = groups.visited() * (kChunk + (groups.visited() / 4));
    const double group_us = (tests / tests_per_us) + (walk_us * groups.visited() / kChunk);
    return {"survivors",
            streaming_us(1, 0, target) + (waves(groups.count) * group_us),
            boxes + (groups.count * groups.limit * sizeof(long long)),
            {suppress},
            calls};
  }

  Method by_pairs(const Groups& groups) const {
    const std::int64_t blocks = groups.count * groups.chunks() * groups.chunks();
    const auto calls = [=, *this](const Addresses& at) -> KernelCalls {
      NmsArguments nms = arguments(groups, at);
      nms.pairs = reinterpret_cast<unsigned*>(at.workspace);
      nms.chunks = static_cast<unsigned>(groups.chunks());
      return {{test_pairs, blocks, kChunk, nms},
              {sweep, groups.count, kNmsThreads, nms, static_cast<std::size_t>(groups.row_bytes())}};
    };
    const double test_us = waves((blocks + 1) / 2) * kChunk * kChunk / tests_per_us;
    return {
        "pairs",
        streaming_us(2, 0, target) + test_us + (waves(groups.count) * walk_us * groups.visited() / kChunk),
        static_cast<std::size_t>(groups.count * groups.length * groups.row_bytes()),
        {test_pairs, sweep},
        calls};
  }

  bool has_classes;
  Target target;
  std::string suppress =
      kernel_source("nms", fmt::format("suppress<{}>", has_classes), "NmsArguments", kNmsThreads);
  std::string test_pairs =
      kernel_source("nms", fmt::format("test_pairs<{}>", has_classes), "NmsArguments", kChunk);
  std::string sweep = kernel_source("nms", "sweep", "NmsArguments", kNmsThreads);
};

}  // namespace

Family nms_family(bool has_classes, const Target& target) {
  const Nms nms{has_classes, target};
  return {{nms.suppress, nms.test_pairs, nms.sweep}, nms};
}

}  // namespace netrun::backend::cuda
