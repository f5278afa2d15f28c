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
std::span<const Block> tensor_starts();

/// For [batch, channels, space...] with one to three axes of space and a constant number of channels.
std::span<const Block> image_blocks();
/// For [..., features] with a constant number of features.
std::span<const Block> token_blocks();
/// For any tensor.
std::span<const Block> tensor_blocks();
std::span<const Block> view_blocks();

inline int any_axis(Script& script) { return script.dice.between(0, script.x.rank() - 1); }

/// Replaces `x` by `pattern`, in which `{0}` is `x` and the further arguments follow, unless it grows too
/// large.
template <class... Arguments>
void transform(Script& script, ir::Shape shape, std::string_view pattern, const Arguments&... arguments) {
  if (!script.fits(shape) && ir::volume(shape) != ir::volume(script.x.shape)) return;
  script.x = script.let(fmt::format(fmt::runtime(pattern), script.x.name, arguments...), std::move(shape));
}

/// The start of a pipe: `x` times weights, plus a bias.
std::string linear(Script& script, const Term& x, std::int64_t features);

}  // namespace netrun::testing::random
