// Formulas against a plain walk over the expression, one element at a time. All values are small integers,
// which every order of summing gets exactly right.

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "ir/evaluator.h"
#include "ir/pack.h"
#include "ir/passes/passes.h"
#include "ir/printer.h"
#include "tests/evaluator/products.h"

namespace netrun::ir::test {
namespace {

class Walker {
 public:
  explicit Walker(const std::vector<Tensor>& operands) {
    for (const Tensor& operand : operands) operands_.push_back(operand.to(Type::f64));
  }

  /// Throws `std::out_of_range` for a failed check.
  std::vector<double> all(const Formula& formula) {
    std::vector<double> results;
    for_each(formula.indices, [&] { results.push_back(walk(*formula.body)); });
    return results;
  }

 private:
  void for_each(std::span<const Symbol> indices, const std::function<void()>& body) {
    if (indices.empty()) return body();
    const std::int64_t extent = walk(indices[0].extent());
    bound_.emplace_back(&indices[0], 0);
    for (; bound_.back().second < extent; ++bound_.back().second) for_each(indices.subspan(1), body);
    bound_.pop_back();
  }

  std::int64_t walk(const Factor& factor) {
    if (factor.symbol) {
      std::size_t depth = bound_.size() - 1;
      while (*bound_[depth].first != *factor.symbol) --depth;
      return bound_[depth].second;
    }
    const std::int64_t a = walk(factor.left);
    const std::int64_t b = walk(factor.right);
    if (factor.kind == Factor::Kind::minimum) return std::min(a, b);
    if (factor.kind == Factor::Kind::maximum) return std::max(a, b);
    const std::int64_t remainder = ((a % b) + b) % b;
    return factor.kind == Factor::Kind::floor_mod ? remainder : (a - remainder) / b;
  }

  std::int64_t walk(const Extent& extent) {
    std::int64_t sum = extent.offset();
    for (const Term& term : extent.terms()) {
      std::int64_t product = term.coefficient;
      for (const Factor& factor : term.factors) product *= walk(factor);
      sum += product;
    }
    return sum;
  }

  double walk_read(const ExprNode& read) {
    const Tensor& tensor = operands_[read.operand];
    std::int64_t position = 0;
    for (std::size_t axis = 0; axis < read.arguments.size(); ++axis) {
      position = (position * tensor.shape()[axis]) + static_cast<std::int64_t>(walk(*read.arguments[axis]));
    }
    return reinterpret_cast<const double*>(tensor.data())[position];
  }

  double walk(const ExprNode& expr) {
    const auto argument = [&](int i) { return walk(*expr.arguments[i]); };
    if (expr.op == Op::literal) return expr.number;
    if (expr.op == Op::integer) return static_cast<double>(walk(expr.extent));
    if (expr.op == Op::read) return walk_read(expr);
    if (expr.op == Op::select) return argument(argument(0) != 0 ? 1 : 2);
    if (is_reduction(expr.op)) {
      const bool sums = expr.op == Op::reduce_sum;
      double total = sums ? 0 : -HUGE_VAL;
      for_each(expr.indices, [&] { total = sums ? total + argument(0) : std::max(total, argument(0)); });
      return total;
    }
    const double a = argument(0);
    if (expr.op == Op::convert) return a;
    if (expr.op == Op::checked_index) {
      if (a < 0 || a >= static_cast<double>(expr.extent.value())) throw std::out_of_range("index");
      return a;
    }
    const double b = argument(1);
    if (expr.op == Op::add) return a + b;
    if (expr.op == Op::multiply) return a * b;
    if (expr.op == Op::minimum) return std::min(a, b);
    if (expr.op == Op::less) return a < b ? 1 : 0;
    if (expr.op == Op::less_equal) return a <= b ? 1 : 0;
    if (expr.op == Op::bit_and) return a * b;
    throw std::logic_error("no walk for this operation");
  }

  std::vector<Tensor> operands_;
  std::vector<std::pair<const Symbol*, std::int64_t>> bound_;
};

/// Random expressions with guards, gathers, reductions within reductions, and parts that several share.
class Generator {
 public:
  explicit Generator(int seed) : builder(seed), random_(builder.random) {
    for (const Type type : {Type::f32, Type::f16, Type::i32})
      builder.input(type, random_shape(random_.below(4), 7));
    Shape shape = random_shape(random_.below(4), 6);
    // Some axes are longer than a row.
    if (seed % 16 == 0) shape = {2, 1030 + random_.below(20)};
    builder.finish({builder.formula(shape, [&](const Subscripts& i) {
      indices_ = i;
      return expression(4);
    })});
  }

  Builder builder;

 private:
  Shape random_shape(int rank, int longest) {
    Shape shape;
    while (std::ssize(shape) < rank) shape.emplace_back(random_.between(1, longest));
    return shape;
  }

  Extent index() { return indices_.empty() ? Extent(1) : indices_[random_.below(indices_.size())]; }

