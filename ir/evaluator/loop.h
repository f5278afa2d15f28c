#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/evaluator/dag.h"

namespace netrun::ir::evaluator {

/// How an affine value changes across the lanes of a row: in runs of `length` lanes, `stride` apart.
struct Pattern {
  int length = 1;
  std::int64_t stride = 0;
  /// Each run's first value, less that of lane 0.
  std::vector<std::int64_t> starts;
};

/// Walks over the values of some variables a row at a time. A row's lanes hold a piece of the first of the
/// `lane_variables` and all of the others, so short axes merge and a short row is a prefix of a whole one.
class Loop {
 public:
  /// Rows stay small enough for the first-level cache.
  static constexpr int max_lanes = 1024;

  /// The last `across` of `order`, which is outermost first, run across the lanes.
  Loop(const Dag& dag, std::span<const Variable> order, int across);

  const std::vector<Variable>& lane_variables() const { return lane_variables_; }
  /// The lane variables of which every row holds all values.
  const std::vector<Variable>& whole_variables() const { return whole_variables_; }
  /// Whether all rows have the same values of a scalar.
  bool repeats(const Scalar& scalar) const;
  int lanes() const { return lanes_; }
  std::int64_t rows() const { return rows_; }

  /// Sets the variables to their values in lane 0 of `row`, and returns how many lanes that row has.
  int seek(std::int64_t row, std::vector<std::int64_t>& values) const;

  /// The length and stride of `pattern(affine)`, which are quick to find.
  Pattern first_run(const Affine& affine) const;
  Pattern pattern(const Affine& affine) const;

 private:
  struct Axis {
    Variable variable = 0;
    std::int64_t extent = 1;
    /// How many of its values one row holds, and how many rows it takes to hold them all.
    std::int64_t step = 1;
    std::int64_t trips = 1;
  };

  /// Innermost first.
  std::vector<Axis> axes_;
  std::vector<Variable> lane_variables_;
  std::vector<Variable> whole_variables_;
  int lanes_ = 1;
  std::int64_t rows_ = 1;
};

/// A loop for one level, with a guess at the processor cycles that each of its rows takes.
struct Schedule {
  Loop loop;
  double row_cycles = 0;
  /// For what the output's rows all share, which is computed once.
  double shared_cycles = 0;

  double cycles() const { return shared_cycles + (row_cycles * static_cast<double>(loop.rows())); }
};

/// For each level, the cheapest way to run it when it has the lanes to itself.
std::vector<Schedule> schedule(const Dag& dag);

}  // namespace netrun::ir::evaluator
