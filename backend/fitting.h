#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backend/plan.h"

// From general steps and plans, whose extents follow dimensions, to those of one shape.

namespace netrun::backend {

/// In a step from an engine file, a constant of this size may hold zeros, since it is stored packed.
inline constexpr std::size_t least_omitted_bytes = 32768;

/// `step` with constant extents.
Step fit_step(const Step& step, const ir::Dims& dims);
/// The same at the shape that it is planned for.
Step typical_step(const Step& step);

/// The tactic of `step` at one shape, without its sources and constants. It refers to `tactic`. Throws
/// `Unsupported` if that has no way to run the shape after all.
Tactic fit_tactic(const Step& step, const Tactic& tactic, const ir::Dims& dims);

/// What each step touches, for `plan_memory`.
std::vector<Access> accesses_of(std::span<const PlannedStep> steps);

/// Fits one general plan to shapes. That runs no pass and writes no code: it works out extents, lets each
/// tactic choose among its compiled kernels, and lays out the memory.
class Fitter {
 public:
  explicit Fitter(Plan general);

  const std::shared_ptr<const Plan>& general() const { return general_; }
  Plan fit(const ir::Dims& dims) const;

 private:
  std::shared_ptr<const Plan> general_;
  Aliases aliases_;
};

/// A fitted plan with the nodes and regions that it left out, to be described rather than run.
Plan in_detail(Plan plan);

using Provider = std::function<std::vector<Tactic>(const Step&)>;

/// The offers of a provider that needs constant extents but compiles nothing, as a library does. For a
/// general step it is asked again at each shape.
std::vector<Tactic> offer_by_shape(const Step& step, const Provider& provider);

}  // namespace netrun::backend