  Extent position() {
    Extent first = index();
    const int kind = random_.below(6);
    if (kind == 0) return floor_div(first, random_.between(2, 3));
    if (kind == 1) return first * index();
    if (kind == 2) return (first * random_.between(-1, 2)) + index() - 1;
    return first;
  }

  Expr element(int depth) {
    const ValueId input = random_.below(3);
    Expr guard = literal(1, Type::boolean);
    std::vector<Expr> subscripts;
    for (const Extent& extent : builder.shape(input)) {
      const Extent at = position();
      const int kind = random_.below(12);
      if (kind == 0 && depth > 0) {
        subscripts.push_back(convert(element(depth - 1), Type::i64));
      } else if (kind < 6) {
        subscripts.push_back(integer(floor_mod(at, extent)));
      } else {
        subscripts.push_back(integer(at));
        guard = binary(Op::bit_and, guard, inside(at, extent));
      }
    }
    const Expr value = read(input, builder.type(input), builder.shape(input), subscripts);
    return select(guard, convert(value, Type::f32), literal(1, Type::f32));
  }

  Expr reduction(int depth) {
    const std::size_t outer_indices = indices_.size();
    const std::size_t outer_parts = parts_.size();
    const bool sums = random_.below(3) > 0;
    std::vector<Symbol> indices;
    for (int count = 1 + random_.below(2); count > 0; --count) {
      const bool ragged = sums && random_.below(6) == 0;
      indices.push_back(Symbol::index("k", ragged ? floor_mod(index(), 4) : random_.between(2, 4)));
    }
    indices_.insert(indices_.end(), indices.begin(), indices.end());
    const Expr body = expression(depth - 2);
    indices_.resize(outer_indices);
    parts_.resize(outer_parts);
    return reduce(sums ? Op::reduce_sum : Op::reduce_max, indices, body);
  }

  Expr expression(int depth) {
    if (!parts_.empty() && random_.below(5) == 0) return parts_[random_.below(parts_.size())];
    const int kind = depth <= 0 ? 0 : random_.below(8);
    if (kind == 0) return parts_.emplace_back(element(1));
    if (kind <= 2) return parts_.emplace_back(reduction(depth));
    const Expr a = expression(depth - 1);
    if (kind == 3) return parts_.emplace_back(multiply(a, element(0)));
    const Expr b = expression(depth - 1);
    if (kind <= 5) return parts_.emplace_back(binary(kind == 4 ? Op::add : Op::minimum, a, b));
    const Expr condition =
        kind == 6 ? less(position(), 2) : binary(Op::less, element(0), literal(1, Type::f32));
    return parts_.emplace_back(select(condition, a, b));
  }

  Random& random_;
  Subscripts indices_;
  std::vector<Expr> parts_;
};

Tensor small_integers(Random& random, const Value& value) {
  return random.tensor(Type::i32, values(value.shape), 0, 3).to(value.type);
}

/// Runs the graph's last node on random operands in random layouts. Returns false if both sides fault.
bool check_last_formula(const Graph& graph, Random& random) {
  const Node& node = graph.nodes.back();
  INFO(to_string(graph));
  std::vector<Value> inputs;
  std::vector<Tensor> tensors;
  std::vector<Tensor> buffers;
  std::vector<const void*> addresses;
  for (const ValueId id : node.inputs) {
    inputs.push_back(graph.values[id]);
    inputs.back().layout = random_layout(random, inputs.back().shape.size());
    tensors.push_back(small_integers(random, inputs.back()));
    addresses.push_back(buffers.emplace_back(pack(tensors.back(), inputs.back().layout)).data());
  }
  Value output = graph.values[node.outputs[0]];
  output.layout = random_layout(random, output.shape.size());
  const Tensor buffer(output.type, {storage_size(output.layout, output.shape).value()});
  const CompiledFormula compiled(*node.as<Formula>(), inputs, output);
  try {
    const std::vector<double> expected = Walker(tensors).all(*node.as<Formula>());
    compiled.run(addresses, buffer.data());
    CHECK(numbers(unpack(buffer, output.layout, values(output.shape))) == expected);
    return true;
  } catch (const std::out_of_range&) {
    CHECK_THROWS_AS(compiled.run(addresses, buffer.data()), IndexFault);
    return false;
  }
}

TEST_CASE("random formulas give the walker's values, and fault when it does") {
  constexpr int seeds = 600;
  int faults = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Generator generator(seed);
    faults += check_last_formula(generator.builder.graph, generator.builder.random) ? 0 : 1;
  }
  CHECK(faults > 10);
  CHECK(faults < seeds / 3);
}

TEST_CASE("convolutions and matmuls give the walker's values") {
  for (int seed = 0; seed < 80; ++seed) {
    CAPTURE(seed);
    Builder builder(seed);
    const Type type = seed % 4 < 2 ? Type::f32 : Type::f16;
    const ValueId y = seed % 2 == 0 ? random_conv(builder, type) : random_matmul(builder, type);
    CHECK(check_last_formula(inline_calls(builder.finish({y}), keep_none), builder.random));
  }
}

}  // namespace
}  // namespace netrun::ir::test
