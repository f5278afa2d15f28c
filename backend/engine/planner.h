#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/files/plan_image.h"
#include "backend/files/tactics_file.h"
#include "backend/options.h"
#include "backend/planning/alternatives.h"
#include "backend/running/constant_pool.h"

namespace netrun::backend {

/// Makes the plan for one shape, or a general one, which is not tuned and has no memory plan.
/// On a device that can run, the plan is compiled, its constants are in `pool`,
/// and each of its tactics has been seen to bind.
class Planner {
 public:
  /// `options` and `pool` must outlive it.
  Planner(ir::Graph lowered, ir::Dims dims, std::shared_ptr<Device> device, const Options& options,
          ConstantPool& pool);
  /// Only for `follow`, with the record of the restored plan.
  Planner(RestoredPlan restored, ir::Dims dims, std::shared_ptr<Device> device, const Options& options,
          ConstantPool& pool);

  /// From cached choices, else the tuner if `tuned`, else the cost model.
  Plan choose(bool tuned);
  /// Throws an `Error` at the entry that does not fit. If the record is another release's, that is a warning,
  /// and the step is chosen afresh.
  Plan follow(const PlanRecord& record);

 private:
  /// A step whose tactic threw `Unsupported`.
  struct Refusal {
    std::size_t step = 0;
    std::string reason;
  };

  Plan follow_what_fits(const PlanRecord& record);
  Plan assemble(const std::vector<Pick>& picks) const;
  std::vector<Refusal> load(Plan& plan);
  std::vector<Refusal> try_binding(const Plan& plan, Stream& stream) const;

  ir::Dims dims_;
  std::shared_ptr<Device> device_;
  const Options* options_;
  ConstantPool* pool_;
  ir::Graph graph_;
  Alternatives alternatives_;
};

/// Compiles the code of all steps in one batch.
Binaries compile_plan(const Plan& plan, const Options& options);
/// The same for several plans of one device. The planner leaves this to its caller for general plans, of
/// which each has too few new kernels to keep the cores busy.
Binaries compile_plans(std::span<const std::shared_ptr<const Plan>> plans, const Options& options);

}  // namespace netrun::backend
