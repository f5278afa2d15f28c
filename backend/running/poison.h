#pragma once

#include "ir/layout.h"

namespace netrun::backend {

/// As `ir::pack`, but with `poison` in the layout's padding.
Tensor pack_with_poisoned_padding(const Tensor& tensor, const ir::Layout& layout);

}  // namespace netrun::backend
