#pragma once

#include <span>

#include "tests/random/generator/script.h"

namespace netrun::testing::random {

/// A few lines of a script. One that does not suit `Script::x` writes nothing.
struct Block {
  /// How often it is picked.
  int weight = 0;
  void (*write)(Script&) = nullptr;
};

/// Each declares the first input.
std::span<const Block> image_starts();
std::span<const Block> token_starts();

/// For [batch, channels, space...] with one to three axes of space and a constant number of channels.
std::span<const Block> image_blocks();
/// For [..., features] with a constant number of features.
std::span<const Block> token_blocks();
/// For any tensor.
std::span<const Block> tensor_blocks();

/// The start of a pipe: `x` times weights, plus a bias.
std::string linear(Script& script, const Term& x, std::int64_t features);

}  // namespace netrun::testing::random
