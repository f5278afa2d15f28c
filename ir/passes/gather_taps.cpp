#include <algorithm>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/arithmetic.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/quantization.h"

namespace netrun::ir {
namespace {

/// A tap costs a tensor-core kernel about the same for any number of channels up to this.
constexpr std::int64_t full_channels = 64;
constexpr std::int64_t few_channels = 8;
/// With fewer taps in one, the copy costs more than it saves.
constexpr std::int64_t least_gain = 6;

/// The spatial axes whose taps fill the channels best, and then leave the fewest positions.
std::vector<std::size_t> axes_to_gather(const Conv& conv) {
  std::vector<std::size_t> best;
  std::pair most{least_gain, std::int64_t{0}};
  for (unsigned set = 1; set < 1U << conv.axes.size(); ++set) {
    std::vector<std::size_t> axes;
    std::pair<std::int64_t, std::int64_t> gain{1, 1};
    for (std::size_t axis = 0; axis < conv.axes.size(); ++axis) {
      if ((set >> axis & 1U) == 0) continue;
      axes.push_back(axis);
      gain = {gain.first * std::min(conv.axes[axis].window, full_channels + 1),
              gain.second * std::min(conv.axes[axis].stride, full_channels)};
    }
    if (gain.first * conv.in_channels > full_channels || gain < most) continue;
    most = gain;
    best = axes;
  }
  return best;
}

/// Images have kernels of their own for few channels.
bool wants_more_channels(const Graph& graph, const Conv& conv) {
  const Type type = graph.values[conv.input].type;
  return (type == Type::f16 || type == Type::bf16) && conv.groups == 1 && conv.in_channels > 0 &&
         conv.in_channels <= few_channels && (conv.axes.size() == 1 || conv.axes.size() == 3) &&
         volume(graph.values[conv.input].shape) != 0;
}

/// Zero outside the spatial axes of `shape`.
Expr padded_read(int operand, Type type, const Shape& shape, const Shape& subscripts) {
  return select(is_inside_spatial_axes(shape, subscripts), read(operand, type, subscripts), literal(0, type));
}

class TapGatherer {
 public:
  TapGatherer(Graph& graph, Node node, Conv conv, std::vector<std::size_t> axes)
      : graph_(graph), node_(std::move(node)), conv_(std::move(conv)), axes_(std::move(axes)) {
    for (const std::size_t axis : axes_) bundle_.emplace_back(conv_.axes[axis].window);
  }

  ValueId add_convolution() {
    const std::vector operands{add_input(), add_kernel()};
    Call call{.layer = "conv", .attributes = node_.as<Call>()->attributes};
    for (const std::size_t axis : axes_) {
      for (const auto& [name, idle] :
           {std::pair{"stride", 1}, {"dilation", 1}, {"pre_pad", 0}, {"post_pad", 0}})
        std::get<Shape>(call.attributes.at(name))[axis] = idle;
    }
    set_permit(call, std::nullopt);
    return add_call(graph_, std::move(call), operands, definition(operands[0], operands[1]), node_);
  }

 private:
  bool is_gathered(std::size_t axis) const { return std::ranges::count(axes_, axis) > 0; }

  Extent position(std::size_t axis, const Extent& output, const Extent& tap) const {
    return output * conv_.axes[axis].stride + tap * conv_.axes[axis].dilation - conv_.extents.pre_pads[axis];
  }

  /// A copy of `value` with the bundled channels, and `extents` on the gathered axes. `subscript` gives a
  /// place on such an axis of `value`, from that in the copy and a tap.
  template <class Subscript>
  ValueId add_bundled(ValueId value, const Shape& extents, Subscript subscript) {
    const Value source = graph_.values[value];
    Shape shape = source.shape;
    shape[1] = volume(bundle_);
    for (const std::size_t axis : axes_) shape[axis + 2] = extents[axis];
    const std::vector<Symbol> at = make_indices(shape);
    const Shape parts = unravel(at[1], bundle_);
    Shape from(at.begin(), at.end());
    from[1] = parts[0];
    for (std::size_t nth = 1; const std::size_t axis : axes_)
      from[axis + 2] = subscript(axis, at[axis + 2], parts[nth++]);
    return add_formula(graph_, {at, padded_read(value, source.type, source.shape, from)}, node_);
  }

  ValueId add_input() {
    return add_bundled(conv_.input, conv_.extents.outputs, std::bind_front(&TapGatherer::position, this));
  }

  ValueId add_kernel() {
    return add_bundled(conv_.kernel, Shape(conv_.axes.size(), 1),
                       [](std::size_t, const Extent&, const Extent& tap) { return tap; });
  }

  Formula definition(ValueId input, ValueId kernel) const {
    const Value& weights = graph_.values[kernel];
    const std::vector<Symbol> at = make_indices(graph_.values[conv_.output].shape);
    const std::vector<Symbol> terms = make_indices({weights.shape.begin() + 1, weights.shape.end()});
    Shape cell{at[0], terms[0]};
    Shape weight{at[1], terms[0]};
    for (std::size_t axis = 0; axis < conv_.axes.size(); ++axis) {
      cell.push_back(is_gathered(axis) ? at[axis + 2] : position(axis, at[axis + 2], terms[axis + 1]));
      weight.emplace_back(terms[axis + 1]);
    }
    const Expr term =
        times(padded_read(0, weights.type, graph_.values[input].shape, cell), read(1, weights.type, weight));
    return {at, reduce(Op::reduce_sum, terms, term)};
  }

  Graph& graph_;
  Node node_;
  Conv conv_;
  std::vector<std::size_t> axes_;
  /// The new channels run over the old ones, and then over the taps of each gathered axis.
  Shape bundle_{conv_.in_channels};
};

}  // namespace

Graph gather_taps(const Graph& graph) {
  Graph result = graph;
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    const std::optional<Conv> conv = as_conv(graph, graph.nodes[position]);
    const std::optional<Permit> permit = conv ? permit_of(graph.nodes[position]) : std::nullopt;
    if (!conv || !wants_more_channels(graph, *conv) || (permit && permit->is_required)) continue;
    const std::vector<std::size_t> axes = axes_to_gather(*conv);
    if (axes.empty()) continue;
    const ValueId output = TapGatherer(result, graph.nodes[position], *conv, axes).add_convolution();
    close_formula(result.nodes[position], conversion_of(result, output, result.values[output].type));
  }
  return tidied(std::move(result), graph);
}

}  // namespace netrun::ir
