#pragma once

#include <optional>
#include <vector>

#include "ir/extent.h"

namespace netrun::ir {

/// Which element of a formula reads a given element of its source.
struct Inverse {
  /// A value for each of the formula's indices.
  Shape place;
  /// No element does if one of these is negative.
  Shape margins;
};

/// For the source's element `at`, where a formula over `indices` reads it by `subscripts`. Nothing unless it
/// is plain that no element is read twice, as in a transpose, a crop, or an interleaving of channels into
/// pixels.
std::optional<Inverse> invert(const std::vector<Symbol>& indices, const Shape& subscripts, const Shape& at);

}  // namespace netrun::ir
