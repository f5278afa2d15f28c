#include "backend/cuda/codegen/stages.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "backend/cuda/codegen/reductions.h"
#include "backend/cuda/codegen/scalars.h"
#include "ir/analysis.h"
#include "ir/passes/editing.h"
#include "ir/slices.h"

namespace netrun::backend::cuda {
namespace {

using ir::Expr;
using ir::Extent;
using ir::Op;
using ir::Symbol;

/// Smaller windows cost less than another trip through memory.
constexpr std::int64_t fewest_separated_terms = 25;
/// One block gets through fewer terms in about the time of another launch.
constexpr std::int64_t fewest_parted_terms = 2048;
constexpr std::int64_t terms_per_thread = 32;

/// A reduction as partial results, and what remains to be done with them.
struct Split {
  ir::Formula partial;
  ir::Layout layout;
  /// Gives the reduction's value from a function that reads a partial result.
  std::function<Expr(const std::function<Expr(const std::vector<Extent>&)>&)> finish;
};
using Splitter = std::function<std::optional<Split>(const Problem&, const Expr& reduction)>;

bool only_picks(const Expr& term) {
  if (term->op == Op::select) return only_picks(term->arguments[1]) && only_picks(term->arguments[2]);
  return term->op == Op::read || (term->op == Op::literal && !std::isfinite(term->number));
}

/// Storing a partial result rounds nothing.
Type partial_type(const Expr& reduction) {
  const bool picks = reduction->op == Op::reduce_max || reduction->op == Op::reduce_min;
  const bool exact = picks && reduction->type != Type::fp8 && only_picks(reduction->arguments[0]);
  return exact ? reduction->type : compute_type(reduction->type);
}

Expr below(const Extent& a, const Extent& b) { return binary(Op::less, integer(a), integer(b)); }

/// Reduces over all other taps for each cell of the slide's axis, and then over its own. The term must
/// depend on the slide only through the cell, and have no effect outside the input.
std::optional<Split> separate(const Problem& problem, const Expr& reduction, const Slide& slide) {
  const Expr& term = reduction->arguments[0];
  const Symbol& index = problem.formula.indices[slide.axis];
  if (slide.dilation != 1 && slide.stride != 1) return std::nullopt;
  const auto term_at = [&](const Extent& cell) {
    const Extent reach = cell - slide.cell.offset();
    return slide.dilation == 1 ? substitute(term, {{index, 0}, {slide.tap, reach}})
                               : substitute(term, {{index, reach}, {slide.tap, 0}});
  };
  const Expr identity = identity_of(reduction->op, reduction->type);
  const ir::Interval bounds = slide.cell.bounds();
  const std::int64_t first = std::max<std::int64_t>(bounds.min, 0);
  const Extent beyond =
      slide.cell.substitute({{index, index.extent() - 1}, {slide.tap, slide.tap.extent() - 1}}) + 1;
  const Extent end = slide.cells.constant() ? minimum(beyond, slide.cells) : slide.cells;
  const auto is_idle = [&](const Extent& from, const Extent& to) {
    return provably_nonnegative(from - to) ||
           same(term_at(Extent(Symbol::index("outside", (to - from).bounds().max)) + from), identity);
  };
  if (first >= end.bounds().min || !same(term_at(slide.cell), term) || !is_idle(bounds.min, first) ||
      !is_idle(end, beyond)) {
    return std::nullopt;
  }

  std::vector<Symbol> indices = problem.formula.indices;
  indices[slide.axis] = Symbol::index("cell", end - first);
  std::vector<Symbol> others = reduction->indices;
  std::erase(others, slide.tap);
  const ir::Value& input = problem.sources[largest_read(problem, reduction)->operand].value;
  std::vector<Extent> subscripts(problem.formula.indices.begin(), problem.formula.indices.end());
  subscripts[slide.axis] = slide.cell - first;
  const Expr inside = binary(Op::bit_and, below(first - 1, slide.cell), below(slide.cell, end));
  return Split{{indices, reduce(reduction->op, others, term_at(Extent(indices[slide.axis]) + first))},
               compact(input.shape.size() == indices.size() ? input.layout : problem.output.layout),
               [=](const auto& read) {
                 return reduce(reduction->op, {slide.tap}, select(inside, read(subscripts), identity));
               }};
}

std::optional<Split> separate_window(const Problem& problem, const Expr& reduction) {
  if (reduction->indices.size() < 2 || term_count(reduction) < fewest_separated_terms) return std::nullopt;
  if (!is_pool(reduction) || !largest_read(problem, reduction)) return std::nullopt;
  for (const Slide& slide : slides_of(problem, reduction)) {
    if (!slide.overlaps()) continue;
    if (std::optional<Split> split = separate(problem, reduction, slide)) return split;
  }
  return std::nullopt;
}

/// Cuts the terms, in memory order, into enough parts to give work to `threads`.
std::optional<Split> cut_into_parts(const Problem& problem, const Expr& reduction, std::int64_t threads) {
  const std::int64_t terms = term_count(reduction);
  const std::int64_t outputs = std::max<std::int64_t>(volume(problem.output.shape).typical(), 1);
  if (terms < fewest_parted_terms || outputs * 8 > threads) return std::nullopt;
  const std::vector<Symbol> order = indices_in_memory_order(problem, reduction);
  const Expr read = largest_read(problem, reduction);
  // Along memory a whole block shares a part. Across it, a thread takes a vector of outputs.
  const bool along = !read || step_of(problem, read, order.back()) == 1;
  const std::int64_t least = along ? 256 * terms_per_thread : terms_per_thread;
  const std::int64_t most_parts =
      std::max<std::int64_t>(along ? threads / 32 / outputs : 8 * threads / outputs, 1);
  const auto length =
      static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(least, terms / most_parts)));
  if (length >= terms) return std::nullopt;

