#pragma once

#include "frontend/recorder.h"

namespace netrun::frontend {

/// One item between the brackets of `x[...]`.
struct Subscript {
  enum class Kind : std::uint8_t { value, slice, ellipsis };

  Kind kind = Kind::value;
  /// Also the start of a slice.
  Value value;
  Value stop;
  Value step;
  /// For positions that came from a mask: its extent, which the axis must have too.
  std::optional<ir::Extent> mask_extent;
};

/// Subscripts a tensor as NumPy does, a list as Python does, or a weight scope.
Value subscript(Recorder& recorder, const Value& whole, const std::vector<Subscript>& items);

}  // namespace netrun::frontend
