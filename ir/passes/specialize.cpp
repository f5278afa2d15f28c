#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/error.h>

#include <algorithm>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/evaluator.h"
#include "ir/limits.h"
#include "ir/passes/control_flow.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

Substitution dimension_values(const Graph& graph, const Dims& dims) {
  Substitution values;
  for (const Dimension& dimension : graph.dimensions) {
    const std::string& name = dimension.symbol.name();
    const auto [min, max] = dimension.symbol.range();
    const auto found = dims.find(name);
    if (found == dims.end())
      throw Error(diagnose(dimension.location, fmt::format("the dimension '{}' has no value", name)));
    if (found->second < min || found->second > max) {
      throw Error(diagnose(dimension.location, fmt::format("'{}' is {}, outside its range {}..{}", name,
                                                           found->second, min, max)));
    }
    values.emplace(dimension.symbol, found->second);
  }
  return values;
}

/// The value of a boolean that has no free symbol and no read.
bool holds(const Expr& condition) {
  if (condition->op == Op::literal) return condition->number != 0;
  Graph graph;
  graph.outputs.push_back({.value = add_formula(graph, {{}, condition})});
  return evaluate(graph, {})[0].elements<bool>()[0];
}

class Specializer {
 public:
  explicit Specializer(Substitution values) : values_(std::move(values)) {}

  void enforce(const Check& check) const {
    bool passed = false;
    blame(check.location, [&] { passed = holds(substitute(check.condition, values_)); });
    if (passed) return;
    Diagnostic diagnostic = diagnose(check.location, check.message);
    std::vector<std::string> settings;
    for (const Symbol& symbol : free_symbols(check.condition))
      settings.push_back(fmt::format("{} = {}", symbol.name(), values_.at(symbol).value()));
    if (!settings.empty())
      diagnostic.notes.insert(diagnostic.notes.begin(), fmt::format("with {}", fmt::join(settings, ", ")));
    throw Error(std::move(diagnostic));
  }

  Graph apply(const Graph& graph) {
    Graph result = remove_dead_nodes(graph);
    result.dimensions.clear();
    result.checks.clear();
    for (const Port& port : result.inputs) blame(port.location, [&] { apply(result.values[port.value]); });
    for (auto* ports : {&result.inputs, &result.outputs}) {
      for (Port& port : *ports) {
        if (port.contents) port.contents = substitute(*port.contents, values_);
      }
    }
    for (Node& node : result.nodes) {
      blame(place_of(node), [&] {
        for (const ValueId output : node.outputs) apply(result.values[output]);
        if (auto* call = std::get_if<Call>(&node.operation)) apply(*call);
        if (auto* branch = std::get_if<Branch>(&node.operation)) apply(*branch);
        if (auto* loop = std::get_if<Loop>(&node.operation)) apply(*loop);
        if (auto* stage = std::get_if<Stage>(&node.operation))
          stage->extents = substitute(stage->extents, values_);
        if (node.as<Formula>() != nullptr)
          close_formula(node, apply(open_formula(node), result.values[node.outputs[0]]));
      });
    }
    return remove_dead_nodes(result);
  }

