// The definitions of raised calls. They compute what frontend/library/transformer.net does, which passes
// cannot reach.

#include <cmath>
#include <utility>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/editing.h"
#include "ir/passes/raise/parts.h"

namespace netrun::ir {
namespace {

using Indices = std::vector<Symbol>;

/// A definition being written. It computes in f32 at least.
class Definition {
 public:
  Definition(const Graph& outer, const std::vector<ValueId>& inputs, const std::vector<std::string>& names)
      : type_(outer.values[inputs[0]].type) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Value& value = outer.values[inputs[i]];
      graph_.inputs.push_back(
          {.name = names[i], .value = graph_.add_value({.type = value.type, .shape = value.shape})});
    }
  }

  Shape shape(ValueId value) const { return graph_.values[value].shape; }
  Expr number(double value) const { return literal(value, compute_type(type_)); }

  /// Axes of extent 1 broadcast.
  Expr at(ValueId value, const Indices& indices) const {
    const Value& stored = graph_.values[value];
    Shape subscripts;
    for (std::size_t axis = 0; axis < indices.size(); ++axis)
      subscripts.push_back(stored.shape[axis] == 1 ? 0 : Extent(indices[axis]));
    const Expr element = read(value, stored.type, subscripts);
    return is_float(stored.type) ? convert(element, compute_type(type_)) : element;
  }

  ValueId add(const Shape& shape, const std::function<Expr(const Indices&)>& element) {
    const Indices indices = make_indices(shape);
    return add_formula(graph_, {indices, element(indices)});
  }

  /// Reduces the last axis of `shape` to extent 1.
  ValueId add_row_reduction(Op op, Shape shape, const std::function<Expr(const Indices&)>& term) {
    const Symbol column = Symbol::index("k", std::exchange(shape.back(), 1));
    return add(shape, [&](Indices indices) {
      indices.back() = column;
      return reduce(op, {column}, term(indices));
    });
  }

  std::shared_ptr<const Graph> finish(const Shape& shape,
                                      const std::function<Expr(const Indices&)>& element) && {
    const ValueId result =
        add(shape, [&](const Indices& indices) { return convert(element(indices), type_); });
    graph_.outputs.push_back({.name = "output", .value = result});
    return std::make_shared<const Graph>(std::move(graph_));
  }

 private:
  Graph graph_;
  Type type_;
};

Expr unless_equal(const Expr& value, const Expr& special, const Expr& replacement) {
  return select(binary(Op::equal, value, special), replacement, value);
}

}  // namespace

Call attention_call(const Graph& graph, const std::vector<ValueId>& inputs, bool causal, double scale) {
  enum Input : std::uint8_t { queries, keys, values, mask };
  Definition the(graph, inputs, {"q", "k", "v", "mask"});
  const Expr hidden = the.number(-HUGE_VAL);
  Shape shape = the.shape(queries);
  const Symbol depth = Symbol::index("depth", std::exchange(shape.back(), the.shape(keys)[2]));
  const ValueId products = the.add(shape, [&](const Indices& i) {
    return reduce(Op::reduce_sum, {depth},
                  binary(Op::multiply, the.at(queries, {i[0], i[1], i[2], depth}),
                         the.at(keys, {i[0], i[1], i[3], depth})));
  });
  const ValueId scores = the.add(shape, [&](const Indices& i) {
    Expr score = binary(Op::multiply, the.at(products, i), the.number(scale));
    if (inputs.size() > mask) {
      const Expr entry = the.at(mask, i);
      score = entry->type == Type::boolean
                  ? select(entry, score, hidden)
                  : select(binary(Op::less_equal, entry, the.number(replacing_entry)), entry,
                           binary(Op::add, score, entry));
    }
    return causal ? select(binary(Op::less_equal, integer(i[3]), integer(i[2] + shape[3] - shape[2])), score,
                           hidden)
                  : score;
  });
  const ValueId peak =
      the.add_row_reduction(Op::reduce_max, shape, [&](const Indices& i) { return the.at(scores, i); });
  const ValueId powers = the.add(shape, [&](const Indices& i) {
    return unary(Op::exp, binary(Op::subtract, the.at(scores, i),
                                 unless_equal(the.at(peak, i), hidden, the.number(0))));
  });
  const ValueId total =
      the.add_row_reduction(Op::reduce_sum, shape, [&](const Indices& i) { return the.at(powers, i); });
  const Symbol key = Symbol::index("key", std::exchange(shape.back(), the.shape(values)[3]));
  const auto weighted = [&](const Indices& i) {
    const Expr term = binary(Op::multiply, the.at(powers, {i[0], i[1], i[2], key}),
                             the.at(values, {i[0], i[1], key, i[3]}));
    return binary(Op::divide, reduce(Op::reduce_sum, {key}, term),
                  unless_equal(the.at(total, i), the.number(0), the.number(1)));
  };
  return {.layer = "attention",
          .attributes = {{"causal", causal}, {"scale", scale}},
          .definition = std::move(the).finish(shape, weighted)};
}

Call layer_norm_call(const Graph& graph, const std::vector<ValueId>& inputs, const NormParts& parts) {
  Definition the(graph, inputs, {"x", parts.gain ? "gain" : "bias", "bias"});
  const Shape shape = the.shape(0);
  const auto mean = [&](ValueId sum, const Indices& i) {
    return binary(Op::divide, the.at(sum, i), the.number(static_cast<double>(shape.back().value())));
  };
  const ValueId sum =
      the.add_row_reduction(Op::reduce_sum, shape, [&](const Indices& i) { return the.at(0, i); });
  const ValueId centred =
      the.add(shape, [&](const Indices& i) { return binary(Op::subtract, the.at(0, i), mean(sum, i)); });
  const ValueId squares = the.add_row_reduction(Op::reduce_sum, shape, [&](const Indices& i) {
    const Expr difference = the.at(centred, i);
    return binary(Op::multiply, difference, difference);
  });
  const auto normalized = [&](const Indices& i) {
    const Expr deviation = unary(Op::sqrt, binary(Op::add, mean(squares, i), the.number(parts.epsilon)));
    Expr y = binary(Op::divide, the.at(centred, i), deviation);
    if (parts.gain) y = binary(Op::multiply, y, the.at(1, {i.back()}));
    return parts.bias ? binary(Op::add, y, the.at(parts.gain ? 2 : 1, {i.back()})) : y;
  };
  return {.layer = "layer_norm",
          .attributes = {{"eps", parts.epsilon}},
          .definition = std::move(the).finish(shape, normalized)};
}

}  // namespace netrun::ir
