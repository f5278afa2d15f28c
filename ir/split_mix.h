#pragma once

#include <cstdint>

namespace netrun::ir {

/// The output of SplitMix64 after `counter` others, so that any thread can make any part of a stream.
constexpr std::uint64_t split_mix(std::uint64_t seed, std::uint64_t counter = 0) {
  std::uint64_t bits = seed + (counter + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

}  // namespace netrun::ir
