#include "backend/running/poison.h"

#include <algorithm>

#include "backend/running/memory.h"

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

}  // namespace netrun::backend
