// With y = (x - mean) * scale * gain + bias, where mean and scale belong to a row,
//   y W = (x V - mean * sum(V)) * scale + bias W,   for V = gain W less any constant in each column.
// That constant is taken to be the column's mean, so that x V stays small however large the mean of x is.
// sum(V) is then only what rounding V has left, and subtracting it makes the result as good as the norm's.

#include <algorithm>
#include <map>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/arithmetic.h"
#include "ir/passes/constants.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

/// What folding saves is a step's latency. On more elements than this, the longer tails cost as much.
constexpr std::int64_t most_elements = std::int64_t{1} << 20;

Expr squared(const Expr& a) { return times(a, a); }
Expr over(const Expr& a, std::int64_t count) { return times(a, f32_literal(1 / static_cast<double>(count))); }

Expr sum_over(const Extent& count, const std::function<Expr(const Symbol&)>& term) {
  const Symbol index = Symbol::index("k", count);
  return reduce(Op::reduce_sum, {index}, term(index));
}

/// The first or the second, by the last index of a formula.
Formula pair_formula(const std::vector<Symbol>& indices, const Expr& first, const Expr& second) {
  return {indices, select(binary(Op::equal, integer(indices.back()), integer(0)), first, second)};
}

ValueId add_statistics(Graph& graph, ValueId x, const Node& origin) {
  const Type type = graph.values[x].type;
  Shape shape = graph.values[x].shape;
  shape.back() = floor_div(shape.back(), statistics_chunk);
  shape.emplace_back(2);
  const std::vector<Symbol> indices = make_indices(shape);
  const std::vector<Symbol> chunk(indices.begin(), indices.end() - 1);
  const auto element = [&](const Symbol& k) {
    return to_f32(read(0, type, with_last(chunk, chunk.back() * statistics_chunk + k)));
  };
  const Expr sum = sum_over(statistics_chunk, element);
  const Expr spread = sum_over(statistics_chunk, [&](const Symbol& k) {
    return squared(minus(element(k), over(sum, statistics_chunk)));
  });
  return add_call(graph, {.layer = "row_statistics"}, {x}, pair_formula(indices, sum, spread), origin);
}

ValueId add_moments(Graph& graph, ValueId statistics, double epsilon, const Node& origin) {
  Shape shape = graph.values[statistics].shape;
  const Extent chunks = shape[shape.size() - 2];
  const std::int64_t width = chunks.value() * statistics_chunk;
  shape.erase(shape.end() - 2);
  const std::vector<Symbol> indices = make_indices(shape);
  const auto entry = [&](const Symbol& chunk, int which) {
    std::vector<Extent> subscripts = with_last(indices, chunk);
    subscripts.emplace_back(which);
    return read(0, Type::f32, subscripts);
  };
  const Expr mean = over(sum_over(chunks, [&](const Symbol& chunk) { return entry(chunk, 0); }), width);
  const Expr spread = sum_over(chunks, [&](const Symbol& chunk) {
    const Expr offset = minus(over(entry(chunk, 0), statistics_chunk), mean);
    return plus(entry(chunk, 1), times(squared(offset), f32_literal(statistics_chunk)));
  });
  // A row of one value has only rounding errors to scale. Any other row of 16-bit floats varies far more than
  // this.
  const Expr variance = over(spread, width);
  const Expr varies = binary(Op::less, times(squared(mean), f32_literal(0x1p-40)), variance);
  const Expr scale = select(
      varies, binary(Op::divide, f32_literal(1), unary(Op::sqrt, plus(variance, f32_literal(epsilon)))),
      f32_literal(0));
  return add_call(graph, {.layer = "row_moments", .attributes = {{"eps", epsilon}}}, {statistics},
                  pair_formula(indices, mean, scale), origin);
}

/// Rewrites the readers of one norm. Each gets moments of its own, which it can then work out for itself.
class Dissolver {
 public:
  Dissolver(Graph& graph, const LayerNorm& norm, const Node& call)
      : graph_(graph),
        norm_(norm),
        origin_{.locations = call.locations, .name = call.name, .metadata = call.metadata},
        type_(graph.values[norm.input].type),
        statistics_(add_statistics(graph, norm.input, origin_)) {}

