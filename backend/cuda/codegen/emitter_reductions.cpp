// The emitter's loops.

#include <fmt/format.h>

#include <bit>

#include "backend/cuda/codegen/emitter_state.h"
#include "backend/cuda/codegen/scalars.h"
#include "ir/analysis.h"

namespace netrun::backend::cuda {
namespace {

using ir::Expr;
using ir::Extent;
using ir::Op;

/// Enough iterations to keep several loads in flight, unless the body is long already.
int unroll_factor(std::size_t lines, std::int64_t iterations) {
  return static_cast<int>(std::clamp<std::int64_t>(std::bit_floor(256 / (lines + 1)), 1,
                                                   std::clamp<std::int64_t>(iterations, 1, 8)));
}

}  // namespace

Run Emitter::State::emit_reduction(const Expr& expr) {
  const std::string identity = emit(identity_of(expr->op, expr->type))[0].text;
  const bool can_fault = has_op(expr, Op::checked_index);
  Block own_lane{.index = lanes.symbol()};
  const bool per_lane = varies_in(own_lane, expr) || !provided.empty();
  scopes.erase(&own_lane);
  Run totals(per_lane ? lanes.count() : 1);
  for (Scalar& total : totals) {
    total.text = writer.fresh_name();
    writer.line(fmt::format("{} {} = {};", compute_name(expr->type), total.text, identity));
    if (!can_fault) continue;
    total.faulted = writer.fresh_name();
    writer.line(fmt::format("bool {} = false;", total.faulted));
  }
  emit_loops(expr, 0, totals, std::vector<std::string>(totals.size(), "true"));
  return per_lane ? totals : Run(lanes.count(), totals[0]);
}

/// No less than `extent` in any lane. Bounds would be far too wide over a dimension's whole range.
Extent Emitter::State::longest_of(const Extent& extent) {
  if (!extent.uses_dimensions()) return extent.bounds().max;
  Extent longest = 0;
  for (const Extent& value : lanes.spread(extent)) longest = maximum(longest, value);
  return longest;
}

/// An index's extent may differ between lanes: the loop runs to the largest, and `active` masks the rest.
void Emitter::State::emit_loops(const Expr& expr, std::size_t depth, const Run& totals,
                                const std::vector<std::string>& active) {
  if (depth == expr->indices.size()) return accumulate(expr, totals, active);
  const ir::Symbol& index = expr->indices[depth];
  const bool ragged = index.extent().uses(lanes.symbol());
  const Extent limit = maximum(ragged ? longest_of(index.extent()) : index.extent(), 0);
  const std::int64_t most = limit.bounds().max;
  if (most <= 0) return;
  const std::int64_t iterations = limit.uses_dimensions() ? std::max<std::int64_t>(limit.typical(), 1) : most;

  Block& outer = writer.block();
  Block body{&outer, index, writer.fresh_name(), outer.trips * static_cast<double>(iterations)};
  const std::string header = fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1}) {{", most >> 31 ? "i64" : "u32",
                                         body.index_name, writer.integer(limit));
  writer.enter(body);
  std::vector<std::string> inside = active;
  if (ragged) require_not_negative(index.extent() - index - 1, inside);
  const double round_trips = writer.work().round_trips;
  const std::size_t accesses = writer.work().accesses.size();
  emit_loops(expr, depth + 1, totals, inside);
  writer.enter(outer);
  scopes.erase(&body);

  const bool innermost = writer.work().round_trips == round_trips;
  const int unroll = innermost ? unroll_factor(body.lines.size(), iterations) : 1;
  if (innermost && writer.work().accesses.size() > accesses) writer.work().round_trips += body.trips / unroll;
  writer.line(fmt::format("#pragma unroll {}", unroll), 0);
  writer.line(header, 3.0 * static_cast<double>(iterations) / unroll);
  for (const std::string& line : body.lines) writer.line("  " + line, 0);
  writer.line("}", 0);
}

void Emitter::State::accumulate(const Expr& expr, const Run& totals, const std::vector<std::string>& active) {
  const Run& terms = emit(expr->arguments[0]);
  for (std::size_t i = 0; i < totals.size(); ++i) {
    const std::string guard = active[i] == "true" ? "" : fmt::format("if ({}) ", active[i]);
    const std::vector<std::string> pair{totals[i].text, terms[i].text};
    writer.line(
        fmt::format("{}{} = {};", guard, pair[0], operation_text(combining_op(expr->op), expr->type, pair)));
    if (terms[i].faulted != "false") {
      writer.line(fmt::format("{}{} |= {};", guard, totals[i].faulted, terms[i].faulted));
    }
  }
}

}  // namespace netrun::backend::cuda
