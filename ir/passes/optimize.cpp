#include "ir/passes/passes.h"
#include "ir/passes/unflatten_rows.h"

namespace netrun::ir {

Graph optimize(const Graph& graph, const std::function<bool(const Graph&, const Node&)>& keep_call) {
  Graph result =
      narrow_rows(share_broadcasts(propagate_ranges(raise_calls(inline_calls(graph, keep_call), keep_call))));
  // Gathers all that follows a call into one formula, however it was spelt.
  result = fuse_formulas(unflatten_rows(result));
  // Before constants are folded, so that a scaled kernel is rounded once.
  result = fold_scales(flatten_patches(result));
  result = fold_norms(merge_matmuls(result));
  result = fold_constants(result);
  // Folding leaves smaller formulas, with fewer readers.
  return pack_tokens(fuse_formulas(result), keep_call);
}

}  // namespace netrun::ir
