#include "backend/cuda/codegen/emitter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "backend/cuda/codegen/accesses.h"
#include "backend/cuda/codegen/emitter_state.h"
#include "backend/cuda/codegen/idioms.h"
#include "backend/cuda/codegen/scalars.h"
#include "ir/analysis.h"

namespace netrun::backend::cuda {
namespace {

using ir::Expr;
using ir::Extent;
using ir::Op;

bool is_positive_zero(const Expr& expr) {
  if (expr->op == Op::integer) return expr->extent == Extent(0);
  return expr->op == Op::literal && expr->number == 0 && !std::signbit(expr->number);
}

bool is_byte(Type type) { return type == Type::i8 || type == Type::u8; }

/// An `integer` so small that differences of such cannot overflow.
bool is_small_integer(const Expr& expr) {
  constexpr std::int64_t limit = std::int64_t{1} << 60;
  return expr->op == Op::integer && expr->extent.bounds().min > -limit && expr->extent.bounds().max < limit;
}

}  // namespace

/// Adds to each lane's condition.
void Emitter::State::require_not_negative(const Extent& extent, std::vector<std::string>& conditions) {
  if (extent.bounds().min >= 0) return;
  const std::vector<Extent> values = lanes.spread(extent);
  for (std::size_t i = 0; i < conditions.size(); ++i) {
    conditions[i] = writer.all_of({conditions[i], writer.not_negative(values[i])});
  }
}

bool Emitter::State::varies_in(const Block& block, const Expr& expr) {
  std::map<Expr, bool>& known = scopes[&block].varies;
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  const ir::Symbol& index = *block.index;
  const auto bounded_by_index = [&](const ir::Symbol& other) { return other.extent().uses(index); };
  const auto varies = [&](const Expr& argument) { return varies_in(block, argument); };
  return known[expr] = std::ranges::count(expr->indices, index) == 0 &&
                       (expr->extent.uses(index) || std::ranges::any_of(expr->indices, bounded_by_index) ||
                        std::ranges::any_of(expr->arguments, varies));
}

/// Emits a node once, outside every loop that it does not depend on.
const Run& Emitter::State::emit(const Expr& expr) {
  Block* home = &writer.block();
  while (home->parent != nullptr && !varies_in(*home, expr)) home = home->parent;
  std::map<Expr, Run>& runs = scopes[home].runs;
  if (const auto found = runs.find(expr); found != runs.end()) return found->second;
  Block& previous = writer.enter(*home);
  Run run = emit_here(expr);
  writer.enter(previous);
  return runs[expr] = std::move(run);
}

Run Emitter::State::emit_here(const Expr& expr) {
  const std::string type = compute_name(expr->type);
  const auto widen = [&](const std::string& element) {
    return writer.define(type, fmt::format("cast_to<{}>({})", type, element));
  };
  if (const auto found = provided.find(expr); found != provided.end()) {
    return for_each_lane(
        [&](std::size_t i) { return Scalar{widen(fmt::format("{}[{}]", found->second, i))}; });
  }
  if (is_reduction(expr->op)) return emit_reduction(expr);
  if (const Expr x = argument_of_silu(expr); x && is_narrow) return emit_function("silu", x, 4);
  if (const Expr x = argument_of_gelu(expr); x && is_narrow) return emit_function("gelu", x, 9);
  if (const Expr x = argument_of_one_plus_erf(expr); x && (is_narrow || compute_type(x->type) != x->type))
    return emit_function("one_plus_erf", x, 10);
  if (expr->op == Op::convert && is_byte(expr->type) && compute_type(expr->arguments[0]->type) == Type::f32)
    return emit_cast_to_bytes(expr);
  if (const Expr exponent = exponent_of_logistic(expr); exponent && is_narrow)
    return emit_logistic(expr->arguments[0], exponent);
  switch (expr->op) {
    case Op::literal:
      return Run(lanes.count(), {literal_text(expr->number, expr->type)});
    case Op::integer:
      return emit_integer(expr);
    case Op::read: {
      Run run = load(expr);
      for (Scalar& scalar : run) scalar.text = widen(scalar.text);
      return run;
    }
    case Op::checked_index:
      return emit_check(expr);
    case Op::select:
      return emit_select(expr);
    case Op::minimum:
    case Op::maximum:
      return emit_extremum(expr);
    case Op::less:
    case Op::less_equal:
    case Op::equal:
      if (std::ranges::all_of(expr->arguments, is_small_integer)) return emit_index_comparison(expr);
      [[fallthrough]];
    default:
      return emit_operation(expr);
  }
}

Run Emitter::State::emit_integer(const Expr& expr) {
  const std::vector<Extent> values = lanes.spread(expr->extent);
  return for_each_lane([&](std::size_t i) {
    if (values[i].constant()) return Scalar{integer_text(values[i].value())};
    return Scalar{fmt::format("i64({})", writer.define_integer(values[i]))};
  });
}

Run Emitter::State::emit_check(const Expr& expr) {
  const Run& index = emit(expr->arguments[0]);
  const std::vector<Extent> extents = lanes.spread(expr->extent);
  return for_each_lane([&](std::size_t i) {
    const std::string extent = writer.integer(extents[i]);
    const std::string outside =
        writer.define("bool", fmt::format("u64({}) >= u64({})", index[i].text, extent));
    return Scalar{writer.define("i64", fmt::format("{} ? 0 : {}", outside, index[i].text)),
                  writer.any_of({index[i].faulted, outside})};
  });
}

Run Emitter::State::emit_select(const Expr& expr) {
  const Run& condition = emit(expr->arguments[0]);
  // A side that no lane can choose, as when the lane decides the condition, is left out.
  const auto side = [&](int position, std::string_view never) {
    const bool unused = std::ranges::all_of(condition, [&](const Scalar& c) { return c.text == never; });
    return unused ? Run(lanes.count()) : emit(expr->arguments[position]);
  };
  const Run if_true = side(1, "false");
  const Run if_false = side(2, "true");
  return for_each_lane([&](std::size_t i) {
    const std::string& test = condition[i].text;
    const auto choose = [&](const std::string& type, const std::string& a, const std::string& b) {
      if (test == "true" || a == b) return a;
      // `and` and `or` arrive as selects.
      if (b == "false") return writer.all_of({test, a});
      if (a == "true") return writer.any_of({test, b});
      return test == "false" ? b : writer.define(type, fmt::format("{} ? {} : {}", test, a, b));
    };
    // A predicated load has already put the zeros of a padding in place.
    const bool done = if_true[i].zero_unless == test && is_positive_zero(expr->arguments[2]);
    std::string text =
        done ? if_true[i].text : choose(compute_name(expr->type), if_true[i].text, if_false[i].text);
    const std::string faulted = choose("bool", if_true[i].faulted, if_false[i].faulted);
    return Scalar{std::move(text), writer.any_of({condition[i].faulted, faulted})};
  });
}

/// In 32 bits where possible, and in the form that the predicates of loads have.
Run Emitter::State::emit_index_comparison(const Expr& expr) {
  const Extent difference = expr->arguments[1]->extent - expr->arguments[0]->extent;
  std::vector<std::string> holds(lanes.count(), "true");
  require_not_negative(expr->op == Op::less ? difference - 1 : difference, holds);
  if (expr->op == Op::equal) require_not_negative(-difference, holds);
  return for_each_lane([&](std::size_t i) { return Scalar{holds[i]}; });
}

Run Emitter::State::emit_operation(const Expr& expr) {
  std::vector<const Run*> runs;
  for (const Expr& argument : expr->arguments) runs.push_back(&emit(argument));
  return for_each_lane([&](std::size_t i) {
    std::vector<std::string> arguments;
    std::vector<std::string> faults;
    for (const Run* run : runs) {
      arguments.push_back((*run)[i].text);
      faults.push_back((*run)[i].faulted);
    }
    Scalar result = apply(expr, std::move(arguments));
    result.faulted = writer.any_of(std::move(faults));
    if (expr->op == Op::convert) result.zero_unless = (*runs[0])[i].zero_unless;
    return result;
  });
}

Run Emitter::State::emit_function(std::string_view name, const Expr& argument, double instructions) {
  const Run& run = emit(argument);
  return for_each_lane([&](std::size_t i) {
    return Scalar{writer.define("f32", fmt::format("op::{}({})", name, run[i].text), instructions),
                  run[i].faulted};
  });
}

/// Two instructions round, saturate and pack four lanes.
Run Emitter::State::emit_cast_to_bytes(const Expr& expr) {
  constexpr std::size_t width = 4;
  const Expr unrounded = before_rounding(expr->arguments[0], expr->type);
  Run run = emit(unrounded ? unrounded : expr->arguments[0]);
  for (std::size_t first = 0; first < run.size(); first += width) {
    const std::span part = std::span(run).subspan(first, std::min(width, run.size() - first));
    std::vector<std::string> texts;
    for (const Scalar& scalar : part) texts.push_back(scalar.text);
    const std::string bytes =
        writer.define("auto",
                      fmt::format("to_bytes<{}, {}>({{{{{}}}}})", storage_name(expr->type),
                                  unrounded != nullptr, fmt::join(texts, ", ")),
                      2);
    for (std::size_t i = 0; i < part.size(); ++i)
      part[i] = {fmt::format("{}[{}]", bytes, i), part[i].faulted};
  }
  return run;
}

Run Emitter::State::emit_logistic(const Expr& numerator, const Expr& exponent) {
  const Run& above = emit(numerator);
  const Run& below = emit(exponent);
  return for_each_lane([&](std::size_t i) {
    const std::string text = fmt::format("{} * op::over_one_plus_exp({})", above[i].text, below[i].text);
    return Scalar{writer.define("f32", text, 8), writer.any_of({above[i].faulted, below[i].faulted})};
  });
}

Scalar Emitter::State::apply(const Expr& expr, std::vector<std::string> arguments) {
  const std::string type = compute_name(expr->type);
  const Type from = expr->arguments[0]->type;
  Op op = expr->op;
  if (op == Op::convert && compute_type(from) == compute_type(expr->type)) return {arguments[0]};
  if (op == Op::convert || op == Op::cast) return {writer.define(type, conversion_text(*expr, arguments[0]))};
  if (from == Type::boolean && op == Op::bit_and) return {writer.all_of(arguments)};
  if (from == Type::boolean && op == Op::bit_or) return {writer.any_of(arguments)};
  if (is_float(from) && (op == Op::maximum || op == Op::minimum)) {
    // Taps that are known to lie in a window's padding.
    const std::string idle = literal_text(op == Op::maximum ? -HUGE_VAL : HUGE_VAL, from);
    if (arguments[0] == idle || arguments[1] == idle) return {arguments[arguments[0] == idle ? 1 : 0]};
  }
  if (op == Op::power && expr->arguments[1]->op == Op::literal && expr->arguments[1]->number == 2) {
    op = Op::multiply;
    arguments[1] = arguments[0];
  }
  return {writer.define(type, operation_text(op, from, arguments), instruction_count(op, from))};
}

/// Reports the run's faults, and gathers its lanes into a `Vector`.
std::string Emitter::State::finish(const Run& run, const std::string& type) {
  std::vector<std::string> texts;
  std::vector<std::string> faults;
  for (const Scalar& scalar : run) {
    texts.push_back(scalar.text);
    faults.push_back(scalar.faulted);
  }
  const std::string faulted = writer.any_of(std::move(faults));
  if (faulted != "false" && reported.insert(faulted).second) {
    writer.line(fmt::format("fault.report_if({});", faulted));
  }
  return writer.define(fmt::format("Vector<{}, {}>", type, run.size()),
                       fmt::format("{{{{{}}}}}", fmt::join(texts, ", ")), 0);
}

Emitter::Emitter(std::vector<Operand> operands, ir::Symbol lane, SizeTable* sizes)
    : state_(std::make_unique<State>(std::move(operands), Lanes(std::move(lane)), sizes)) {}

Emitter::~Emitter() = default;

void Emitter::bind(const ir::Symbol& symbol, std::string name) {
  state_->writer.bind(symbol, std::move(name));
}

void Emitter::provide(const Expr& expr, std::string run) { state_->provided[expr] = std::move(run); }

std::string Emitter::compute(const Expr& expr) {
  state_->is_narrow = compute_type(expr->type) != expr->type || is_byte(expr->type);
  return state_->finish(state_->emit(expr), compute_name(expr->type));
}

std::string Emitter::load(const Expr& read) {
  return state_->finish(state_->load(read), storage_name(state_->operands.at(read->operand).value.type));
}

void Emitter::store(const Operand& to, std::span<const Extent> subscripts, const std::string& run,
                    std::span<const Extent> margins) {
  std::vector<std::string> valid(state_->lanes.count(), "true");
  for (const Extent& margin : margins) state_->require_not_negative(margin, valid);
  std::vector<Element> elements;
  for (const Extent& offset :
       state_->lanes.spread(element_offset(to.value.layout, to.value.shape, subscripts)))
    elements.push_back({offset, valid[elements.size()]});
  store_elements(state_->writer, to, elements, run);
}

std::string Emitter::integer(const Extent& extent) { return state_->writer.integer(extent); }

std::string Emitter::code() const {
  std::string text;
  for (const std::string& line : state_->writer.root().lines) text += fmt::format("  {}\n", line);
  return text;
}

const ThreadWork& Emitter::work() const { return state_->writer.work(); }

}  // namespace netrun::backend::cuda
