#include "ir/verifier.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <stdexcept>
#include <unordered_set>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/guards.h"
#include "ir/primitives.h"

namespace netrun::ir {
namespace {

void require(bool holds, std::string_view fault) {
  if (!holds) throw std::logic_error(std::string(fault));
}

std::size_t arity(const ExprNode& node) {
  if (node.op == Op::literal || node.op == Op::integer) return 0;
  if (node.op == Op::read) return node.arguments.size();
  if (node.op == Op::select) return 3;
  return is_binary(node.op) ? 2 : 1;
}

bool has_right_types(const ExprNode& node) {
  const auto all_are = [&](Type type, std::size_t first = 0) {
    return std::all_of(node.arguments.begin() + static_cast<std::ptrdiff_t>(first), node.arguments.end(),
                       [type](const Expr& argument) { return argument->type == type; });
  };
  if (node.op == Op::literal) return node.type != Type::i64;
  if (node.op == Op::integer || node.op == Op::checked_index)
    return node.type == Type::i64 && all_are(Type::i64);
  if (node.op == Op::read) return all_are(Type::i64);
  if (node.op == Op::select) return node.arguments[0]->type == Type::boolean && all_are(node.type, 1);
  if (node.op == Op::cast || node.op == Op::convert) return true;
  if (is_comparison(node.op)) return node.type == Type::boolean && all_are(node.arguments[0]->type);
  return all_are(node.type);
}

void verify_layout(const Layout& layout, int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  require(layout.order.empty() ||
              std::is_permutation(layout.order.begin(), layout.order.end(), axes.begin(), axes.end()),
          "a layout's order is not a permutation of the axes");
  for (const auto& [axis, size] :
       {std::pair(layout.vector_axis, layout.lanes), {layout.row_axis, layout.row_multiple}}) {
    require(axis == -1 ? size == 1 : axis >= 0 && axis < rank && size >= 1,
            "a layout pads an axis that it cannot");
  }
}

void verify_port(const Port& port, const Value& value) {
  require(!port.formats.empty(), "a port allows no format");
  require(!port.is_broadcast || (!value.shape.empty() && value.shape[0] == 1),
          "a broadcast port holds more than one item");
  require(!port.contents || (is_integer(value.type) && volume(value.shape) == std::ssize(*port.contents)),
          "a shape tensor's contents do not suit it");
}

bool may_be_equal(const Value& a, const Value& b) { return a.type == b.type && may_equal(a.shape, b.shape); }

bool match(std::span<const Value> a, std::span<const Value> b) {
  return std::ranges::equal(a, b, may_be_equal);
}

std::vector<Value> values_of(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<Value> values;
  for (const ValueId id : ids) values.push_back(graph.values[id]);
  return values;
}

std::vector<Value> values_of(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<Value> values;
  for (const Port& port : ports) values.push_back(graph.values[port.value]);
  return values;
}

/// Follows a formula at one point of its index space, looking for a read that is out of range.
class Probe {
 public:
  /// Bit n of `corner` picks the end of the range for the nth symbol.
  Probe(std::span<const Value* const> operands, std::uint64_t corner)
      : operands_(operands), corner_(corner) {}

  void run(const Graph& top, const Formula& formula) try {
    for (const Dimension& dimension : top.dimensions) choose(dimension.symbol, dimension.symbol.range());
    for (const Check& check : top.checks) {
      if (!decide(check.condition).value_or(false)) return;
    }
    if (choose(formula.indices)) follow(formula.body);
  } catch (const Error&) {
    return;  // These dimensions overflow or divide by zero, so they are refused when they are set.
  }

 private:
  void choose(const Symbol& symbol, Interval range) {
    point_.insert_or_assign(symbol, ((corner_ >> (point_.size() % 64)) & 1) != 0 ? range.max : range.min);
  }

  /// False if they span nothing.
  bool choose(const std::vector<Symbol>& indices) {
    return std::all_of(indices.begin(), indices.end(), [&](const Symbol& index) {
      const std::int64_t extent = index.extent().substitute(point_).value();
      if (extent > 0 && !point_.contains(index)) choose(index, {0, extent - 1});
      return extent > 0;
    });
  }

