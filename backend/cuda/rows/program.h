#pragma once

#include <optional>
#include <vector>

#include "backend/cuda/codegen/problem.h"

namespace netrun::backend::cuda {

/// One pass over a row.
struct RowPass {
  /// From the longest steps through memory to the shortest.
  std::vector<ir::Symbol> indices;
  ir::Expr body;
  /// Whether the last index walks through memory, so that neighbours on it are worth taking together.
  bool is_contiguous = false;
};

/// A region that reduces each row a few times, and then computes the row's elements from those statistics:
/// a softmax or a norm of any kind, with the formulas around it. A row is any set of the output's indices.
struct RowProgram {
  struct Statistic {
    ir::Op reduction = ir::Op::reduce_sum;
    RowPass terms;
    /// A read that stands for it in later passes.
    ir::Expr result;
  };

  /// The region. The operands of reads are its values, and then the statistics.
  ir::Graph graph;
  /// Ordered as a pass's are.
  std::vector<ir::Symbol> rows;
  /// Whether neighbouring rows, rather than a row's elements, lie side by side.
  bool lies_across = false;
  std::vector<Statistic> statistics;
  RowPass elements;
  /// A read of the output, where each element goes.
  ir::Expr destination;
};

/// Nothing for a single formula, which has no one to share its statistics with.
std::optional<RowProgram> as_row_program(const ir::Graph& region);

}  // namespace netrun::backend::cuda
