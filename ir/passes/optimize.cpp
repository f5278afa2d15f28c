#include <algorithm>

#include "ir/passes/passes.h"
#include "ir/passes/quantize.h"
#include "ir/quantization.h"

namespace netrun::ir {
namespace {

/// Calibration and `verify` judge a product in the form that the script gives it. One that they take for
/// floats must not become eligible for 8 bits by being rewritten.
Graph without_idle_permits(Graph graph) {
  const std::vector<int> eligible = quantizable_products(graph);
  for (int position = 0; Node& node : graph.nodes) {
    const bool is_eligible = std::ranges::binary_search(eligible, position++);
    if (!is_eligible && permit_of(node)) set_permit(std::get<Call>(node.operation), std::nullopt);
  }
  return graph;
}

}  // namespace

Graph optimize(const Graph& graph, const KeepCall& keep_call, const ChooseProducts& choose) {
  // First, since a device may claim a product in 8 bits that it would not in the type that the script has.
  Graph result =
      keep_concatenations(inline_calls(lower_quantizers(without_idle_permits(graph)), keep_call), keep_call);
  result = narrow_rows(share_broadcasts(propagate_ranges(raise_calls(result, keep_call))));
  // Gathers all that follows a call into one formula, however it was spelt.
  result = orient_tails(fuse_formulas(unflatten_rows(result)));
  // Before constants are folded, so that a scaled kernel is rounded once.
  result = fold_scales(gather_taps(flatten_patches(result)));
  // Kernels are quantized in their final form, and a norm cannot dissolve into a quantized one.
  result = quantize_by_ranges(merge_matmuls(result), choose);
  result = fold_constants(fold_norms(result));
  // Folding leaves smaller formulas, with fewer readers.
  return pack_tokens(fuse_formulas(result), keep_call);
}

}  // namespace netrun::ir
