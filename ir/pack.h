#pragma once

#include "ir/layout.h"

namespace netrun::ir {

/// The flat buffer that holds `tensor` in `layout`, with zero padding, and its inverse.
Tensor pack(const Tensor& tensor, const Layout& layout);
Tensor unpack(const Tensor& buffer, const Layout& layout, const std::vector<std::int64_t>& shape);

}  // namespace netrun::ir