  std::optional<bool> decide(const Expr& condition) const {
    const Expr value = substitute(condition, point_);
    return value->op == Op::literal ? std::optional(value->number != 0) : std::nullopt;
  }

  void follow(const Expr& node) {
    if (!seen_.insert(node.get()).second || !choose(node->indices)) return;
    if (node->op == Op::read) check_read(*node);
    const auto taken = node->op == Op::select ? decide(node->arguments[0]) : std::nullopt;
    for (std::size_t i = 0; i < node->arguments.size(); ++i) {
      if (!taken || i != (*taken ? 2 : 1)) follow(node->arguments[i]);
    }
  }

  void check_read(const ExprNode& read) const {
    for (std::size_t axis = 0; axis < read.arguments.size(); ++axis) {
      const ExprNode& subscript = *read.arguments[axis];
      const std::int64_t value = subscript.extent.substitute(point_).value();
      const std::int64_t extent = operands_[read.operand]->shape[axis].substitute(point_).value();
      if (subscript.op == Op::checked_index) {
        require(value <= extent, "an index is checked against more than its axis holds");
      } else if (value < 0 || value >= extent) {
        throw std::logic_error(fmt::format("a read is out of range: {} on an axis of {}", value, extent));
      }
    }
  }

  std::span<const Value* const> operands_;
  std::uint64_t corner_;
  Substitution point_;
  std::unordered_set<const ExprNode*> seen_;
};

class Verifier {
 public:
  explicit Verifier(const Graph& top) : top_(top) {}

  void run() {
    std::set<std::string> names;
    for (const Dimension& dimension : top_.dimensions) {
      const Interval range = dimension.symbol.range();
      require(!dimension.symbol.is_index() && range.min <= range.max, "a dimension has no range");
      require(names.insert(dimension.symbol.name()).second, "two dimensions have one name");
      for (const std::int64_t tuned : dimension.tuned) {
        require(tuned >= range.min && tuned <= range.max, "a dimension is tuned outside its range");
      }
      dimensions_.insert(dimension.symbol);
    }
    scope_.dimensions = top_.dimensions;
    for (const Symbol& symbol : measured_symbols(top_)) {
      require(!symbol.is_index() && symbol.range().min >= 0 && symbol.range().min <= symbol.range().max,
              "a measured extent has no range");
      require(names.insert(symbol.name()).second, "two dimensions have one name");
      dimensions_.insert(symbol);
      scope_.dimensions.push_back({symbol});
    }
    verify_body(top_);
    for (const Port& port : top_.outputs) {
      if (!port.alias) continue;
      require(*port.alias >= 0 && *port.alias < std::ssize(top_.inputs) &&
                  may_be_equal(top_.values[port.value], top_.values[top_.inputs[*port.alias].value]),
              "an output does not suit the input that it aliases");
    }
  }

 private:
  /// Its checks hold while it is verified.
  void verify_body(const Graph& graph) {
    for (const Check& check : graph.checks) {
      verify_expr(check.condition, {}, {});
      require(check.condition->type == Type::boolean, "a check is not boolean");
      scope_.checks.push_back(check);
    }
    verify_graph(graph);
    scope_.checks.resize(scope_.checks.size() - graph.checks.size());
  }

  void verify_graph(const Graph& graph) {
    for (const Value& value : graph.values) {
      verify_shape(value.shape);
      for (const Extent& extent : value.shape) require(extent.bounds().max >= 0, "an extent is negative");
      verify_layout(value.layout, static_cast<int>(value.shape.size()));
    }
    std::set<ValueId> defined;
    const auto define = [&](ValueId id) {
      require(id >= 0 && id < static_cast<ValueId>(graph.values.size()), "a value does not exist");
      require(defined.insert(id).second, "a value is defined twice");
    };
    for (const Port& port : graph.inputs) define(port.value);
    for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
      const Node& node = graph.nodes[position];
      try {
        for (const ValueId id : node.inputs)
          require(defined.contains(id), "a value is read before it is defined");
        for (const ValueId id : node.outputs) define(id);
        verify_node(graph, node);
      } catch (const std::logic_error& error) {
        throw std::logic_error(fmt::format("node {}: {}", position, error.what()));
      }
    }
    for (const Port& port : graph.outputs) require(defined.contains(port.value), "an output is not defined");
    require(defined.size() == graph.values.size(), "a value is never defined");
    for (const Port& port : graph.inputs) verify_port(port, graph.values[port.value]);
    for (const Port& port : graph.outputs) verify_port(port, graph.values[port.value]);
  }

