#include <algorithm>
#include <map>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/quantization.h"

namespace netrun::ir {
namespace {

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
  Shape shape = shape_of(parts[0].indices);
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
    if (body->op != Op::add) return sibling;
    const Expr& product = body->arguments[0];
    if (product->op != Op::read || product->operand != sibling.result) return sibling;
    const Expr& bias = body->arguments[1];
    std::set<Symbol> symbols = free_symbols(bias);
    symbols.erase(indices.back());
    if (!symbols.empty() || !is_safe_constant(graph_, constant_, bias)) return sibling;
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

Graph merge_matmuls(const Graph& graph) { return tidied(MatmulMerger(graph).run(), graph); }

}  // namespace netrun::ir
