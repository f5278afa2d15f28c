#include "backend/cuda/codegen/reductions.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <set>

#include "backend/cuda/codegen/scalars.h"
#include "ir/analysis.h"

namespace netrun::backend::cuda {
namespace {

using ir::Expr;
using ir::Op;

constexpr std::int64_t most_unrolled_terms = 32;
/// A pool's windows share their cells only as far as they are written out.
constexpr std::int64_t most_unrolled_cells = 49;
/// Up to this many lanes may be the channels of one window, which have no cells to share.
constexpr int one_window_lanes = 8;
/// Compile time grows with this.
constexpr double most_unrolled_instructions = 1400;
/// Roughly how many lanes of a pool use each of its instructions.
constexpr double sharing_in_pools = 3;

bool has_one_size(const Expr& reduction) {
  return std::ranges::none_of(shape_of(reduction->indices), &ir::Extent::uses_indices);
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

/// Combines `count` taps of the first of `indices`, from `first` on, and all taps of the others. Halves and
/// rows are combined first, so that neighbouring windows come to equal values, which are computed once.
Expr tree_of_terms(const Expr& reduction, std::span<const ir::Symbol> indices, std::int64_t first,
                   std::int64_t count, ir::Substitution& taps) {
  if (count > 1) {
    const auto half = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(count - 1));
    const Expr left = tree_of_terms(reduction, indices, first, half, taps);
    return binary(combining_op(reduction->op), left,
                  tree_of_terms(reduction, indices, first + half, count - half, taps));
  }
  taps.insert_or_assign(indices[0], first);
  if (indices.size() == 1) return substitute(reduction->arguments[0], taps);
  return tree_of_terms(reduction, indices.subspan(1), 0, indices[1].extent().value(), taps);
}

/// One after the other, so that each product fuses with its sum.
Expr chain_of_terms(const Expr& reduction, std::span<const ir::Symbol> indices) {
  const Expr& term = reduction->arguments[0];
  Expr total = substitute(term, at_position(indices, 0));
  for (std::int64_t position = 1; position < volume(shape_of(indices)).value(); ++position) {
    total = binary(combining_op(reduction->op), total, substitute(term, at_position(indices, position)));
  }
  return total;
}

Expr unroll(const Expr& reduction, int lanes) {
  if (!has_one_size(reduction)) return reduction;
  const Expr& term = reduction->arguments[0];
  const bool pools = is_pool(term);
  const double budget = most_unrolled_instructions * (pools ? sharing_in_pools : 1);
  const std::int64_t limit =
      std::min(pools && lanes > one_window_lanes ? most_unrolled_cells : most_unrolled_terms,
               static_cast<std::int64_t>(budget / lanes / term_instructions(term)));
  std::vector<ir::Symbol> outer = reduction->indices;
  std::vector<ir::Symbol> inner;
  std::int64_t terms = 1;
  for (; !outer.empty() && terms * outer.back().extent().constant().value_or(limit + 1) <= limit;
       outer.pop_back()) {
    terms *= outer.back().extent().value();
    inner.insert(inner.begin(), outer.back());
  }
  if (inner.empty()) return reduction;
  ir::Substitution taps;
  return reduce(reduction->op, outer,
                pools ? tree_of_terms(reduction, inner, 0, inner[0].extent().value(), taps)
                      : chain_of_terms(reduction, inner));
}

}  // namespace

bool is_pool(const Expr& expr) { return reads_of(expr).size() == 1; }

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
      if (has_one_size(node)) found.push_back(node);
    } else if (node->op == Op::select && skips_sides) {
      search(node->arguments[0]);
    } else {
      std::ranges::for_each(node->arguments, search);
    }
  };
  search(body);
  return found;
}

std::int64_t term_count(const Expr& reduction) {
  return std::max<std::int64_t>(volume(shape_of(reduction->indices)).typical(), 1);
}

std::vector<ir::Symbol> indices_in_memory_order(const Problem& problem, const Expr& reduction) {
  std::vector<ir::Symbol> indices = reduction->indices;
  if (const Expr read = largest_read(problem, reduction)) {
    std::ranges::stable_sort(indices, std::greater(),
                             [&](const ir::Symbol& index) { return step_of(problem, read, index); });
  }
  return indices;
}

ir::Extent contiguous_terms(const Problem& problem, const Expr& reduction) {
  const Expr read = largest_read(problem, reduction);
  std::vector<ir::Symbol> indices = indices_in_memory_order(problem, reduction);
  ir::Extent terms = 1;
  for (; read && !indices.empty() && step_of(problem, read, indices.back()) == terms.typical();
       indices.pop_back())
    terms = terms * indices.back().extent();
  return terms;
}

std::vector<Slide> slides_of(const Problem& problem, const Expr& reduction) {
  std::vector<Slide> slides;
  const Expr read = largest_read(problem, reduction);
  for (std::size_t position = 0; read && position < read->arguments.size(); ++position) {
    const ir::Extent& cell = read->arguments[position]->extent;
    if (read->arguments[position]->op != Op::integer || cell.terms().size() != 2) continue;
    const auto coefficient = [&](const ir::Symbol& symbol) {
      const auto term =
          std::ranges::find(cell.terms(), ir::Extent(symbol).terms()[0].factors, &ir::Term::factors);
      return term == cell.terms().end() ? 0 : term->coefficient;
    };
    const auto moves = [&](const ir::Symbol& symbol) { return cell.uses(symbol) && coefficient(symbol) > 0; };
    const auto index = std::ranges::find_if(problem.formula.indices, moves);
    const auto tap = std::ranges::find_if(reduction->indices, moves);
    if (index == problem.formula.indices.end() || tap == reduction->indices.end()) continue;
    slides.push_back({static_cast<int>(index - problem.formula.indices.begin()), *tap, cell,
                      problem.sources[read->operand].value.shape[position], coefficient(*index),
                      coefficient(*tap)});
  }
  return slides;
}

Expr term_at(const Expr& reduction, const std::vector<ir::Symbol>& indices, const ir::Extent& position) {
  return select(binary(Op::less, integer(position), integer(volume(shape_of(indices)))),
                substitute(reduction->arguments[0], at_position(indices, position)),
                identity_of(reduction->op, reduction->type));
}

Expr strided_part(const Expr& reduction, const std::vector<ir::Symbol>& indices, const ir::Extent& first,
                  std::int64_t step) {
  const ir::Symbol round = ir::Symbol::index("round", ceil_div(volume(shape_of(indices)), step));
  return reduce(reduction->op, {round}, term_at(reduction, indices, first + ir::Extent(round) * step));
}

}  // namespace netrun::backend::cuda
