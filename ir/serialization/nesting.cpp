#include "ir/serialization/nesting.h"

#include <netrun/error.h>

#include <cstdint>
#include <vector>

// An item's first byte holds its kind in three bits. The other five are its argument, or from 24 to 27 say
// that this follows in 1, 2, 4 or 8 bytes. For the kinds below, the argument is a length.

namespace netrun::ir {
namespace {

constexpr std::size_t max_depth = 1000;
enum Kind : std::uint8_t { binary = 2, text, array, map };

void require(bool holds) {
  if (!holds) throw Error("it is not valid CBOR");
}

std::uint64_t take_number(std::span<const std::byte>& rest, std::size_t size) {
  require(size <= rest.size());
  std::uint64_t number = 0;
  for (const std::byte byte : rest.first(size)) number = number << 8U | std::to_integer<unsigned>(byte);
  rest = rest.subspan(size);
  return number;
}

}  // namespace

void check_nesting(std::span<const std::byte> cbor) {
  // How many items each open container still lacks.
  std::vector<std::uint64_t> missing{1};
  while (!missing.empty()) {
    const std::uint64_t head = take_number(cbor, 1);
    const std::uint64_t kind = head >> 5U;
    std::uint64_t argument = head & 31U;
    require(argument < 28 && missing.size() <= max_depth);
    if (argument >= 24) argument = take_number(cbor, 1U << (argument - 24));
    require(kind < binary || kind > map || argument <= cbor.size());
    --missing.back();
    if (kind == binary || kind == text) cbor = cbor.subspan(argument);
    if (kind == array || kind == map) missing.push_back(kind == map ? 2 * argument : argument);
    while (!missing.empty() && missing.back() == 0) missing.pop_back();
  }
}

}  // namespace netrun::ir
