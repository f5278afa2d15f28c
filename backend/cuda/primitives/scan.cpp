#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/primitives/family.h"

namespace netrun::backend::cuda {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace): this file is the kernels' other half.

constexpr std::int64_t tile = std::int64_t{kScanThreads} * kTileItems;
constexpr std::int64_t most_segments = 1024;
/// What a thread waits for one tile's loads and works on them.
constexpr double tile_us = 1;

std::string scan_source(std::string_view function, std::string_view arguments) {
  return kernel_source("scan", fmt::format("{}<{}>", function, arguments), "ScanArguments", kScanThreads);
}

/// No more warps than a short row has work for.
unsigned threads_for(std::int64_t length) {
  return warp_size *
         std::clamp<std::int64_t>(ceil_div(length, warp_size * kTileItems), 1, kScanThreads / warp_size);
}

struct Scan {
  std::vector<Method> operator()(const Sizes& sizes) const {
    const ir::Lines lines = ir::lines_along(sizes.inputs[0], primitive.axis);
    const double bytes = 2.0 * static_cast<double>(lines.size() * size_of(type));
    const auto in_turn = [&](std::int64_t each) {
      return tile_us * static_cast<double>(ceil_div(lines.length, each));
    };
    const auto single = [&](std::string name, const std::string& source, double us, std::int64_t blocks,
                            unsigned threads) {
      return Method{std::move(name), us, 0, {source}, [=, *this](const Addresses& at) -> KernelCalls {
                      return {{source, blocks, threads,
                               arguments(lines, {1, static_cast<unsigned>(lines.length)}, at)}};
                    }};
    };
    // Neighbouring threads read neighbouring elements only if lines lie side by side.
    const double spread = lines.inner > 1 ? 1 : std::min(4.0, static_cast<double>(lines.length) / 4);
    constexpr unsigned few_threads = 128;
    std::vector methods{single("by_threads", by_threads,
                               streaming_us(1, bytes * spread, target) + in_turn(kTileItems),
                               ceil_div(lines.outer * lines.inner, few_threads), few_threads)};
    if (lines.inner != 1) return methods;
    const double idle = std::max(1.0, 128 / static_cast<double>(lines.length + 1));
    methods.push_back(single("by_warps", by_warps,
                             streaming_us(1, bytes * idle, target) + in_turn(warp_size * kTileItems),
                             ceil_div(lines.outer * warp_size, few_threads), few_threads));
    methods.push_back(single("by_blocks", segments,
                             streaming_us(1, 1.1 * bytes * idle, target) + in_turn(tile), lines.outer,
                             threads_for(lines.length)));
    if (const Segments cut = cut_rows(lines.outer, lines.length, tile, most_segments, target);
        cut.count > 1) {
      const std::int64_t blocks = lines.outer * cut.count;
      methods.push_back({"by_segments",
                         streaming_us(2, 1.5 * bytes, target) + (2 * tile_us * cut.size / tile),
                         blocks * sizeof(std::int64_t),
                         {totals, segments},
                         [=, *this](const Addresses& at) -> KernelCalls {
                           return {{totals, blocks, kScanThreads, arguments(lines, cut, at)},
                                   {segments, blocks, kScanThreads, arguments(lines, cut, at)}};
                         }});
    }
    return methods;
  }

  ScanArguments arguments(const ir::Lines& lines, Segments cut, const Addresses& at) const {
    return {.x = at.inputs[0],
            .y = at.outputs[0],
            .totals = at.workspace,
            .outer = static_cast<unsigned>(lines.outer),
            .length = static_cast<unsigned>(lines.length),
            .inner = static_cast<unsigned>(lines.inner),
            .segments = cut,
            .exclusive = primitive.exclusive,
            .reverse = primitive.reverse};
  }

  ir::Primitive primitive;
  Type type;
  Target target;
  std::string types = join_arguments(type, primitive.combine.value_or(ir::Op::add));
  std::string by_threads = scan_source("scan_by_threads", types);
  std::string by_warps = scan_source("scan_by_warps", types);
  std::string totals = scan_source("total_segments", types);
  std::string segments = scan_source("scan_segments", types);
};

}  // namespace

Family scan_family(const ir::Primitive& primitive, Type type, const Target& target) {
  const Scan scan{primitive, type, target};
  return {{scan.by_threads, scan.by_warps, scan.totals, scan.segments}, scan};
}

Family compaction_family(const Target& target) {
  const std::string totals = scan_source("total_segments", "u8, u32, Add");
  const std::string compact = kernel_source("scan", "compact", "CompactionArguments", kScanThreads);
  const auto methods = [=](const Sizes& sizes) -> std::vector<Method> {
    const auto length = static_cast<unsigned>(sizes.inputs[0][0]);
    const auto limit = static_cast<unsigned>(sizes.outputs[0][0]);
    const Segments cut = cut_rows(1, length, tile, length > 2 * tile ? most_segments : 1, target);
    const auto calls = [=](const Addresses& at) {
      KernelCalls all;
      if (cut.count > 1) {
        all.emplace_back(
            totals, cut.count, kScanThreads,
            ScanArguments{.x = at.inputs[0], .totals = at.workspace, .length = length, .segments = cut});
      }
      all.emplace_back(
          compact, cut.count, kScanThreads,
          CompactionArguments{static_cast<const bool*>(at.inputs[0]), static_cast<long long*>(at.outputs[0]),
                              static_cast<long long*>(at.outputs[1]),
                              reinterpret_cast<const unsigned*>(at.workspace), length, limit, cut});
      return all;
    };
    const double bytes = (2.0 * length) + (8.0 * limit);
    return {{"by_segments", streaming_us(2, bytes, target), cut.count * sizeof(unsigned),
             cut.count > 1 ? std::vector{totals, compact} : std::vector{compact}, calls}};
  };
  return {{totals, compact}, methods};
}

}  // namespace netrun::backend::cuda
