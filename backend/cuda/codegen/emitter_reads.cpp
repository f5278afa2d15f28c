// How the emitter loads a read, and keeps 16-bit floats in the pairs that it loaded them in.

#include <fmt/format.h>

#include "backend/cuda/codegen/accesses.h"
#include "backend/cuda/codegen/emitter_state.h"
#include "backend/cuda/codegen/scalars.h"

namespace netrun::backend::cuda {

using ir::Expr;
using ir::Extent;
using ir::Op;

/// A symbol for one lane of a subscript that depends on data, which adds to the lane's `valid`.
/// Lanes with equal subscripts get one symbol, so that a row of a table still moves in vectors.
ir::Symbol Emitter::State::gather(const Expr& subscript, std::string name, const Extent& extent,
                                  std::string& valid) {
  valid = writer.all_of({valid, writer.not_negative(extent - 1)});
  if (subscript->op != Op::checked_index || subscript->extent != extent) {
    const std::string inside =
        writer.define("bool", fmt::format("u64({}) < u64({})", name, writer.integer(extent)));
    valid = writer.all_of({valid, inside});
    name = writer.define("i64", fmt::format("{} ? {} : 0", inside, name));
  }
  const ir::Symbol& symbol =
      gathered.try_emplace({name, extent}, ir::Symbol::index("gathered", extent)).first->second;
  writer.bind(symbol, name);
  return symbol;
}

/// The lanes are of the operand's storage type.
Run Emitter::State::load(const Expr& read) {
  const Operand& operand = operands.at(read->operand);
  Run run(lanes.count());
  std::vector<std::string> valid(run.size(), "true");
  std::vector<ir::Substitution> from_data(run.size());
  std::vector<Extent> subscripts;
  for (const Expr& argument : read->arguments) {
    const Extent& extent = operand.value.shape[subscripts.size()];
    if (argument->op == Op::integer) {
      subscripts.push_back(argument->extent);
      require_not_negative(argument->extent, valid);
      require_not_negative(extent - 1 - argument->extent, valid);
      continue;
    }
    const ir::Symbol placeholder = ir::Symbol::index("subscript", extent);
    subscripts.emplace_back(placeholder);
    const Run& index = emit(argument);
    for (std::size_t i = 0; i < run.size(); ++i) {
      from_data[i].emplace(placeholder, gather(argument, index[i].text, extent, valid[i]));
      run[i].faulted = writer.any_of({run[i].faulted, index[i].faulted});
    }
  }
  std::vector<Element> elements;
  for (const Extent& offset :
       lanes.spread(element_offset(operand.value.layout, operand.value.shape, subscripts))) {
    elements.push_back({offset.substitute(from_data[elements.size()]), valid[elements.size()]});
  }
  const std::vector<LoadedElement> loaded = load_elements(writer, operand, read->operand, elements);
  for (std::size_t i = 0; i < run.size(); ++i) {
    run[i].text = loaded[i].text;
    run[i].zero_unless = loaded[i].loaded;
  }
  return run;
}

/// Choosing among stored 16-bit floats rounds nothing, so it needs no conversion, and takes two at a time.
Run Emitter::State::emit_extremum(const Expr& expr) {
  const bool is_short = expr->type == Type::f16 || expr->type == Type::bf16;
  if (!is_short || lanes.count() % 2 != 0 || emit_pairs(expr).empty()) return emit_operation(expr);
  const Pairs& pairs = emit_pairs(expr);
  return for_each_lane([&](std::size_t i) {
    return Scalar{writer.define(
        "f32", fmt::format("f32(halves<{}>({})[{}])", storage_name(expr->type), pairs[i / 2], i % 2))};
  });
}

const Pairs& Emitter::State::emit_pairs(const Expr& expr) {
  std::map<Expr, Pairs>& known = scopes[&writer.block()].pairs;
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  Pairs pairs = provided.contains(expr) ? Pairs() : emit_pairs_here(expr);
  return known[expr] = std::move(pairs);
}

Pairs Emitter::State::emit_pairs_here(const Expr& expr) {
  const std::string type = storage_name(expr->type);
  Pairs pairs;
  if (expr->op == Op::select) return select_pairs(expr);
  if (expr->op == Op::literal && std::isinf(expr->number)) {
    const std::string half = fmt::format("{}({})", type, literal_text(expr->number, Type::f32));
    pairs.assign(lanes.count() / 2, writer.define("u32", fmt::format("pair_of({0}, {0})", half), 0));
  } else if (expr->op == Op::read && static_subscripts(expr)) {
    const Run run = load(expr);
    for (std::size_t i = 0; i < run.size(); i += 2)
      pairs.push_back(writer.define("u32", fmt::format("pair_of({}, {})", run[i].text, run[i + 1].text), 0));
  } else if (expr->op == Op::minimum || expr->op == Op::maximum) {
    const Pairs& left = emit_pairs(expr->arguments[0]);
    const Pairs& right = left.empty() ? left : emit_pairs(expr->arguments[1]);
    for (std::size_t i = 0; i < right.size(); ++i) {
      const std::string call =
          fmt::format("{}_of_pairs<{}>({}, {})", to_string(expr->op), type, left[i], right[i]);
      pairs.push_back(left[i] == right[i] ? left[i] : writer.define("u32", call));
    }
  }
  return pairs;
}

Pairs Emitter::State::select_pairs(const Expr& expr) {
  const Run& condition = emit(expr->arguments[0]);
  for (std::size_t i = 0; i < condition.size(); ++i) {
    if (condition[i].faulted != "false" || condition[i].text != condition[i ^ 1U].text) return {};
  }
  const Pairs& if_true = emit_pairs(expr->arguments[1]);
  const Pairs& if_false = if_true.empty() ? if_true : emit_pairs(expr->arguments[2]);
  Pairs pairs;
  for (std::size_t i = 0; i < if_false.size(); ++i) {
    const std::string& test = condition[2 * i].text;
    if (test == "true" || test == "false") {
      pairs.push_back(test == "true" ? if_true[i] : if_false[i]);
    } else {
      pairs.push_back(writer.define("u32", fmt::format("{} ? {} : {}", test, if_true[i], if_false[i])));
    }
  }
  return pairs;
}

}  // namespace netrun::backend::cuda
