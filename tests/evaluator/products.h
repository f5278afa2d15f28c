#pragma once

#include "ir/calls.h"
#include "tests/ir/builder.h"

namespace netrun::ir::test {

/// A "conv" call with any groups and windows.
ValueId add_conv(Builder& builder, ValueId x, ValueId kernel, std::int64_t groups,
                 const std::vector<WindowAxis>& axes);

/// A "matmul" call whose leading axes broadcast.
ValueId add_matmul(Builder& builder, ValueId a, ValueId b, bool transpose_b);

/// Each adds a call of random geometry, and inputs or constants for its operands.
ValueId random_conv(Builder& builder, Type type);
ValueId random_matmul(Builder& builder, Type type);

/// Random axis order, vectors and padding.
Layout random_layout(Random& random, std::size_t rank);

}  // namespace netrun::ir::test
