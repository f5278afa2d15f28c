#pragma once

#include "backend/cuda/hopper/fused_code.h"

namespace netrun::backend::cuda {

/// Where a kernel finds the number of live rows: the last element of `starts`, as in `ir/packed_rows.h`.
class LiveRowCount {
 public:
  LiveRowCount(const ir::Graph& region, ir::ValueId starts)
      : starts_(input_address(region, starts)), sentences_(region.values[starts].shape[0] - 1) {}

  const int* in(const Bindings& bindings) const {
    return static_cast<const int*>(starts_.in(bindings)) + sentences_.at(bindings.dims);
  }

 private:
  Address starts_;
  ir::Extent sentences_;
};

}  // namespace netrun::backend::cuda
