#include <algorithm>
#include <iterator>

#include "backend/cuda/hopper/tactics.h"
#include "backend/cuda/providers.h"

namespace netrun::backend::cuda {

std::vector<Tactic> offer_hopper(const Step& step, const Target& target) {
  if (!target.is_hopper()) return {};
  const std::optional<Product> product = match_product(step.region);
  if (!product) {
    std::vector<Tactic> pairs = pair_tactics(step.region, target);
    return pairs.empty() ? projected_attention_tactics(step.region, target) : pairs;
  }
  if (product->rows > most_rows) return {};
  std::vector<Tactic> tactics = gemm_tactics(step.region, *product, target);
  if (needs_gemm(*product)) return tactics;
  std::ranges::move(patch_tactics(step.region, *product, target), std::back_inserter(tactics));
  std::ranges::move(strip_tactics(step.region, *product, target), std::back_inserter(tactics));
  return tactics;
}

}  // namespace netrun::backend::cuda
