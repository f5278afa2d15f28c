#include "backend/cuda/codegen/reductions.h"

#include <algorithm>
#include <functional>
#include <set>

#include "backend/cuda/codegen/scalars.h"
#include "ir/analysis.h"

namespace netrun::backend::cuda {
namespace {

using ir::Expr;
using ir::Op;

constexpr std::int64_t most_unrolled_terms = 32;
/// Compile time grows with this.
constexpr double most_unrolled_instructions = 1400;

bool has_constant_size(const Expr& reduction) {
  return std::ranges::all_of(reduction->indices,
                             [](const ir::Symbol& index) { return index.extent().constant().has_value(); });
}

ir::Shape shape_of(std::span<const ir::Symbol> indices) {
  ir::Shape shape;
  for (const ir::Symbol& index : indices) shape.push_back(index.extent());
  return shape;
}

ir::Substitution at_position(std::span<const ir::Symbol> indices, const ir::Extent& position) {
  ir::Substitution values;
  for (const ir::Extent& subscript : unravel(position, shape_of(indices))) {
    values.emplace(indices[values.size()], subscript);
  }
  return values;
}

/// For one lane of one term. Guards and subscripts are left out, since the lanes mostly share them.
double term_instructions(const Expr& term) {
  double count = 1;
  visit(term, [&](const Expr& node) {
    if (is_reduction(node->op)) count += most_unrolled_instructions;
    if (!node->arguments.empty() && node->type != Type::boolean && node->op != Op::convert) {
      count += instruction_count(node->op, node->type);
    }
  });
  return count;
}

Expr unroll(const Expr& reduction, int lanes) {
  if (!has_constant_size(reduction)) return reduction;
  const Expr& term = reduction->arguments[0];
  const std::int64_t limit =
      std::min(most_unrolled_terms,
               static_cast<std::int64_t>(most_unrolled_instructions / lanes / term_instructions(term)));
  std::vector<ir::Symbol> outer = reduction->indices;
  std::vector<ir::Symbol> inner;
  std::int64_t terms = 1;
  for (; !outer.empty() && terms * outer.back().extent().value() <= limit; outer.pop_back()) {
    terms *= outer.back().extent().value();
    inner.insert(inner.begin(), outer.back());
  }
  if (inner.empty()) return reduction;
  Expr total = substitute(term, at_position(inner, 0));
  for (std::int64_t position = 1; position < terms; ++position) {
    total = binary(combining_op(reduction->op), total, substitute(term, at_position(inner, position)));
  }
  return reduce(reduction->op, outer, total);
}

}  // namespace

Expr unroll_windows(const Expr& body, int lanes) {
  return rewrite(body, [&](const Expr& node) { return is_reduction(node->op) ? unroll(node, lanes) : node; });
}

std::vector<Expr> shareable_reductions(const Expr& body) {
  std::vector<Expr> found;
  std::set<Expr> seen;
  // A check under a select must not report unless its side is chosen.
  const bool skips_sides = has_op(body, Op::checked_index);
  const std::function<void(const Expr&)> search = [&](const Expr& node) {
    if (!seen.insert(node).second) return;
    if (is_reduction(node->op)) {
      if (has_constant_size(node)) found.push_back(node);
    } else if (node->op == Op::select && skips_sides) {
      search(node->arguments[0]);
    } else {
      std::ranges::for_each(node->arguments, search);
    }
  };
  search(body);
  return found;
}

std::int64_t term_count(const Expr& reduction) { return volume(shape_of(reduction->indices)).value(); }

std::vector<ir::Symbol> indices_in_memory_order(const Problem& problem, const Expr& reduction) {
  std::vector<ir::Symbol> indices = reduction->indices;
  if (const Expr read = largest_read(problem, reduction)) {
    std::ranges::stable_sort(indices, std::greater(),
                             [&](const ir::Symbol& index) { return step_of(problem, read, index); });
  }
  return indices;
}

Expr strided_part(const Expr& reduction, const std::vector<ir::Symbol>& indices, const ir::Extent& first,
                  std::int64_t step) {
  const std::int64_t terms = term_count(reduction);
  const ir::Symbol round = ir::Symbol::index("round", ir::ceil_div(terms, step));
  const ir::Extent position = first + ir::Extent(round) * step;
  const Expr term = select(binary(Op::less, integer(position), ir::integer(terms)),
                           substitute(reduction->arguments[0], at_position(indices, position)),
                           identity_of(reduction->op, reduction->type));
  return reduce(reduction->op, {round}, term);
}

}  // namespace netrun::backend::cuda
