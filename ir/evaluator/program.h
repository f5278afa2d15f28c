#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ir/evaluator/dag.h"
#include "ir/evaluator/loop.h"

namespace netrun::ir::evaluator {

class Frame;

/// Computes one scalar for the lanes of a row, or just once if it does not vary across them.
struct Instruction {
  bool varies = false;
  std::function<void(Frame&, int lanes)> run;
};

using Block = std::vector<Instruction>;

/// An assignment compiled to instructions over rows. Interpreting an instruction costs the same however many
/// lanes it covers, so long rows run nearly as fast as compiled code.
class Program {
 public:
  /// No index may have an extent of 0.
  explicit Program(const Assignment& assignment);

  /// Runs on all cores.
  void run(std::span<const std::int64_t> parameters, std::span<const void* const> inputs, void* output) const;

  double cycles() const {
    return schedules_[Dag::output_level].cycles() + schedules_[Dag::setup_level].cycles();
  }

 private:
  std::vector<Schedule> schedules_;
  /// What is the same for all elements, what is the same for all rows, and the rest.
  Block setup_;
  Block shared_;
  Block body_;
  std::size_t variables_ = 0;
  std::size_t registers_ = 0;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace netrun::ir::evaluator
