#include <algorithm>

#include "backend/cuda/codegen/cost.h"
#include "backend/cuda/codegen/packing.h"
#include "backend/cuda/launch.h"
#include "backend/cuda/providers.h"

namespace netrun::backend::cuda {
namespace {

/// Mirrors `Fault` in kernels/types.cuh.
struct FaultArgument {
  std::int32_t* flag = nullptr;
  std::int32_t code = 0;
};

Tactic make_tactic(const Problem& problem, const Schedule& schedule, const Target& target) {
  const GeneratedKernel kernel = generate_kernel(problem, schedule, target);
  Tactic tactic{.provider = "netrun",
                .name = "formula_" + to_string(schedule),
                .estimated_us = estimate_us(problem, schedule, kernel, target),
                .sources = {kernel.source}};
  std::vector<int> ports;
  for (const Source& source : problem.sources) {
    if (source.constant)
      tactic.constants.push_back(packing_in(kernel.operands[ports.size()].layout, *source.constant));
    ports.push_back(source.port);
  }
  const LaunchShape shape{.grid = {static_cast<unsigned>(kernel.threads.blocks), 1, 1},
                          .threads = static_cast<unsigned>(kernel.threads.block_threads)};
  tactic.bind = [source = kernel.source, shape, ports, reports_faults = kernel.reports_faults](
                    const Bindings& bindings, Stream& stream) {
    Arguments arguments;
    auto constant = bindings.constants.begin();
    for (const int port : ports) arguments.add(port < 0 ? *constant++ : bindings.inputs[port]);
    arguments.add(bindings.outputs[0]);
    if (reports_faults) arguments.add(FaultArgument{bindings.fault, bindings.fault_code});
    return bind_kernel(stream, source, shape, std::move(arguments));
  };
  return tactic;
}

Tactic tactic_for_empty_output() {
  return {.provider = "netrun", .name = "formula_empty", .bind = [](const Bindings&, Stream&) -> Launch {
            return [] {};
          }};
}

}  // namespace

std::vector<Tactic> offer_formula(const Step& step, const Target& target) {
  const std::optional<Problem> problem = as_problem(step.region);
  if (!problem) return {};
  if (volume(problem->output.shape) == 0) return {tactic_for_empty_output()};
  std::vector<Tactic> tactics;
  for (const Schedule& schedule : propose_schedules(*problem, target)) {
    tactics.push_back(make_tactic(*problem, schedule, target));
  }
  // The tuner need not compile what is far behind.
  const double best = std::ranges::min(tactics, {}, &Tactic::estimated_us).estimated_us;
  std::erase_if(tactics, [&](const Tactic& tactic) { return tactic.estimated_us > 4 * best; });
  return tactics;
}

}  // namespace netrun::backend::cuda