  void verify_shape(const Shape& shape) const {
    for (const Extent& extent : shape) {
      for (const Symbol& symbol : extent.symbols()) {
        require(dimensions_.contains(symbol), "an extent uses a symbol that is not a dimension");
      }
    }
  }

  void verify_node(const Graph& graph, const Node& node) {
    if (const auto* call = node.as<Call>()) return verify_call(graph, node, *call);
    require(!node.outputs.empty(), "a node has no output");
    if (node.as<Primitive>() != nullptr)
      return require(has_right_operands(graph, node), "a primitive has the wrong operands");
    if (const auto* branch = node.as<Branch>()) return verify_branch(graph, node, *branch);
    if (const auto* loop = node.as<Loop>()) return verify_loop(graph, node, *loop);
    if (const auto* stage = node.as<Stage>()) return verify(*stage->body);
    if (node.as<Measure>() != nullptr) {
      const std::vector<Value> count{{.type = Type::i64}};
      return require(
          match(values_of(graph, node.inputs), count) && match(values_of(graph, node.outputs), count),
          "what is measured is not one i64");
    }
    require(node.outputs.size() == 1, "a constant or formula needs one output");
    const Value& output = graph.values[node.outputs[0]];
    if (const auto* formula = node.as<Formula>()) {
      std::vector<const Value*> operands;
      for (const ValueId id : node.inputs) operands.push_back(&graph.values[id]);
      return verify_formula(*formula, operands, output);
    }
    const Tensor& tensor = node.as<Constant>()->tensor;
    require(node.inputs.empty(), "a constant has inputs");
    require(tensor.type() == output.type && to_shape(tensor.shape()) == output.shape,
            "a constant differs from its value in type or shape");
  }

  void verify_inner(const Graph& body, const std::vector<Value>& inputs, const std::vector<Value>& outputs) {
    require(body.dimensions.empty(), "a body has dimensions");
    verify_body(body);
    require(match(values_of(body, body.inputs), inputs) && match(values_of(body, body.outputs), outputs),
            "a node does not match the ports of its body");
  }

  void verify_branch(const Graph& graph, const Node& node, const Branch& branch) {
    const std::vector<Value> inputs = values_of(graph, node.inputs);
    const Value flag{.type = Type::boolean};
    const bool on_data = branch.condition->op == Op::read;
    require(!on_data || (!inputs.empty() && may_be_equal(inputs[0], flag)), "a branch has no condition");
    verify_expr(branch.condition, std::vector(on_data ? 1 : 0, &flag), {});
    require(branch.condition->type == Type::boolean, "a branch's condition is not boolean");
    for (const auto& body : graphs_in(node)) verify_inner(*body, inputs, values_of(graph, node.outputs));
  }

  void verify_loop(const Graph& graph, const Node& node, const Loop& loop) {
    std::vector<Value> inputs = values_of(graph, node.inputs);
    std::vector<Value> outputs = values_of(graph, node.outputs);
    const auto carried = static_cast<std::size_t>(loop.carried);
    require(carried <= std::min(inputs.size(), outputs.size()) &&
                match(std::span(inputs).first(carried), std::span(outputs).first(carried)),
            "a loop's carried values do not pair up");
    require(loop.is_conditional ? carried > 0 && may_be_equal(inputs[0], {.type = Type::boolean})
                                : loop.count.has_value(),
            "a loop has no end");
    verify_shape({loop.count.value_or(0)});
    for (Value& stack : std::span(outputs).subspan(carried)) {
      require(!stack.shape.empty() && stack.shape[0] == loop.count, "a stack lacks a row for each round");
      stack.shape.erase(stack.shape.begin());
    }
    inputs.push_back({.type = Type::i64});
    verify_inner(*loop.body, inputs, outputs);
  }

