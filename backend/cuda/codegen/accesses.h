#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/codegen/writer.h"

// Gathers the elements that a thread's lanes read or write into as few instructions as their offsets allow.

namespace netrun::backend::cuda {

/// The element that one lane wants.
struct Element {
  ir::Extent offset;
  /// The condition under which its subscripts are in range.
  std::string valid;
};

struct LoadedElement {
  /// An expression of the storage type. It holds anything if the element is not valid.
  std::string text;
  /// It holds zero where this condition fails.
  std::string loaded;
};

/// Never touches memory outside the operand, which is number `position` of the emitter's.
std::vector<LoadedElement> load_elements(Writer& writer, const Operand& operand, int position,
                                         std::span<const Element> elements);

/// Rounds the lanes of `run` and stores each that is valid at its offset.
void store_elements(Writer& writer, const Operand& operand, std::span<const Element> elements,
                    const std::string& run);

}  // namespace netrun::backend::cuda