 private:
  /// Gives a place to the errors of `action` that have none.
  static void blame(const Location& where, const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      const Diagnostic& first = error.diagnostics().front();
      if (first.line > 0) throw;
      throw Error(diagnose(where, first.message));
    }
  }

  void apply(Value& value) const {
    const Shape shape = substitute(value.shape, values_);
    if (std::any_of(shape.begin(), shape.end(),
                    [](const Extent& extent) { return extent.bounds().max < 0; })) {
      throw Error(fmt::format("the shape {} becomes {}, which has a negative extent", to_string(value.shape),
                              to_string(shape)));
    }
    value.shape = shape;
    if (value.measured) value.measured = substitute(*value.measured, values_);
    volume(shape);  // Throws if it overflows.
  }

  /// The checks that a remaining dimension decides stay with the body.
  std::shared_ptr<const Graph> apply_to_body(const Graph& body) {
    std::vector<Check> open;
    for (const Check& check : body.checks) {
      Expr condition;
      blame(check.location, [&] { condition = substitute(check.condition, values_); });
      if (free_symbols(condition).empty()) {
        enforce(check);
      } else {
        open.push_back({condition, check.message, check.location});
      }
    }
    Graph result = settle_control_flow(apply(body));
    result.checks = std::move(open);
    return std::make_shared<const Graph>(std::move(result));
  }

  /// A body that cannot run is left alone, since its checks need not hold.
  void apply(Branch& branch) {
    const bool on_data = has_op(branch.condition, Op::read);
    if (!on_data) branch.condition = substitute(branch.condition, values_);
    const bool is_decided = !on_data && free_symbols(branch.condition).empty();
    if (is_decided) branch.condition = literal(holds(branch.condition) ? 1 : 0, Type::boolean);
    if (!is_decided || branch.condition->number != 0) branch.then = apply_to_body(*branch.then);
    if (!is_decided || branch.condition->number == 0) branch.otherwise = apply_to_body(*branch.otherwise);
  }

  void apply(Loop& loop) {
    if (loop.count) loop.count = loop.count->substitute(values_);
    const std::int64_t rounds = loop.count.value_or(0).constant().value_or(0);
    if (rounds > limits::rounds && !loop.is_conditional)
      throw Error(
          fmt::format("this loop has {} rounds, and none may have more than {}", rounds, limits::rounds));
    if (loop.count != 0) loop.body = apply_to_body(*loop.body);
  }

  Formula apply(const Formula& formula, const Value& output) const {
    Formula result;
    Substitution values = values_;
    for (std::size_t axis = 0; axis < output.shape.size(); ++axis) {
      result.indices.push_back(Symbol::index(formula.indices[axis].name(), output.shape[axis]));
      values.emplace(formula.indices[axis], result.indices.back());
    }
    // The subscripts of an empty output may divide by zero.
    result.body = volume(output.shape) == 0 ? literal(0, output.type) : substitute(formula.body, values);
    return result;
  }

  void apply(Call& call) {
    for (auto& [name, attribute] : call.attributes) {
      if (auto* extent = std::get_if<Extent>(&attribute)) *extent = extent->substitute(values_);
      if (auto* shape = std::get_if<Shape>(&attribute)) *shape = substitute(*shape, values_);
    }
    std::shared_ptr<const Graph>& definition = definitions_[call.definition];
    if (!definition) definition = std::make_shared<const Graph>(apply(*call.definition));
    call.definition = definition;
  }

  Substitution values_;
  std::map<std::shared_ptr<const Graph>, std::shared_ptr<const Graph>> definitions_;
};

}  // namespace

void check_dimensions(const Graph& graph, const Dims& dims) {
  const Substitution values = dimension_values(graph, dims);
  const Specializer specializer(values);
  const auto is_set = [&](const Symbol& symbol) { return values.contains(symbol); };
  for (const Check& check : graph.checks) {
    // The others wait for an extent that is measured.
    if (std::ranges::all_of(free_symbols(check.condition), is_set)) specializer.enforce(check);
  }
}

bool holds_at(const Expr& condition, const Dims& dims) {
  Substitution values;
  for (const Symbol& symbol : free_symbols(condition)) values.emplace(symbol, dims.at(symbol.name()));
  return holds(substitute(condition, values));
}

Graph specialize(const Graph& graph, const Dims& dims) {
  check_dimensions(graph, dims);
  return settle_control_flow(Specializer(dimension_values(graph, dims)).apply(stage_measures(graph)),
                             is_stage_body(graph));
}

Graph generalize(const Graph& graph, const Dims& dims, const std::set<std::string>& ranged) {
  Substitution values = dimension_values(graph, dims);
  std::vector<Dimension> dimensions;
  for (const Dimension& old : graph.dimensions) {
    const std::string& name = old.symbol.name();
    if (!ranged.contains(name)) continue;
    dimensions.push_back(
        {Symbol::dimension(name, old.symbol.range(), dims.at(name)), {dims.at(name)}, old.location});
    values.at(old.symbol) = dimensions.back().symbol;
  }
  Graph result = Specializer(std::move(values)).apply(stage_measures(graph));
  result.dimensions = std::move(dimensions);
  return result;
}

}  // namespace netrun::ir
