// Eight bits halve a product's arithmetic and its bytes, but not its latency, and they rule out the kernels
// that fuse several small layers of floats. One layer in 8 bits among others in 16 gains little, so apart
// from those that never gain, the products are decided together.

#include "backend/cuda/eight_bits.h"

#include <algorithm>
#include <set>

#include "ir/calls.h"
#include "ir/quantization.h"

namespace netrun::backend::cuda {
namespace {

/// The share of a large product's time that 8 bits save. Its tail takes longer, so that is less than half.
constexpr double saved_share = 0.35;
/// What a product loses, with its longer tail and fewer fusions.
constexpr double lost_us = 0.3;
/// With fewer rows, as in a classifier or a squeeze-and-excite, a product waits for latency alone.
constexpr std::int64_t least_rows = 257;

struct Sizes {
  double rows = 0;
  double columns = 0;
  double depth = 0;
  double input = 0;
};

Sizes sizes_of(const ir::Graph& graph, const ir::Node& product) {
  const auto elements = [&](ir::ValueId id) {
    return static_cast<double>(ir::volume(graph.values[id].shape).typical());
  };
  const std::optional<ir::Conv> conv = ir::as_conv(graph, product);
  const auto columns =
      static_cast<double>(conv ? conv->out_channels : ir::as_matmul(graph, product).value().n);
  return {.rows = elements(product.outputs[0]) / columns,
          .columns = columns,
          .depth = elements(product.inputs[1]) / columns,
          .input = elements(product.inputs[0])};
}

double time_in_floats(const Sizes& sizes, const Limits& limits) {
  const double elements = sizes.input + (sizes.columns * (sizes.rows + sizes.depth));
  return std::max(2 * sizes.rows * sizes.columns * sizes.depth / limits.matrix_operations_per_us,
                  2 * elements / limits.bytes_per_us);
}

class Neighbours {
 public:
  explicit Neighbours(const ir::Graph& graph) : graph_(graph), uses_(graph) {}

  /// Depthwise convolutions fuse with the products on both sides, which keeps their widest tensors on the
  /// chip.
  bool touches_grouped_conv(const ir::Node& product) const {
    return comes_from_groups(product.inputs[0], most_formulas) ||
           goes_to_groups(product.outputs[0], most_formulas);
  }

  /// Whether the step that computes `value` can quantize it on the way out.
  bool is_quantized_for_free(ir::ValueId value) const {
    const int producer = uses_.producer(value);
    if (producer < 0) return false;
    const auto is_product = [&](int reader) { return ir::is_product(graph_.nodes[reader]); };
    const auto is_from_groups = [&](ir::ValueId input) {
      const int source = uses_.producer(input);
      return source >= 0 && is_product(source) && touches_grouped_conv(graph_.nodes[source]);
    };
    return std::ranges::none_of(graph_.nodes[producer].inputs, is_from_groups);
  }

 private:
  /// A tail, and a gate after it.
  static constexpr int most_formulas = 2;

  bool has_groups(const ir::Node& node) const {
    const std::optional<ir::Conv> conv = ir::as_conv(graph_, node);
    return conv && conv->groups > 1;
  }

  bool comes_from_groups(ir::ValueId value, int formulas) const {
    if (uses_.producer(value) < 0) return false;
    const ir::Node& node = graph_.nodes[uses_.producer(value)];
    if (node.as<ir::Formula>() == nullptr || formulas == 0) return has_groups(node);
    return std::ranges::any_of(node.inputs,
                               [&](ir::ValueId input) { return comes_from_groups(input, formulas - 1); });
  }

  bool goes_to_groups(ir::ValueId value, int formulas) const {
    return std::ranges::any_of(uses_.consumers(value), [&](int reader) {
      const ir::Node& node = graph_.nodes[reader];
      if (node.as<ir::Formula>() == nullptr || formulas == 0) return has_groups(node);
      return goes_to_groups(node.outputs[0], formulas - 1);
    });
  }

  const ir::Graph& graph_;
  ir::Uses uses_;
};

}  // namespace

std::vector<int> faster_in_eight_bits(const ir::Graph& graph, std::vector<int> allowed,
                                      const Target& target) {
  // Elsewhere only generated kernels multiply in 8 bits.
  if (!target.is_hopper()) return {};
  const Neighbours neighbours(graph);
  std::erase_if(allowed, [&](int position) {
    const ir::Node& product = graph.nodes[position];
    return sizes_of(graph, product).rows < least_rows || neighbours.touches_grouped_conv(product);
  });
  double gain_us = 0;
  std::set<ir::ValueId> quantized;
  for (const int position : allowed) {
    const ir::Node& product = graph.nodes[position];
    const Sizes sizes = sizes_of(graph, product);
    gain_us += (saved_share * time_in_floats(sizes, target.limits)) - lost_us;
    if (quantized.insert(product.inputs[0]).second && !neighbours.is_quantized_for_free(product.inputs[0]))
      gain_us -= (2 * target.limits.launch_us) + (3 * sizes.input / target.limits.bytes_per_us);
  }
  return gain_us > 0 ? allowed : std::vector<int>{};
}

}  // namespace netrun::backend::cuda
