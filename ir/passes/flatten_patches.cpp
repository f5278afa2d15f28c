#include "ir/calls.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

/// With more channels than this, a convolution's own kernels are efficient whatever the window.
constexpr std::int64_t few_channels = 8;
/// Along a row of a shorter window, there is too little to copy at once.
constexpr std::int64_t long_window = 8;

bool cuts_patches(const Conv& conv) {
  const auto& [inputs, outputs, pre_pads] = conv.extents;
  for (std::size_t i = 0; i < conv.axes.size(); ++i) {
    const WindowAxis& axis = conv.axes[i];
    if (axis.stride != axis.window || axis.dilation != 1 || pre_pads[i] != 0 ||
        !provably_nonnegative(inputs[i] - outputs[i] * axis.window))
      return false;
  }
  return conv.groups == 1 && conv.in_channels > 0 && conv.in_channels <= few_channels && !conv.axes.empty() &&
         conv.axes.back().window >= long_window;
}

/// Appends the product, as [batch, window, channel].
ValueId add_patch_product(Graph& graph, const Conv& conv, const Node& origin) {
  const Value kernel = graph.values[conv.kernel];
  const Shape result = graph.values[conv.output].shape;
  const Shape patch(kernel.shape.begin() + 1, kernel.shape.end());
  const Shape grid(result.begin() + 2, result.end());

  const std::vector<Symbol> at = make_indices({result[0], volume(grid), volume(patch)});
  std::vector<Extent> pixel = unravel(at[2], patch);
  const std::vector<Extent> corner = unravel(at[1], grid);
  for (std::size_t axis = 0; axis < corner.size(); ++axis)
    pixel[axis + 1] = pixel[axis + 1] + corner[axis] * conv.axes[axis].stride;
  pixel.insert(pixel.begin(), at[0]);
  const ValueId rows = add_formula(graph, {at, read(conv.input, kernel.type, pixel)}, origin);

  const std::vector<Symbol> entry = make_indices({kernel.shape[0], volume(patch)});
  std::vector<Extent> tap = unravel(entry[1], patch);
  tap.insert(tap.begin(), entry[0]);
  const ValueId matrix = add_formula(graph, {entry, read(conv.kernel, kernel.type, tap)}, origin);

  return add_matmul(graph, rows, matrix, origin);
}

/// Makes the node at `position`, which computes `tail` from the convolution, a view of that tail's result
/// from the product.
void move_tail(Graph& graph, int position, const Formula& tail, const Conv& conv, ValueId product) {
  const Shape result = graph.values[conv.output].shape;
  const Shape grid(result.begin() + 2, result.end());
  const std::vector<Symbol> at = make_indices(graph.values[product].shape);
  std::vector<Extent> place = unravel(at[1], grid);
  place.insert(place.begin(), {at[0], at[2]});
  const Expr body = rewrite_reads(element_at(tail, place), [&](const Expr& read) {
    return read->operand == conv.output ? read_at(product, read->type, at) : read;
  });
  const ValueId moved = add_formula(graph, {at, body}, graph.nodes[position]);
  const std::vector<Symbol> out = make_indices(result);
  const Extent row = ravel(std::vector<Extent>(out.begin() + 2, out.end()), grid);
  close_formula(graph.nodes[position],
                {out, read(moved, body->type, std::vector<Extent>{out[0], row, out[1]})});
}

}  // namespace

Graph flatten_patches(const Graph& graph) {
  Graph result = graph;
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    const std::optional<Conv> conv = as_conv(graph, node);
    if (!conv || !cuts_patches(*conv)) continue;
    const std::optional<int> tail = tail_of(graph, uses, conv->output);
    const Formula formula = tail ? open_formula(result.nodes[*tail])
                                 : conversion_of(graph, conv->output, graph.values[conv->output].type);
    move_tail(result, tail.value_or(uses.producer(conv->output)), formula, *conv,
              add_patch_product(result, *conv, node));
  }
  return tidied(std::move(result), graph);
}

}  // namespace netrun::ir
