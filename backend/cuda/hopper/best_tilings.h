#pragma once

#include <algorithm>
#include <map>
#include <vector>

namespace netrun::backend::cuda {

/// Keeps one tiling of each kind, since the others of its kind behave alike.
template <class Kind, class Tiling>
class BestTilings {
 public:
  void offer(const Kind& kind, const Tiling& tiling) {
    Tiling& best = kinds_.try_emplace(kind, tiling).first->second;
    if (tiling.estimated_us < best.estimated_us) best = tiling;
  }

  std::vector<Tiling> fastest(std::size_t count) const {
    std::vector<Tiling> tilings;
    for (const auto& [kind, tiling] : kinds_) tilings.push_back(tiling);
    std::ranges::stable_sort(tilings, {}, &Tiling::estimated_us);
    tilings.resize(std::min(tilings.size(), count));
    return tilings;
  }

 private:
  std::map<Kind, Tiling> kinds_;
};

}  // namespace netrun::backend::cuda