  void verify_call(const Graph& graph, const Node& node, const Call& call) {
    require(call.definition != nullptr, "a call has no definition");
    const Graph& definition = *call.definition;
    require(definition.dimensions.empty() && definition.checks.empty(),
            "a definition has dimensions or checks");
    if (verified_.insert(&definition).second) verify_graph(definition);
    require(match(values_of(graph, node.inputs), values_of(definition, definition.inputs)) &&
                match(values_of(graph, node.outputs), values_of(definition, definition.outputs)),
            "a call does not match the ports of its definition");
    verify_shape(extents_in(call.attributes));
  }

  void verify_formula(const Formula& formula, std::span<const Value* const> operands,
                      const Value& output) const {
    require(
        std::ranges::all_of(formula.indices, &Symbol::is_index) && shape_of(formula.indices) == output.shape,
        "a formula's indices do not span its output");
    const std::set<Symbol> indices(formula.indices.begin(), formula.indices.end());
    require(indices.size() == formula.indices.size(), "a formula repeats an index");
    verify_expr(formula.body, operands, indices);
    require(formula.body->type == output.type, "a formula's body is not of its output's type");
    if (!any_node(formula.body, [&](const ExprNode& node) { return needs_probing(node, operands); })) return;

    constexpr int random_corners = 14;
    std::mt19937_64 random;  // With its default seed, so that the verdict on a graph never varies.
    for (const std::uint64_t corner : {std::uint64_t{0}, ~std::uint64_t{0}})
      Probe(operands, corner).run(scope_, formula);
    for (int i = 0; i < random_corners; ++i) Probe(operands, random()).run(scope_, formula);
  }

  static bool needs_probing(const ExprNode& node, std::span<const Value* const> operands) {
    for (std::size_t axis = 0; node.op == Op::read && axis < node.arguments.size(); ++axis) {
      const ExprNode& subscript = *node.arguments[axis];
      const Extent& extent = operands[node.operand]->shape[axis];
      if (subscript.op == Op::integer && !provably_in_range(subscript.extent, extent, {})) return true;
      if (subscript.op == Op::checked_index && subscript.extent != extent) return true;
    }
    return false;
  }

  void verify_expr(const Expr& root, std::span<const Value* const> operands,
                   const std::set<Symbol>& indices) const {
    require(root != nullptr, "an expression is missing");
    visit(root, [&](const Expr& node) {
      require(node->arguments.size() == arity(*node), "an operation has the wrong number of arguments");
      require(has_right_types(*node), "an operation has arguments of the wrong type");
      require(is_reduction(node->op) != node->indices.empty(),
              "only a reduction has indices, and it needs some");
      for (const Symbol& index : node->indices) {
        require(index.is_index() && !indices.contains(index),
                "a reduction runs over a symbol that is not its own");
      }
      if (node->op == Op::read) verify_read(*node, operands);
    });
    for (const Symbol& symbol : free_symbols(root)) {
      require(indices.contains(symbol) || dimensions_.contains(symbol),
              "an expression uses a symbol that is not bound");
    }
  }

  static void verify_read(const ExprNode& read, std::span<const Value* const> operands) {
    require(read.operand >= 0 && read.operand < static_cast<int>(operands.size()),
            "a read has no such operand");
    const Value& operand = *operands[read.operand];
    require(read.type == operand.type && read.arguments.size() == operand.shape.size(),
            "a read differs from its operand in type or rank");
    for (const Expr& subscript : read.arguments) {
      require(subscript->op == Op::integer || subscript->op == Op::checked_index,
              "a computed subscript has no check");
    }
  }

  const Graph& top_;
  /// Only dimensions and checks: what holds for the node at hand.
  Graph scope_;
  std::set<Symbol> dimensions_;
  std::set<const Graph*> verified_;
};

}  // namespace

void verify(const Graph& graph) { Verifier(graph).run(); }

}  // namespace netrun::ir
