#include <algorithm>

#include "backend/cuda/codegen/aligned.h"
#include "backend/cuda/codegen/cost.h"
#include "backend/cuda/codegen/stages.h"
#include "backend/cuda/launch.h"
#include "backend/cuda/providers.h"
#include "backend/packing.h"

namespace netrun::backend::cuda {
namespace {

constexpr std::int64_t scratch_alignment = 256;
/// A staged problem is offered with the best schedule of each stage, the second best of each, and so on.
constexpr std::size_t staged_variants = 3;

/// Mirrors `Fault` in kernels/types.cuh.
struct FaultArgument {
  std::int32_t* flag = nullptr;
  std::int32_t code = 0;
};

struct Candidate {
  std::string name;
  GeneratedKernel kernel;
  double estimated_us = 0;
};

/// The best first.
std::vector<Candidate> candidates_for(const Problem& problem, const Target& target) {
  std::vector<Candidate> candidates;
  for (const Schedule& schedule : propose_schedules(problem, target)) {
    GeneratedKernel kernel = generate_kernel(problem, schedule, target);
    const double us = estimate_us(problem, schedule, kernel, target);
    candidates.push_back({to_string(schedule), std::move(kernel), us});
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::estimated_us);
  return candidates;
}

using Address = std::function<void*(const Bindings&)>;

struct KernelCall {
  std::string source;
  ir::Extent blocks;
  int block_threads = 0;
  std::vector<Address> pointers;
  bool reports_faults = false;
  SizeTable sizes;

  Launch bind(const Bindings& bindings, Stream& stream) const {
    const LaunchShape shape{.grid = {static_cast<unsigned>(blocks.at(bindings.dims)), 1, 1},
                            .threads = static_cast<unsigned>(block_threads)};
    if (shape.grid[0] == 0) return [] {};
    Arguments arguments;
    for (const Address& pointer : pointers) arguments.add(pointer(bindings));
    if (reports_faults) arguments.add(FaultArgument{bindings.fault, bindings.fault_code});
    arguments.add(sizes.bytes(bindings.dims));
    return bind_kernel(stream, source, shape, std::move(arguments));
  }
};

/// Joins the kernels of a problem's stages into one tactic.
class TacticBuilder {
 public:
  explicit TacticBuilder(std::string name) : tactic_{.provider = "netrun", .name = std::move(name)} {}

  void add(const Problem& problem, const Candidate& candidate, bool is_last) {
    const GeneratedKernel& kernel = candidate.kernel;
    KernelCall call{.source = kernel.source,
                    .blocks = kernel.threads.blocks,
                    .block_threads = kernel.threads.block_threads,
                    .reports_faults = kernel.reports_faults,
                    .sizes = kernel.sizes};
    for (const Source& source : problem.sources)
      call.pointers.push_back(address_of(source, kernel.operands[call.pointers.size()].layout));
    call.pointers.push_back(is_last ? [](const Bindings& bindings) { return bindings.outputs[0]; }
                                    : reserve(problem.output));
    tactic_.name += "_" + candidate.name;
    tactic_.estimated_us += candidate.estimated_us;
    tactic_.sources.push_back(kernel.source);
    calls_.push_back(std::move(call));
  }

  Tactic finish() && {
    const auto calls = std::make_shared<const std::vector<KernelCall>>(std::move(calls_));
    tactic_.bind = [calls](const Bindings& bindings, Stream& stream) -> Launch {
      std::vector<Launch> launches;
      for (const KernelCall& call : *calls) launches.push_back(call.bind(bindings, stream));
      return in_turn(std::move(launches));
    };
    tactic_.workspace = workspace_.typical();
    tactic_.is_general = true;
    tactic_.resize = [name = tactic_.name, bind = tactic_.bind,
                      workspace = workspace_](const ir::Dims& dims) {
      return Tactic{.name = name, .workspace = static_cast<std::size_t>(workspace.at(dims)), .bind = bind};
    };
    return std::move(tactic_);
  }

 private:
  Address address_of(const Source& source, const ir::Layout& layout) {
    if (source.stage >= 0) return calls_[source.stage].pointers.back();
    if (!source.constant)
      return [port = source.port](const Bindings& bindings) { return bindings.inputs[port]; };
    tactic_.constants.push_back(packing_in(layout, *source.constant));
    return [at = tactic_.constants.size() - 1](const Bindings& bindings) { return bindings.constants[at]; };
  }

  Address reserve(const ir::Value& value) {
    const ir::Extent offset = workspace_;
    const ir::Extent bytes =
        storage_size(value.layout, value.shape) * static_cast<std::int64_t>(size_of(value.type));
    workspace_ = workspace_ + ceil_div(bytes, scratch_alignment) * scratch_alignment;
    return [offset](const Bindings& bindings) {
      return static_cast<std::byte*>(bindings.workspace) + offset.at(bindings.dims);
    };
  }

  Tactic tactic_;
  ir::Extent workspace_;
  std::vector<KernelCall> calls_;
};

void add_tactics(const Stages& stages, std::size_t variants, const Target& target,
                 std::vector<Tactic>& tactics) {
  std::vector<std::vector<Candidate>> candidates;
  std::size_t most = 0;
  for (const Problem& problem : stages.problems)
    most = std::max(most, candidates.emplace_back(candidates_for(problem, target)).size());
  for (std::size_t rank = 0; rank < std::min(most, variants); ++rank) {
    TacticBuilder builder(stages.name);
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      builder.add(stages.problems[i], candidates[i][rank < candidates[i].size() ? rank : 0],
                  i + 1 == candidates.size());
    }
    tactics.push_back(std::move(builder).finish());
  }
}

std::vector<Tactic> tactics_for(const Problem& problem, const Target& target) {
  std::vector<Tactic> tactics;
  add_tactics({"formula", {problem}}, SIZE_MAX, target, tactics);
  for (const Stages& stages : propose_stages(problem, target))
    add_tactics(stages, staged_variants, target, tactics);
  // The tuner need not compile what is far behind.
  const double best = std::ranges::min(tactics, {}, &Tactic::estimated_us).estimated_us;
  std::erase_if(tactics, [&](const Tactic& tactic) { return tactic.estimated_us > 4 * best; });
  return tactics;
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
  std::vector<Tactic> tactics = tactics_for(*problem, target);
  if (const std::optional<AlignedProblem> aligned = align_rows(*problem)) {
    const Tactic best = std::ranges::min(tactics_for(aligned->problem, target), {}, &Tactic::estimated_us);
    for (Tactic& tactic : tactics) use_where_aligned(tactic, best, aligned->dimensions);
  }
  return tactics;
}

}  // namespace netrun::backend::cuda
