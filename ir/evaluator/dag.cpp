#include "ir/evaluator/dag.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <unordered_map>

#include "ir/analysis.h"

namespace netrun::ir::evaluator {
namespace {

using Kind = Scalar::Kind;

/// The infinities saturate to the ends of an integer type.
double identity_of(Op combiner, Type type) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (combiner) {
    case Op::add:
      return 0;
    case Op::multiply:
      return 1;
    case Op::maximum:
      return type == Type::boolean ? 0 : -infinity;
    default:
      return infinity;
  }
}

class Lowering {
 public:
  explicit Lowering(const Assignment& assignment) : assignment_(assignment) {}

  Dag run() {
    open_level(assignment_.parameters);
    open_level(assignment_.indices);
    Scalar store{.kind = Kind::store, .type = assignment_.type};
    store.arguments.push_back(cast(lower(assignment_.body), assignment_.type));
    add(with_address(std::move(store), assignment_.offset));
    return std::move(dag_);
  }

 private:
  int open_level(const std::vector<Symbol>& indices) {
    const auto level = static_cast<int>(dag_.levels.size());
    dag_.levels.emplace_back();
    for (const Symbol& index : indices) {
      const auto variable = static_cast<Variable>(dag_.extents.size());
      dag_.extents.push_back(std::max<std::int64_t>(index.extent().bounds().max, 0));
      dag_.levels.back().variables.push_back(variable);
      level_of_.push_back(level);
      symbol_of_.push_back(index);
      variables_.insert_or_assign(index, variable);
    }
    return level;
  }

  /// Two reductions may bind the same symbol, and what was lowered for one means nothing in the other.
  bool in_scope(ScalarId id) const {
    return std::ranges::all_of(dag_.scalars[id].variables, [&](Variable variable) {
      const auto found = variables_.find(symbol_of_[variable]);
      return found != variables_.end() && found->second == variable;
    });
  }

  ScalarId add(Scalar scalar) {
    std::vector<Variable>& variables = scalar.variables;
    for (const auto& [variable, coefficient] : scalar.affine.coefficients) variables.push_back(variable);
    for (const ScalarId id : scalar.arguments) {
      const Scalar& argument = dag_.scalars[id];
      variables.insert(variables.end(), argument.variables.begin(), argument.variables.end());
      scalar.may_fault |= argument.may_fault;
    }
    std::erase_if(variables, [&](Variable variable) { return level_of_[variable] == scalar.level; });
    std::ranges::sort(variables);
    variables.erase(std::unique(variables.begin(), variables.end()), variables.end());

    const auto id = static_cast<ScalarId>(dag_.scalars.size());
    dag_.levels[variables.empty() ? Dag::setup_level : level_of_[variables.back()]].members.push_back(id);
    dag_.scalars.push_back(std::move(scalar));
    return id;
  }

  ScalarId operation(Op op, Type type, std::vector<ScalarId> arguments) {
    return add({.kind = Kind::operation, .type = type, .arguments = std::move(arguments), .op = op});
  }

  ScalarId cast(ScalarId id, Type type) {
    const Scalar& value = dag_.scalars[id];
    if (value.type == type) return id;
    const bool undoes_widening = value.kind == Kind::cast && value.type == compute_type(type) &&
                                 dag_.scalars[value.arguments[0]].type == type;
    if (undoes_widening) return value.arguments[0];
    return add({.kind = Kind::cast, .type = type, .arguments = {id}});
  }

  ScalarId lower(const Expr& expr) {
    const auto known = exprs_.find(expr.get());
    if (known != exprs_.end() && in_scope(known->second)) return known->second;
    const auto replacement = assignment_.replacements.find(expr.get());
    const ScalarId id =
        lower_anew(replacement == assignment_.replacements.end() ? *expr : *replacement->second);
    return exprs_[expr.get()] = id;
  }

  ScalarId lower_anew(const ExprNode& expr) {
    const Type type = compute_type(expr.type);
    if (expr.op == Op::literal) return add({.kind = Kind::constant, .type = type, .number = expr.number});
    if (expr.op == Op::integer) return lower(expr.extent);
    if (expr.op == Op::read) return cast(lower_read(expr), type);
    if (is_reduction(expr.op)) return cast(lower_reduction(expr), type);

    std::vector<ScalarId> arguments;
    arguments.reserve(expr.arguments.size());
    for (const Expr& argument : expr.arguments) arguments.push_back(lower(argument));
    switch (expr.op) {
      case Op::checked_index:
        return add(
            {.kind = Kind::check, .arguments = arguments, .limit = expr.extent.value(), .may_fault = true});
      case Op::select:
        return add({.kind = Kind::select, .type = type, .arguments = arguments});
      case Op::cast:
        return cast(cast(arguments[0], expr.type), type);
      case Op::convert:
        return cast(arguments[0], type);
      default:
        return operation(expr.op, type, arguments);
    }
  }

