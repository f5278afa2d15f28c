#include "api/runtime/build_options.h"

#include <fmt/format.h>

#include "api/runtime/describe.h"

namespace netrun::api {
namespace {

std::string describe_trial(const backend::Trial& trial) {
  return fmt::format("{}: {}/{}: {:+.2f} us measured, {:+.2f} us estimated ({:.2f} against {:.2f})",
                     trial.step, trial.provider, trial.tactic, trial.change_us,
                     trial.estimated_us - trial.incumbent_estimated_us, trial.estimated_us,
                     trial.incumbent_estimated_us);
}

void add_selector(const BuildOptions& options, backend::Options& result) {
  if (options.select_tactics) {
    result.select = [select = options.select_tactics](const Dims& dims, const ir::Graph& lowered,
                                                      const backend::Step& step,
                                                      std::span<const backend::Tactic> tactics) {
      std::vector<StepInfo> candidates;
      for (const backend::Tactic& tactic : tactics)
        candidates.push_back(describe_step(lowered, step, tactic));
      return select(dims, candidates);
    };
  }
  if (options.on_tactics_chosen) {
    result.on_plan = [tell = options.on_tactics_chosen](const backend::Plan& plan,
                                                        std::span<const double> measured_us) {
      std::vector<StepInfo> winners = describe_plan(plan).steps;
      for (std::size_t i = 0; i < measured_us.size(); ++i) winners[i].measured_us = measured_us[i];
      tell(plan.dims, winners);
    };
  }
}

}  // namespace

BuildOptions with_device(BuildOptions options) {
  if (!options.device) options.device = Device::open();
  return options;
}

backend::Options backend_options(const BuildOptions& options) {
  backend::Options result{.providers = options.providers,
                          .max_workspace = options.max_workspace,
                          .timing_cache = options.timing_cache,
                          .tune_seconds = options.tune_seconds.value_or(backend::default_tune_seconds),
                          .tactics_file = options.tactics.string(),
                          .seed = options.seed,
                          .on_warning = options.on_warning,
                          .on_log = options.on_log};
  add_selector(options, result);
  if (options.on_progress) {
    result.on_progress = [tell = options.on_progress](std::string_view stage, std::size_t done,
                                                      std::size_t total) {
      if (!tell(stage, done, total)) throw Cancelled();
    };
  }
  if (options.on_log) {
    result.on_trial = [tell = options.on_log](const backend::Trial& trial) { tell(describe_trial(trial)); };
  }
  return result;
}

}  // namespace netrun::api
