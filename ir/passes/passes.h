#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "ir/graph.h"

// Each pass returns a graph that computes the same outputs, has no dead node or value, keeps every port in
// its place, and carries locations, names, metadata and layouts over.

namespace netrun::ir {

/// Whether a device wants this call whole.
using KeepCall = std::function<bool(const Graph&, const Node&)>;

/// Makes every extent constant, inside calls too. A value outside its dimension's range, or a failed
/// `Check`, throws a located `Error`.
Graph specialize(const Graph& graph, const Dims& dims);

/// Throws what `specialize` would for a dimension's range or a `Check`.
void check_dimensions(const Graph& graph, const Dims& dims);

/// As `specialize`, but each of the `ranged` dimensions stays a symbol, with its value as the typical one.
/// The checks are dropped untested.
Graph generalize(const Graph& graph, const Dims& dims, const std::set<std::string>& ranged);

Graph remove_dead_nodes(const Graph& graph);

/// Drops each formula whose output equals its input in type, shape, layout and every element.
Graph remove_copies(const Graph& graph);

/// Replaces each call that `keep` does not want by its definition, recursively. Without `keep`, only opaque
/// plugins stay.
Graph inline_calls(const Graph& graph, const KeepCall& keep = {});

/// Does the work that depends on `@broadcast` inputs alone for one item, and repeats its result by a view.
Graph share_broadcasts(const Graph& graph);

/// Gives a range to each value that only picks elements from values that have one, as a view or a max does.
Graph propagate_ranges(const Graph& graph);

/// Holds every f16, bf16 and fp8 value in f32, ports included, so that only `cast` rounds: the reference.
/// A constant keeps its data, and a formula converts it.
Graph widen_floats(const Graph& graph);

/// Makes calls of attention and layer norms that are spelled out, where `keep_call` wants them, and gives
/// masks the forms that kernels are quickest on.
Graph raise_calls(const Graph& graph, const KeepCall& keep_call);

/// Moves a constant scale for each output channel, such as a batch norm's, from after a convolution or
/// matmul into its constant kernel, and gathers the constant shifts around it into one bias.
/// It looks at the one formula that reads the call, so `fuse_formulas` comes first.
Graph fold_scales(const Graph& graph);

/// Where only one row of a value is read, such as a classifier's first token, computes only that row, back
/// through formulas, matmuls, layer norms and attention. It leaves views for `fuse_formulas`.
Graph narrow_rows(const Graph& graph);

/// Where the result of a plain matrix product is reshaped to several axes of rows, as after ONNX's Gemm,
/// computes it in that shape. What follows can then be its tail. It leaves views for `fuse_formulas`.
Graph unflatten_rows(const Graph& graph);

/// Turns a convolution of few channels whose windows lie side by side, as a vision transformer's first does,
/// into a matmul with a row for each window.
Graph flatten_patches(const Graph& graph);

/// Gives a 1-D or 3-D convolution of few channels more channels and fewer taps, by copying each window's
/// cells along some axes side by side.
Graph gather_taps(const Graph& graph);

/// Makes "concat" calls, as in `ir/slices.h`, of the concatenations between convolutions that `keep_call`
/// wants. They would otherwise dissolve into their readers, so this comes before `fuse_formulas`.
Graph keep_concatenations(const Graph& graph, const KeepCall& keep_call);

/// Where a formula reads a product's result transposed, computes it in the product's own order, so that it
/// can be the tail, and transposes that by a view. The graph is fused.
Graph orient_tails(const Graph& graph);

/// Makes one matmul, with one bias, of those that multiply one input by constants, as the projections before
/// attention do. It leaves those whose readers could run as their tails. `fold_scales` comes first.
Graph merge_matmuls(const Graph& graph);

/// Dissolves each small "layer_norm" call that lies between matmuls. The one before it leaves row statistics;
/// those after it take the gain into their kernels, and apply the rest in their tails.
Graph fold_norms(const Graph& graph);

/// Evaluates what depends on constants alone, in f32 at least and rounding once at the end. Constant parts
/// of formulas are hoisted too. Small results that only formulas read, such as biases, stay in f32.
Graph fold_constants(const Graph& graph);

/// Inlines formulas into the formulas that read them, wherever that repeats no real work.
Graph fuse_formulas(const Graph& graph);

/// Where only some tokens of a batch reach an output, as the unmasked ones reach a pooled embedding, moves
/// those to the first rows of every tensor, and leaves the calls of `ir/packed_rows.h` to say so. It does
/// nothing unless `keep_call` wants them. The graph is fused.
Graph pack_tokens(const Graph& graph, const KeepCall& keep_call);

/// Of the products at these positions, which may run in 8 bits, returns those that should.
using ChooseProducts = std::function<std::vector<int>(const Graph&, std::vector<int>)>;

/// Inlines the calls that are not kept, then folds, quantizes and fuses. The graph is specialized or
/// generalized. Without `choose`, every product that may run in 8 bits does.
Graph optimize(const Graph& graph, const KeepCall& keep_call, const ChooseProducts& choose = {});

}  // namespace netrun::ir