  const Symbol part = Symbol::index("part", ceil_div(volume(shape_of(order)), length));
  const Symbol place = Symbol::index("place", length);
  std::vector<Symbol> indices = problem.formula.indices;
  indices.insert(indices.begin(), part);
  const Expr partial =
      reduce(reduction->op, {place}, term_at(reduction, order, Extent(part) * length + place));
  // The parts are outermost, and each is laid out like the output.
  ir::Layout layout;
  if (!problem.output.layout.order.empty()) layout.order = {0};
  for (const int axis : problem.output.layout.order) layout.order.push_back(axis + 1);
  return Split{{indices, partial}, layout, [=](const auto& read_part) {
                 return reduce(reduction->op, {part}, read_part({indices.begin(), indices.end()}));
               }};
}

/// `root` with the `known` nodes replaced. Unlike `rewrite`, this keeps every other reduction as it is.
Expr replaced(const Expr& root, std::map<Expr, Expr>& known) {
  if (const auto found = known.find(root); found != known.end()) return found->second;
  return known[root] =
             ir::map_arguments(root, [&](const Expr& argument) { return replaced(argument, known); });
}

/// Appends the stages of `problem`, itself last. With `again`, its partial results are split in turn.
void add_stages(Problem problem, const Splitter& splitter, bool again, std::vector<Problem>& stages) {
  std::map<Expr, Expr> replacements;
  for (const Expr& reduction : shareable_reductions(problem.formula.body)) {
    const std::optional<Split> split = splitter(problem, reduction);
    if (!split) continue;
    Problem stage{.formula = split->partial,
                  .sources = problem.sources,
                  .output = {.type = partial_type(reduction), .layout = split->layout}};
    stage.formula.body = convert(stage.formula.body, stage.output.type);
    for (const Symbol& index : stage.formula.indices) stage.output.shape.push_back(index.extent());
    const ir::Value scratch = stage.output;
    if (again) {
      add_stages(std::move(stage), splitter, again, stages);
    } else {
      stages.push_back(std::move(stage));
    }
    const auto operand = static_cast<int>(problem.sources.size());
    problem.sources.push_back({.value = scratch, .stage = static_cast<int>(stages.size()) - 1});
    replacements[reduction] = split->finish([&](const std::vector<Extent>& subscripts) {
      return convert(ir::read(operand, scratch.type, subscripts), reduction->type);
    });
  }
  problem.formula.body = replaced(problem.formula.body, replacements);
  stages.push_back(std::move(problem));
}

}  // namespace

std::vector<Stages> propose_stages(const Problem& problem, const Target& target) {
  std::vector<Stages> proposals;
  const auto propose = [&](std::string name, const Splitter& splitter, bool again) {
    Stages stages{std::move(name)};
    add_stages(problem, splitter, again, stages.problems);
    if (stages.problems.size() > 1) proposals.push_back(std::move(stages));
  };
  // A cell that no window reaches must not report an index out of range.
  if (!has_op(problem.formula.body, Op::checked_index)) propose("separable", separate_window, true);
  const std::int64_t threads = std::int64_t{1024} * target.multiprocessors;
  propose(
      "parts",
      [&](const Problem& whole, const Expr& reduction) { return cut_into_parts(whole, reduction, threads); },
      false);
  return proposals;
}

}  // namespace netrun::backend::cuda
