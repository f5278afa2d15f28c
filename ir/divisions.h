#pragma once

#include <span>
#include <vector>

#include "ir/expr.h"

namespace netrun::ir {

/// Where `expressions` divide one of `indices` by a factor of its extent, as a grouped convolution or a
/// reshape does, puts an index for the quotient and one for the remainder in its place. That makes subscripts
/// affine.
void split_divided_indices(std::vector<Symbol>& indices, std::span<Expr> expressions);

}  // namespace netrun::ir