  /// Returns the new kernel.
  ValueId rewrite_matmul(int position, const Projection& projection) {
    const Node origin = graph_.nodes[position];
    const std::vector<Symbol>& at = projection.kernel.indices;
    const Extent width = at[1].extent();
    const auto weight = [&](const Symbol& k) {
      return to_f32(element_at(projection.kernel, std::vector<Extent>{at[0], k}));
    };
    const auto gained = [&](const Symbol& k) { return with_gain(weight(k), k); };
    const auto add_columns = [&](const Expr& body) {
      return add_formula(graph_, formula_over({at[0]}, body), origin);
    };

    const ValueId means = add_columns(over(sum_over(width, gained), width.value()));
    const Expr centred = cast(minus(gained(at[1]), read_at(means, Type::f32, {at[0]})), type_);
    const ValueId kernel = add_formula(graph_, formula_over(at, centred), origin);
    const ValueId sums = add_columns(
        sum_over(width, [&](const Symbol& k) { return to_f32(read_at(kernel, type_, {at[0], k})); }));

    // Before its row's scale, a sum may be too large for the norm's type.
    const ValueId product = add_matmul(graph_, norm_.input, kernel, origin, Type::f32);
    Formula result = conversion_of(graph_, product, Type::f32);
    const Symbol& column = result.indices.back();
    result.body = convert(normalized(result, read_at(sums, Type::f32, {column})), type_);
    if (norm_.bias) {
      const ValueId shifts = add_columns(sum_over(width, [&](const Symbol& k) {
        return times(weight(k), to_f32(read_at(*norm_.bias, type_, {k})));
      }));
      result.body = plus(result.body, convert(read_at(shifts, Type::f32, {column}), type_));
    }
    close_formula(graph_.nodes[position], result);
    return kernel;
  }

  void rewrite_tail(int position) {
    Formula y = conversion_of(graph_, norm_.input, Type::f32);
    y.body = convert(with_gain(normalized(y, f32_literal(1)), y.indices.back()), type_);
    if (norm_.bias) y.body = plus(y.body, read_at(*norm_.bias, type_, {y.indices.back()}));
    const ValueId own = add_formula(graph_, y, origin_);
    std::ranges::replace(graph_.nodes[position].inputs, norm_.output, own);
  }

 private:
  Expr with_gain(const Expr& value, const Symbol& k) const {
    return norm_.gain ? times(value, to_f32(read_at(*norm_.gain, type_, {k}))) : value;
  }

  /// (value - mean * share) * scale
  Expr normalized(const Formula& value, const Expr& share) {
    const ValueId moments = add_moments(graph_, statistics_, norm_.epsilon, origin_);
    const auto moment = [&](int which) { return read(moments, Type::f32, with_last(value.indices, which)); };
    return times(minus(value.body, times(moment(0), share)), moment(1));
  }

  Graph& graph_;
  LayerNorm norm_;
  Node origin_;
  Type type_;
  ValueId statistics_;
};

class NormFolder {
 public:
  /// The norms that the matmuls at the positions in `excluded` read stay as they are.
  NormFolder(const Graph& graph, std::set<int> excluded)
      : old_(graph),
        graph_(graph),
        uses_(graph),
        constant_(constant_values(graph)),
        excluded_(std::move(excluded)) {
    std::multimap<int, Node, std::greater<>> statistics;
    for (const Node& node : old_.nodes) {
      const std::optional<LayerNorm> norm = as_layer_norm(old_, node);
      if (!norm || !can_fold(*norm)) continue;
      Dissolver dissolver(graph_, *norm, node);
      statistics.emplace(uses_.producer(norm->input), std::move(graph_.nodes.back()));
      graph_.nodes.pop_back();
      for (const int reader : uses_.consumers(norm->output)) {
        if (const auto projection = projection_at(reader)) {
          kernels_.emplace(reader, dissolver.rewrite_matmul(reader, *projection));
        } else {
          dissolver.rewrite_tail(reader);
        }
      }
    }
    // Straight after its input, so that one step can compute both.
    for (auto& [position, node] : statistics)
      graph_.nodes.insert(graph_.nodes.begin() + position + 1, std::move(node));
    sort_nodes(graph_);
  }

