#include <algorithm>
#include <optional>
#include <unordered_set>

#include "ir/analysis.h"
#include "ir/evaluator.h"
#include "ir/evaluator/product.h"
#include "ir/evaluator/program.h"

namespace netrun::ir {
namespace {

using evaluator::Assignment;
using evaluator::Product;

/// An index that is divided by a factor of its extent, as by a grouped convolution or a reshape.
struct Division {
  Symbol index;
  std::int64_t divisor = 1;
};

std::optional<Division> find_division(const Extent& extent, const std::vector<Symbol>& indices) {
  for (const Term& term : extent.terms()) {
    for (const Factor& factor : term.factors) {
      if (factor.kind != Factor::Kind::floor_div && factor.kind != Factor::Kind::floor_mod) continue;
      const std::int64_t divisor = factor.right.constant().value_or(0);
      for (const Symbol& index : indices) {
        const std::int64_t range = index.extent().value();
        if (factor.left == index && divisor > 1 && divisor < range && range % divisor == 0) {
          return Division{.index = index, .divisor = divisor};
        }
      }
      if (auto inner = find_division(factor.left, indices)) return inner;
    }
  }
  return std::nullopt;
}

std::optional<Division> find_division(const Assignment& assignment) {
  std::optional<Division> found = find_division(assignment.offset, assignment.indices);
  visit(assignment.body, [&](const Expr& expr) {
    if (!found) found = find_division(expr->extent, assignment.indices);
  });
  return found;
}

/// Loops over the quotient and the remainder instead, which makes the subscripts affine.
void split_divided_indices(Assignment& assignment) {
  while (const std::optional<Division> division = find_division(assignment)) {
    const auto& [index, divisor] = *division;
    const Symbol quotient = Symbol::index(index.name(), index.extent().value() / divisor);
    const Symbol remainder = Symbol::index(index.name(), divisor);
    const Substitution whole{{index, (Extent(quotient) * divisor) + remainder}};
    assignment.body = substitute(assignment.body, whole);
    assignment.offset = assignment.offset.substitute(whole);
    const auto place = std::ranges::find(assignment.indices, index);
    *place = remainder;
    assignment.indices.insert(place, quotient);
  }
}

void find_outer_reductions(const Expr& expr, std::unordered_set<const ExprNode*>& seen,
                           std::vector<Expr>& found) {
  if (!seen.insert(expr.get()).second) return;
  if (is_reduction(expr->op)) return found.push_back(expr);
  for (const Expr& argument : expr->arguments) find_outer_reductions(argument, seen, found);
}

/// Makes each matrix product a further input of the assignment.
std::vector<Product> extract_products(Assignment& assignment) {
  std::unordered_set<const ExprNode*> seen;
  std::vector<Expr> reductions;
  find_outer_reductions(assignment.body, seen, reductions);
  std::vector<Product> products;
  for (const Expr& reduction : reductions) {
    std::optional<Product> product = Product::match(reduction, assignment.indices, assignment.inputs);
    if (!product) continue;
    const std::vector<Extent> subscripts(product->indices().begin(), product->indices().end());
    const auto operand = static_cast<int>(assignment.inputs.size());
    assignment.replacements.emplace(reduction.get(), read(operand, Type::f32, subscripts));
    assignment.inputs.push_back({.type = Type::f32, .shape = shape_of(product->indices())});
    products.push_back(std::move(*product));
  }
  return products;
}

}  // namespace

struct CompiledFormula::Stages {
  std::vector<Product> products;
  evaluator::Program rest;
};

CompiledFormula::CompiledFormula(const Formula& formula, std::vector<Value> inputs, const Value& output) {
  if (volume(output.shape) == 0) return;
  const std::vector<Extent> subscripts(formula.indices.begin(), formula.indices.end());
  Assignment assignment{.indices = formula.indices,
                        .body = formula.body,
                        .inputs = std::move(inputs),
                        .type = output.type,
                        .offset = element_offset(output.layout, output.shape, subscripts)};
  split_divided_indices(assignment);
  std::vector<Product> products = extract_products(assignment);
  stages_ = std::make_shared<Stages>(
      Stages{.products = std::move(products), .rest = evaluator::Program(assignment)});
}

void CompiledFormula::run(std::span<const void* const> inputs, void* output) const {
  if (!stages_) return;
  std::vector<const void*> operands(inputs.begin(), inputs.end());
  std::vector<Tensor> results;
  for (const Product& product : stages_->products) {
    results.push_back(product.run(inputs));
    operands.push_back(results.back().data());
  }
  stages_->rest.run({}, operands, output);
}

double CompiledFormula::cycles() const {
  if (!stages_) return 0;
  double cycles = stages_->rest.cycles();
  for (const Product& product : stages_->products) cycles += product.cycles();
  return cycles;
}

}  // namespace netrun::ir
