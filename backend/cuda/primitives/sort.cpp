#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "backend/cuda/primitives/family.h"
#include "backend/memory_plan.h"

namespace netrun::backend::cuda {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace): this file is the kernels' other half.

/// What one multiprocessor takes for a bitonic sort of a whole block.
constexpr double block_sort_us = 3;
/// Each segment reads the counts of all in its row.
constexpr std::int64_t most_segments = 256;

/// The greatest magnitude of a float that is not a NaN, as bits.
std::uint64_t infinity_of(Type type) {
  switch (type) {
    case Type::f64:
      return 0x7ff0000000000000;
    case Type::f32:
      return 0x7f800000;
    case Type::f16:
      return 0x7c00;
    case Type::bf16:
      return 0x7f80;
    case Type::fp8:
      return 0x7e;
    default:
      return 0;
  }
}

std::size_t key_bytes(Type type) { return std::max<std::size_t>(size_of(type), 4); }

std::string sort_source(std::string_view function, Type type, std::string_view arguments, unsigned threads) {
  const bool is_signed = type != Type::boolean && !is_unsigned(type);
  return kernel_source("sort",
                       fmt::format("{}<Order<u{}, u{}, {}, {:#x}>>", function, 8 * size_of(type),
                                   8 * key_bytes(type), is_signed, infinity_of(type)),
                       arguments, threads);
}

struct Sort {
  struct Rows {
    std::int64_t count = 0;
    std::int64_t length = 0;
    std::int64_t kept = 0;
  };

  std::vector<Method> operator()(const Sizes& sizes) const {
    const ir::Lines lines = ir::lines_along(sizes.inputs[0], static_cast<int>(sizes.inputs[0].size()) - 1);
    const std::int64_t kept = sizes.outputs[0].back();
    const Rows rows{kept == 0 ? 0 : lines.outer, lines.length, kept};
    if (rows.length <= kSortThreads) return {in_blocks(rows)};
    if (rows.kept > kMostSelected) return {by_digits(rows)};
    return {by_selection(rows), by_digits(rows)};
  }

  SortArguments arguments(const Rows& rows, const Addresses& at) const {
    return {.x = at.inputs[0],
            .values = at.outputs[0],
            .positions = static_cast<long long*>(at.outputs[1]),
            .rows = static_cast<unsigned>(rows.count),
            .length = static_cast<unsigned>(rows.length),
            .kept = static_cast<unsigned>(rows.kept),
            .descending = descending,
            .team = std::bit_ceil(static_cast<unsigned>(rows.length))};
  }

  double waves(std::int64_t blocks) const {
    return static_cast<double>(ceil_div(blocks, target.multiprocessors));
  }

  Method in_blocks(const Rows& rows) const {
    const unsigned team = std::bit_ceil(static_cast<unsigned>(rows.length));
    const unsigned threads = std::max(team, kPlainThreads);
    const std::int64_t blocks = ceil_div(rows.count * team, threads);
    return {"bitonic",
            streaming_us(1, 0, target) + (waves(blocks) * block_sort_us * threads / kSortThreads),
            0,
            {short_rows},
            [=, *this](const Addresses& at) -> KernelCalls {
              return {{short_rows, blocks, threads, arguments(rows, at)}};
            }};
  }

  Method by_selection(const Rows& rows) const {
    constexpr double items_per_us = 3000;
    const double row_us = (2 * block_sort_us) + (static_cast<double>(rows.length) / items_per_us);
    return {"select",
            streaming_us(1, 0, target) + (waves(rows.count) * row_us),
            0,
            {select},
            [=, *this](const Addresses& at) -> KernelCalls {
              return {{select, rows.count, kSortThreads, arguments(rows, at)}};
            }};
  }

  Method by_digits(const Rows& rows) const {
    const int passes = std::max<int>(static_cast<int>(ceil_div(key_bits, kDigitBits)), 1);
    const Segments cut =
        cut_rows(rows.count, rows.length, std::int64_t{kRadixThreads} * kTileItems, most_segments, target);
    const std::int64_t blocks = rows.count * cut.count;
    const std::size_t items = align_block(rows.count * rows.length * 2 * key_bytes(type));
    const auto calls = [=, *this](const Addresses& at) {
      KernelCalls all;
      RadixArguments pass{.sort = arguments(rows, at),
                          .counts = reinterpret_cast<unsigned*>(at.workspace + 2 * items),
                          .segments = cut};
      for (int number = 0; number < passes; ++number, pass.shift += kDigitBits) {
        pass.from =
            std::exchange(pass.to, number + 1 == passes ? nullptr : at.workspace + (number % 2 * items));
        all.emplace_back(count, blocks, kRadixThreads, pass);
        all.emplace_back(place, blocks, kRadixThreads, pass,
                         2 * key_bytes(type) * kRadixThreads * kTileItems);
      }
      return all;
    };
    return {"radix",
            passes * (2 + streaming_us(2, 4.0 * static_cast<double>(items), target)),
            (2 * items) + (blocks * kDigits * sizeof(unsigned)),
            {count, place},
            calls};
  }

  Type type;
  bool descending;
  Target target;
  int key_bits;
  std::string short_rows = sort_source("sort_short_rows", type, "SortArguments", kSortThreads);
  std::string select = sort_source("select_rows", type, "SortArguments", kSortThreads);
  std::string count = sort_source("count_digits", type, "RadixArguments", kRadixThreads);
  std::string place = sort_source("place_digits", type, "RadixArguments", kRadixThreads);
};

}  // namespace

Family sort_family(Type type, bool descending, const Target& target, std::optional<int> key_bits) {
  const Sort sort{type, descending, target, key_bits.value_or(8 * static_cast<int>(size_of(type)))};
  return {{sort.short_rows, sort.select, sort.count, sort.place}, sort};
}

}  // namespace netrun::backend::cuda
