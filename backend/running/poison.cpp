#include "backend/running/poison.h"

#include <algorithm>

#include "backend/running/memory.h"
#include "ir/pack.h"

namespace netrun::backend {

Tensor pack_with_poisoned_padding(const Tensor& tensor, const ir::Layout& layout) {
  Tensor buffer = ir::pack(tensor, layout);
  if (buffer.size() == tensor.size()) return buffer;
  const Tensor marks(tensor.type(), tensor.shape());
  std::fill_n(marks.data(), marks.bytes(), poison);
  const Tensor packed_marks = ir::pack(marks, layout);
  for (std::size_t i = 0; i < buffer.bytes(); ++i) {
    if (packed_marks.data()[i] != poison) buffer.data()[i] = poison;
  }
  return buffer;
}

bool has_poison_between_pixels(const Tensor& buffer, const ir::Value& slice) {
  const std::size_t pitch = ir::slice_pitch(slice.layout) * size_of(slice.type);
  const ir::Layout alone = ir::slice_of(ir::compact(slice.layout), slice.shape[1].value());
  const std::size_t own = ir::slice_pitch(alone) * size_of(slice.type);
  for (std::size_t byte = 0; byte < buffer.bytes(); ++byte) {
    if (byte % pitch >= own && buffer.data()[byte] != poison) return false;
  }
  return true;
}

}  // namespace netrun::backend
