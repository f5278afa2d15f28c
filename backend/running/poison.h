#pragma once

#include "ir/slices.h"

namespace netrun::backend {

/// As `ir::pack`, but with `poison` in the layout's padding.
Tensor pack_with_poisoned_padding(const Tensor& tensor, const ir::Layout& layout);

/// Whether the `buffer` of a slice has nothing but `poison` where other tensors would lie.
bool has_poison_between_pixels(const Tensor& buffer, const ir::Value& slice);

}  // namespace netrun::backend
