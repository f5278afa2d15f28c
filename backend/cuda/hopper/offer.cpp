#include <algorithm>
#include <iterator>

#include "backend/cuda/hopper/tactics.h"
#include "backend/cuda/providers.h"

namespace netrun::backend::cuda {
namespace {

/// The kernels number rows in 32 bits, with room for a tile's overhang.
constexpr std::int64_t most_rows = std::int64_t{1} << 30;

}  // namespace

std::vector<Tactic> offer_hopper(const Step& step, const Target& target) {
  if (!target.is_hopper()) return {};
  const std::optional<Product> product = match_product(step.region);
  if (!product || product->rows > most_rows) return {};
  std::vector<Tactic> tactics = gemm_tactics(step.region, *product, target);
  std::ranges::move(patch_tactics(step.region, *product, target), std::back_inserter(tactics));
  return tactics;
}

}  // namespace netrun::backend::cuda
