#include "backend/cuda/rows/program.h"

#include <algorithm>
#include <array>
#include <map>

#include "ir/analysis.h"
#include "ir/divisions.h"
#include "ir/passes/editing.h"

namespace netrun::backend::cuda {
namespace {

using ir::Expr;
using ir::Symbol;

constexpr std::size_t most_formulas = 8;
constexpr std::size_t most_statistics = 4;
/// Shorter rows are as quick in one thread.
constexpr std::int64_t fewest_elements = 4;
/// The kernel counts in 32 bits.
constexpr std::int64_t most_elements = std::int64_t{1} << 30;

/// The last formula with all the others written in place. Nothing if a node is no such formula.
std::optional<ir::Formula> as_one_formula(const ir::Graph& graph) {
  std::map<ir::ValueId, ir::Formula> formulas;
  bool is_plain = true;
  for (const ir::Node& node : graph.nodes) {
    if (node.as<ir::Constant>() != nullptr) continue;
    if (node.as<ir::Formula>() == nullptr || formulas.size() == most_formulas) return std::nullopt;
    ir::Formula formula = ir::open_formula(node);
    // Statistics are computed whether or not a select wants them.
    if (ir::has_op(formula.body, ir::Op::checked_index)) return std::nullopt;
    formula.body = ir::rewrite_reads(formula.body, [&](const Expr& read) {
      const auto subscripts = ir::static_subscripts(read);
      is_plain = is_plain && subscripts;
      return subscripts && formulas.contains(read->operand)
                 ? element_at(formulas.at(read->operand), *subscripts)
                 : read;
    });
    formula.body = ir::with_comparisons_rounded(formula.body);
    formulas.emplace(node.outputs[0], std::move(formula));
  }
  const auto last = formulas.find(graph.outputs[0].value);
  return is_plain && formulas.size() > 1 && last != formulas.end() ? std::optional(last->second)
                                                                   : std::nullopt;
}

std::set<Symbol> moving(const std::set<Symbol>& symbols) {
  std::set<Symbol> found;
  std::ranges::copy_if(symbols, std::inserter(found, found.end()),
                       [](const Symbol& s) { return s.is_index() && s.extent() != 1; });
  return found;
}

class ProgramFinder {
 public:
  explicit ProgramFinder(ir::Graph graph) : program_{.graph = std::move(graph)} {
    for (ir::ValueId id = 0; id < std::ssize(program_.graph.values); ++id) {
      const Tensor* constant = ir::constant_of(program_.graph, id);
      problem_.sources.push_back({.value = program_.graph.values[id],
                                  .constant = constant != nullptr ? std::optional(*constant) : std::nullopt});
    }
  }

  std::optional<RowProgram> find(ir::Formula formula) && {
    const ir::ValueId output = program_.graph.outputs[0].value;
    std::array expressions{formula.body, ir::read_at(output, formula.body->type, formula.indices)};
    ir::split_divided_indices(formula.indices, expressions);
    program_.destination = expressions[1];
    std::erase_if(formula.indices, [](const Symbol& index) { return index.extent() == 1; });
    const Expr body = without_reductions(expressions[0]);
    if (!rows_ || !is_regular_ || program_.statistics.size() > most_statistics) return std::nullopt;

    const std::vector<Symbol> ordered = in_memory_order(formula.indices, program_.destination);
    std::vector<Symbol> inner;
    for (const Symbol& index : ordered) (rows_->contains(index) ? program_.rows : inner).push_back(index);
    const ir::Extent elements = ir::volume(ir::shape_of(inner));
    const auto covers_row = [&](const RowProgram::Statistic& statistic) {
      return ir::volume(ir::shape_of(statistic.terms.indices)) == elements;
    };
    const ir::Extent rows = ir::volume(ir::shape_of(program_.rows));
    if (program_.rows.size() != rows_->size() || elements.typical() < fewest_elements ||
        rows.typical() == 0 || std::max(elements.bounds().max, rows.bounds().max) > most_elements ||
        !std::ranges::all_of(program_.statistics, covers_row))
      return std::nullopt;
    program_.lies_across = rows_->contains(ordered.back());
    program_.elements = pass_over(inner, body, program_.destination);
    return std::move(program_);
  }

 private:
  std::vector<Symbol> in_memory_order(std::vector<Symbol> indices, const Expr& read) const {
    if (!read) return indices;
    std::ranges::stable_sort(indices, std::greater(),
                             [&](const Symbol& index) { return step_of(problem_, read, index); });
    return indices;
  }

  RowPass pass_over(const std::vector<Symbol>& indices, const Expr& body, const Expr& guide) const {
    RowPass pass{.indices = in_memory_order(indices, guide), .body = body};
    pass.is_contiguous = guide && step_of(problem_, guide, pass.indices.back()) == 1;
    return pass;
  }

  /// Inner reductions first, so that the copies of one are found to be the same.
  Expr without_reductions(const Expr& body) {
    std::vector<Expr> known;
    return ir::rewrite(body, [&](const Expr& part) {
      if (!ir::is_reduction(part->op)) return part;
      const auto found =
          std::ranges::find_if(known, [&](const Expr& other) { return ir::same(other, part); });
      if (found != known.end()) return program_.statistics[found - known.begin()].result;
      known.push_back(part);
      return add_statistic(part);
    });
  }

  Expr add_statistic(const Expr& reduction) {
    const std::set<Symbol> rows = moving(ir::free_symbols(reduction));
    is_regular_ = is_regular_ && rows_.value_or(rows) == rows &&
                  moving(ir::volume(ir::shape_of(reduction->indices)).symbols()).empty();
    rows_ = rows;
    std::vector<Symbol> indices = reduction->indices;
    Expr term = reduction->arguments[0];
    if (is_regular_) ir::split_divided_indices(indices, {&term, 1});
    const Expr result = ir::read(static_cast<int>(problem_.sources.size()), reduction->type, ir::Shape{});
    program_.statistics.push_back(
        {reduction->op, pass_over(indices, term, is_regular_ ? largest_read(problem_, term) : nullptr),
         result});
    problem_.sources.push_back({.value = {.type = reduction->type}});
    return result;
  }

  RowProgram program_;
  /// Only its sources, to ask how reads move through memory.
  Problem problem_;
  std::optional<std::set<Symbol>> rows_;
  bool is_regular_ = true;
};

}  // namespace

std::optional<RowProgram> as_row_program(const ir::Graph& region) {
  const auto reduces = [](const ir::Node& node) {
    return node.as<ir::Formula>() != nullptr && ir::has_reduction(node.as<ir::Formula>()->body);
  };
  const auto is_other = [](const ir::Node& node) {
    return node.as<ir::Formula>() == nullptr && node.as<ir::Constant>() == nullptr;
  };
  if (region.outputs.size() != 1 || std::ranges::none_of(region.nodes, reduces) ||
      std::ranges::any_of(region.nodes, is_other))
    return std::nullopt;
  const std::optional<ir::Formula> formula = as_one_formula(region);
  return formula ? ProgramFinder(region).find(*formula) : std::nullopt;
}

}  // namespace netrun::backend::cuda
