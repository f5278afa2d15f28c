#pragma once

#include <map>
#include <set>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/codegen/lanes.h"
#include "backend/cuda/codegen/writer.h"

// What the files of the emitter share.

namespace netrun::backend::cuda {

/// One lane of a node's value.
struct Scalar {
  /// A variable or a literal, of the node's compute type.
  std::string text;
  /// The condition under which computing it met an index out of range.
  std::string faulted = "false";
  /// It is known to be zero where this condition fails.
  std::string zero_unless = "true";
};
using Run = std::vector<Scalar>;

/// A u32 for each two lanes of a 16-bit float; empty if the value cannot be had that way.
using Pairs = std::vector<std::string>;

/// What is known inside one block.
struct Scope {
  std::map<ir::Expr, Run> runs;
  std::map<ir::Expr, Pairs> pairs;
  /// Whether a node depends on the block's index.
  std::map<ir::Expr, bool> varies;
};

struct Emitter::State {
  std::vector<Operand> operands;
  Lanes lanes;
  Writer writer;
  std::map<const Block*, Scope> scopes;
  std::map<ir::Expr, std::string> provided;
  /// Symbols that stand for subscripts that depend on data, by variable and by the extent of the axis.
  std::map<std::pair<std::string, ir::Extent>, ir::Symbol> gathered;
  std::set<std::string> reported;
  /// What is being computed will be rounded to 16 bits or fewer.
  bool is_narrow = false;

  template <class Function>
  Run for_each_lane(Function function) const {
    Run run;
    for (std::size_t number = 0; number < lanes.count(); ++number) run.push_back(function(number));
    return run;
  }

  void require_not_negative(const ir::Extent& extent, std::vector<std::string>& conditions);
  bool varies_in(const Block& block, const ir::Expr& expr);
  const Run& emit(const ir::Expr& expr);
  Run emit_here(const ir::Expr& expr);
  Run emit_integer(const ir::Expr& expr);
  Run emit_check(const ir::Expr& expr);
  Run emit_select(const ir::Expr& expr);
  Run emit_index_comparison(const ir::Expr& expr);
  Run emit_function(std::string_view name, const ir::Expr& argument, double instructions);
  Run emit_cast_to_bytes(const ir::Expr& expr);
  Run emit_logistic(const ir::Expr& numerator, const ir::Expr& exponent);
  Run emit_operation(const ir::Expr& expr);
  Scalar apply(const ir::Expr& expr, std::vector<std::string> arguments);
  std::string finish(const Run& run, const std::string& type);

  // emitter_reads.cpp
  Run emit_extremum(const ir::Expr& expr);
  const Pairs& emit_pairs(const ir::Expr& expr);
  Pairs emit_pairs_here(const ir::Expr& expr);
  Pairs select_pairs(const ir::Expr& expr);
  Run load(const ir::Expr& read);
  ir::Symbol gather(const ir::Expr& subscript, std::string name, const ir::Extent& extent,
                    std::string& valid);

  // emitter_reductions.cpp
  Run emit_reduction(const ir::Expr& expr);
  void emit_loops(const ir::Expr& expr, std::size_t depth, const Run& totals,
                  const std::vector<std::string>& active);
  void accumulate(const ir::Expr& expr, const Run& totals, const std::vector<std::string>& active);
  ir::Extent longest_of(const ir::Extent& extent);
};

}  // namespace netrun::backend::cuda
