// Two passes that give matrix kernels fewer and better shaped problems.

#include <algorithm>
#include <map>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/quantization.h"

namespace netrun::ir {
namespace {

/// With more channels than this, a convolution's own kernels are efficient whatever the window.
constexpr std::int64_t few_channels = 8;
/// Along a row of a shorter window, there is too little to copy at once.
constexpr std::int64_t long_window = 8;

/// The position of the one formula that reads `value`, if it does so in place.
std::optional<int> tail_of(const Graph& graph, const Uses& uses, ValueId value) {
  const std::vector<int>& readers = uses.consumers(value);
  if (readers.size() != 1 || uses.is_output(value)) return std::nullopt;
  return reads_only_in_place(graph, graph.nodes[readers[0]], value) ? std::optional(readers[0])
                                                                    : std::nullopt;
}

/// Puts the nodes that a pass has appended to `original` in their places, and inlines the views it left.
Graph tidied(Graph edited, const Graph& original) {
  if (edited.nodes.size() == original.nodes.size()) return remove_dead_nodes(edited);
  sort_nodes(edited);
  return fuse_formulas(remove_dead_nodes(edited));
}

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

/// A projection, with the bias that may follow it.
struct Sibling {
  int position = -1;
  Formula kernel;
  /// Open, over the column. With no bias, its body is null.
  Formula bias;
  /// The value after the bias.
  ValueId result = -1;
};

/// Joins open formulas along their first axis.
Formula concatenation(const std::vector<Formula>& parts) {
  Shape shape;
  for (const Symbol& index : parts[0].indices) shape.push_back(index.extent());
  shape[0] = 0;
  for (const Formula& part : parts) shape[0] = shape[0] + part.indices[0].extent();
  Formula joined{make_indices(shape)};
  std::vector<Extent> subscripts(joined.indices.begin(), joined.indices.end());
  Extent end = shape[0];
  for (std::size_t nth = parts.size(); nth-- > 0;) {
    const Extent start = end - parts[nth].indices[0].extent();
    subscripts[0] = joined.indices[0] - start;
    const Expr element = element_at(parts[nth], subscripts);
    const Expr is_inside = binary(Op::less, integer(joined.indices[0]), integer(end));
    joined.body = joined.body ? select(is_inside, element, joined.body) : element;
    end = start;
  }
  return joined;
}

class MatmulMerger {
 public:
  explicit MatmulMerger(const Graph& graph)
      : graph_(graph), uses_(graph), constant_(constant_values(graph)) {}

  Graph run() && {
    std::map<std::tuple<ValueId, bool, std::optional<Permit>>, std::vector<Sibling>> families;
    for (int position = 0; position < std::ssize(graph_.nodes); ++position) {
      const Node& node = graph_.nodes[position];
      const std::optional<Projection> projection = as_projection(graph_, constant_, node);
      if (!projection) continue;
      const Sibling sibling = with_bias({position, projection->kernel, {}, projection->output});
      if (can_be_slice(sibling.result))
        families[{projection->input, node.allows_tf32, permit_of(node)}].push_back(sibling);
    }
    for (const auto& [key, siblings] : families) {
      if (siblings.size() > 1) merge(std::get<ValueId>(key), siblings);
    }
    return std::move(graph_);
  }

 private:
  Sibling with_bias(Sibling sibling) const {
    const std::optional<int> tail = tail_of(graph_, uses_, sibling.result);
    if (!tail) return sibling;
    const Node& reader = graph_.nodes[*tail];
    const auto [indices, body] = open_formula(reader);
    if (body->op != Op::add || body->arguments[0]->op != Op::read) return sibling;
    const Expr& bias = body->arguments[1];
    std::set<Symbol> symbols = free_symbols(bias);
    symbols.erase(indices.back());
    if (!symbols.empty() || !reads_only_constants(constant_, bias) || !is_safe_anywhere(graph_, bias))
      return sibling;
    sibling.bias = {{indices.back()}, bias};
    sibling.result = reader.outputs[0];
    return sibling;
  }

  /// Whether all its readers are formulas that run apart from the matmul anyway.
  bool can_be_slice(ValueId value) const {
    return !uses_.is_output(value) && std::ranges::all_of(uses_.consumers(value), [&](int position) {
      const Node& reader = graph_.nodes[position];
      return reader.as<Formula>() != nullptr && !reads_only_in_place(graph_, reader, value);
    });
  }

  void merge(ValueId input, const std::vector<Sibling>& siblings) {
    const Type type = graph_.values[input].type;
    Node origin = graph_.nodes[siblings[0].position];
    std::vector<Formula> kernels;
    std::vector<Formula> biases;
    for (const Sibling& sibling : siblings) {
      merge_origin(origin, graph_.nodes[sibling.position]);
      kernels.push_back(sibling.kernel);
      biases.push_back(sibling.bias.body ? sibling.bias
                                         : Formula{{sibling.kernel.indices[0]}, literal(0, type)});
    }
    ValueId merged = add_matmul(graph_, input, add_formula(graph_, concatenation(kernels), origin), origin);
    if (std::ranges::any_of(siblings, [](const Sibling& sibling) { return sibling.bias.body != nullptr; })) {
      const ValueId bias = add_formula(graph_, concatenation(biases), origin);
      Formula tail = conversion_of(graph_, merged, type);
      tail.body = binary(Op::add, tail.body, read_at(bias, type, {tail.indices.back()}));
      merged = add_formula(graph_, tail, origin);
    }
    Extent start = 0;
    for (const Sibling& sibling : siblings) {
      const std::vector<Symbol> indices = make_indices(graph_.values[sibling.result].shape);
      close_formula(graph_.nodes[uses_.producer(sibling.result)],
                    {indices, read(merged, type, with_last(indices, indices.back() + start))});
      start = start + indices.back().extent();
    }
  }

  Graph graph_;
  // These two cover the values that the graph came with.
  Uses uses_;
  std::vector<bool> constant_;
};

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

Graph merge_matmuls(const Graph& graph) { return tidied(MatmulMerger(graph).run(), graph); }

}  // namespace netrun::ir
