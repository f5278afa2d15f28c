#include <array>
#include <optional>
#include <unordered_set>

#include "ir/analysis.h"
#include "ir/divisions.h"
#include "ir/evaluator.h"
#include "ir/evaluator/product.h"
#include "ir/evaluator/program.h"

namespace netrun::ir {
namespace {

using evaluator::Assignment;
using evaluator::Product;

void split_divided_indices(Assignment& assignment) {
  std::array parts{assignment.body, integer(assignment.offset)};
  ir::split_divided_indices(assignment.indices, parts);
  assignment.body = parts[0];
  assignment.offset = parts[1]->extent;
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
    assignment.replacements.emplace(reduction.get(), read(operand, product->type(), subscripts));
    assignment.inputs.push_back({.type = product->type(), .shape = shape_of(product->indices())});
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
