#pragma once

#include <map>
#include <utility>
#include <vector>

#include "ir/extent.h"

namespace netrun::backend::cuda {

/// The index that numbers the elements of one thread's run.
class Lanes {
 public:
  explicit Lanes(ir::Symbol lane) : lane_(std::move(lane)) {}

  const ir::Symbol& symbol() const { return lane_; }
  std::size_t count() const { return lane_.extent().value(); }
  /// `extent` in each lane.
  std::vector<ir::Extent> spread(const ir::Extent& extent);

 private:
  ir::Symbol lane_;
  std::map<ir::Extent, std::vector<ir::Extent>> known_;
};

}  // namespace netrun::backend::cuda
