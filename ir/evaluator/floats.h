#pragma once

#include "ir/evaluator/rows.h"

namespace netrun::ir::evaluator {

/// For the f32 operations that networks spend their time in, code on the widest vectors that the processor
/// has. Null for the others.
RowFunction wide_float_function(Op op);

}  // namespace netrun::ir::evaluator