  ScalarId lower_read(const ExprNode& read) {
    const Value& input = assignment_.inputs.at(read.operand);
    std::vector<Extent> subscripts;
    for (const Expr& subscript : read.arguments) {
      if (subscript->op == Op::integer) {
        subscripts.push_back(subscript->extent);
        continue;
      }
      // A symbol stands in for data. Its range is too wide for it, and its check, to be simplified away.
      const std::int64_t extent = input.shape[subscripts.size()].value();
      const Symbol stand_in = Symbol::dimension("data", {.min = 0, .max = extent + 1});
      stand_ins_.emplace(stand_in, lower(subscript));
      subscripts.emplace_back(stand_in);
    }
    Scalar load{.kind = Kind::load, .type = input.type, .operand = read.operand};
    load.limit = storage_size(input.layout, input.shape).value();
    return add(with_address(std::move(load), element_offset(input.layout, input.shape, subscripts)));
  }

  ScalarId lower_reduction(const ExprNode& reduction) {
    const Op combiner = combining_op(reduction.op);
    // With f64 totals the length of a sum costs no accuracy, as befits the reference.
    const bool rounds = is_float(reduction.type) && (combiner == Op::add || combiner == Op::multiply);
    const Type type = rounds ? Type::f64 : compute_type(reduction.type);
    const ScalarId identity =
        add({.kind = Kind::constant, .type = type, .number = identity_of(combiner, type)});
    for (const Symbol& index : reduction.indices) {
      if (index.extent().bounds().max <= 0) return identity;
    }

    const std::map<Symbol, Variable> outer_variables = variables_;
    const int level = open_level(reduction.indices);
    ScalarId body = cast(lower(reduction.arguments[0]), type);
    for (const Symbol& index : reduction.indices) {
      if (index.extent().constant()) continue;
      // A range that depends on an outer index runs to its longest, and skips the excess.
      const ScalarId wanted =
          operation(Op::less, Type::boolean, {lower(Extent(index)), lower(index.extent())});
      body = add({.kind = Kind::select, .type = type, .arguments = {wanted, body, identity}});
    }
    variables_ = outer_variables;
    return add(
        {.kind = Kind::reduce, .type = type, .arguments = {body, identity}, .op = combiner, .level = level});
  }

  ScalarId lower(const Extent& extent) {
    const auto known = extents_.find(extent);
    if (known != extents_.end() && in_scope(known->second)) return known->second;
    auto [affine, rest] = split(extent);
    if (rest && affine.offset == 0 && affine.coefficients.empty()) return extents_[extent] = *rest;
    const ScalarId id = add({.kind = Kind::affine, .affine = std::move(affine)});
    return extents_[extent] = rest ? operation(Op::add, Type::i64, {id, *rest}) : id;
  }

  ScalarId lower(const Factor& factor) {
    if (!factor.symbol)
      return operation(op_of(factor.kind), Type::i64, {lower(factor.left), lower(factor.right)});
    if (variables_.contains(*factor.symbol)) return lower(Extent(*factor.symbol));
    const auto stand_in = stand_ins_.find(*factor.symbol);
    if (stand_in == stand_ins_.end())
      throw std::logic_error("evaluating the unknown " + factor.symbol->name());
    return stand_in->second;
  }

  ScalarId lower(const Term& term) {
    ScalarId product = lower(term.factors[0]);
    for (const Factor& factor : std::span(term.factors).subspan(1)) {
      product = operation(Op::multiply, Type::i64, {product, lower(factor)});
    }
    if (term.coefficient == 1) return product;
    return operation(Op::multiply, Type::i64, {product, lower(Extent(term.coefficient))});
  }

  /// The affine part of an extent, and the sum of its other terms.
  std::pair<Affine, std::optional<ScalarId>> split(const Extent& extent) {
    Affine affine{.offset = extent.offset()};
    std::optional<ScalarId> rest;
    for (const Term& term : extent.terms()) {
      const std::optional<Symbol>& symbol = term.factors[0].symbol;
      if (term.factors.size() == 1 && symbol && variables_.contains(*symbol)) {
        const Variable variable = variables_.at(*symbol);
        if (dag_.extents[variable] > 1) affine.coefficients.emplace_back(variable, term.coefficient);
      } else {
        rest = rest ? operation(Op::add, Type::i64, {*rest, lower(term)}) : lower(term);
      }
    }
    return {std::move(affine), rest};
  }

  Scalar with_address(Scalar access, const Extent& offset) {
    auto [affine, rest] = split(offset);
    access.affine = std::move(affine);
    if (rest) access.arguments.push_back(*rest);
    return access;
  }

  const Assignment& assignment_;
  Dag dag_;
  std::vector<int> level_of_;
  std::vector<Symbol> symbol_of_;
  std::map<Symbol, Variable> variables_;
  std::map<Symbol, ScalarId> stand_ins_;
  std::unordered_map<const ExprNode*, ScalarId> exprs_;
  std::map<Extent, ScalarId> extents_;
};

}  // namespace

std::int64_t Affine::coefficient(Variable variable) const {
  for (const auto& [candidate, value] : coefficients) {
    if (candidate == variable) return value;
  }
  return 0;
}

std::int64_t Affine::at(const std::vector<std::int64_t>& values) const {
  std::int64_t sum = offset;
  for (const auto& [variable, value] : coefficients) sum += value * values[variable];
  return sum;
}

bool Scalar::uses_any(const std::vector<Variable>& others) const {
  return std::ranges::find_first_of(variables, others) != variables.end();
}

Dag lower(const Assignment& assignment) { return Lowering(assignment).run(); }

}  // namespace netrun::ir::evaluator
