#pragma once

#include "backend/tactic.h"
#include "ir/layout.h"
#include "ir/pack.h"

namespace netrun::backend {

inline Packing row_major(const Tensor& tensor) {
  return {{tensor}, "row-major", [tensor = tensor] { return tensor; }};
}

/// `tensor` in `layout`. Every tactic that asks for the same shares one copy.
inline Packing packing_in(const ir::Layout& layout, const Tensor& tensor) {
  return {{tensor}, describe(layout, tensor.type(), ir::to_shape(tensor.shape())), [tensor, layout] {
            return ir::pack(tensor, layout);
          }};
}

}  // namespace netrun::backend
