#include "backend/cuda/codegen/sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <span>

namespace netrun::backend::cuda {
namespace {

/// Mirrors `Size` in kernels/types.cuh.
struct SizeArgument {
  std::int64_t value = 0;
  std::uint32_t multiplier = 0;
  std::uint32_t shift = 0;
};

/// The multiplier is the fraction of 2^shift / value, which lies in [1, 2), rounded up to 32 bits.
SizeArgument as_argument(std::int64_t value) {
  const auto divisor = static_cast<std::uint64_t>(std::clamp<std::int64_t>(value, 1, INT32_MAX));
  const auto shift = static_cast<std::uint32_t>(std::bit_width(divisor - 1));
  const std::uint64_t excess = (std::uint64_t{1} << shift) - divisor;
  return {value, static_cast<std::uint32_t>((excess << 32) / divisor + 1), shift};
}

}  // namespace

std::string SizeTable::name_of(const ir::Extent& extent) {
  const auto position = std::ranges::find(extents_, extent) - extents_.begin();
  if (position == std::ssize(extents_)) extents_.push_back(extent);
  return fmt::format("sizes[{}]", position);
}

std::vector<std::byte> SizeTable::bytes(const ir::Dims& dims) const {
  std::vector<SizeArgument> arguments;
  for (const ir::Extent& extent : extents_) arguments.push_back(as_argument(extent.at(dims)));
  const std::span raw = std::as_bytes(std::span(arguments));
  return {raw.begin(), raw.end()};
}

}  // namespace netrun::backend::cuda