  const Graph& graph() const { return graph_; }
  /// By the position that each matmul had.
  const std::map<int, ValueId>& kernels() const { return kernels_; }

 private:
  std::optional<Projection> projection_at(int position) const {
    return position < 0 ? std::nullopt : as_projection(old_, constant_, old_.nodes[position]);
  }

  bool is_tail(int position) const {
    if (position < 0) return false;
    const Node& node = old_.nodes[position];
    const auto is_product = [&](ValueId input) {
      return projection_at(uses_.producer(input)) && uses_.consumers(input).size() == 1 &&
             !uses_.is_output(input) && reads_only_in_place(old_, node, input);
    };
    return node.as<Formula>() != nullptr && std::ranges::any_of(node.inputs, is_product) &&
           !has_reduction(node.as<Formula>()->body);
  }

  bool can_fold(const LayerNorm& norm) const {
    // Without an epsilon a row of one value gives NaN, which its scale of 0 would hide.
    if (static_cast<float>(norm.epsilon) <= 0) return false;
    const Value& x = old_.values[norm.input];
    const auto is_constant = [&](std::optional<ValueId> part) { return !part || constant_[*part]; };
    if ((x.type != Type::f16 && x.type != Type::bf16) || !x.shape.back().divisible_by(statistics_chunk) ||
        !is_constant(norm.gain) || !is_constant(norm.bias) || uses_.is_output(norm.output) ||
        x.shape.back().uses_dimensions() || volume(x.shape).typical() > most_elements)
      return false;
    const auto can_apply = [&](int reader) {
      if (projection_at(reader)) return !excluded_.contains(reader);
      return is_tail(reader) && reads_only_in_place(old_, old_.nodes[reader], norm.output);
    };
    const int producer = uses_.producer(norm.input);
    const std::vector<int>& readers = uses_.consumers(norm.output);
    return (is_tail(producer) || projection_at(producer)) && std::ranges::all_of(readers, can_apply) &&
           std::ranges::any_of(readers, [&](int reader) { return projection_at(reader).has_value(); });
  }

  const Graph& old_;
  Graph graph_;
  Uses uses_;
  std::vector<bool> constant_;
  std::set<int> excluded_;
  std::map<int, ValueId> kernels_;
};

/// Moves the constant terms of each sum to its end, where they become one bias.
Expr with_biases_gathered(const std::vector<bool>& constant, const Expr& body) {
  return rewrite(body, [&](const Expr& sum) {
    if (sum->op != Op::add || !is_float(sum->type)) return sum;
    Expr varying;
    Expr bias;
    const auto add_term = [&](const Expr& term) {
      accumulate(reads_only_constants(constant, term) ? bias : varying, term);
    };
    for (const Expr& side : sum->arguments) {
      if (side->op == Op::add && reads_only_constants(constant, side->arguments[1])) {
        add_term(side->arguments[0]);
        add_term(side->arguments[1]);
      } else {
        add_term(side);
      }
    }
    return varying && bias ? plus(varying, bias) : sum;
  });
}

void gather_biases(Graph& graph) {
  const Uses uses(graph);
  const std::vector<bool> constant = constant_values(graph);
  const auto is_moments = [&](ValueId value) {
    return uses.producer(value) >= 0 && as_row_moments(graph, graph.nodes[uses.producer(value)]);
  };
  for (Node& node : graph.nodes) {
    if (node.as<Formula>() == nullptr || std::ranges::none_of(node.inputs, is_moments)) continue;
    const Formula formula = open_formula(node);
    close_formula(node, {formula.indices, with_biases_gathered(constant, formula.body)});
  }
}

}  // namespace

Graph fold_norms(const Graph& graph) {
  const NormFolder all(graph, {});
  if (all.kernels().empty()) return remove_dead_nodes(graph);
  const std::set<int> spoilt = spoilt_kernels(all.graph(), all.kernels());
  Graph result = remove_dead_nodes(spoilt.empty() ? all.graph() : NormFolder(graph, spoilt).graph());
  result = fuse_formulas(result);
  gather_biases(result);
  return result;
}

}  // namespace netrun::ir
