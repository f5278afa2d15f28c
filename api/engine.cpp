#include <fmt/format.h>
#include <netrun/engine.h>

#include "api/describe.h"
#include "api/state.h"

namespace netrun {
namespace api {

std::shared_ptr<backend::Device> device_of(const BuildOptions& options) {
  const Device device = options.device ? *options.device : Device::open();
  return device.state().device.get();
}

backend::Options backend_options(const BuildOptions& options) {
  backend::Options result{.providers = options.providers,
                          .tune_seconds = options.tune_seconds.value_or(backend::default_tune_seconds),
                          .tactics_file = options.tactics.string(),
                          .seed = options.seed,
                          .on_progress = options.on_progress,
                          .on_warning = options.on_warning};
  if (options.on_trial) {
    result.on_trial = [tell = options.on_trial](const backend::Trial& trial) {
      tell(fmt::format("{}: {}/{}: {:+.2f} us measured, {:+.2f} us estimated ({:.2f} against {:.2f})",
                       trial.step, trial.provider, trial.tactic, trial.change_us,
                       trial.estimated_us - trial.incumbent_estimated_us, trial.estimated_us,
                       trial.incumbent_estimated_us));
    };
  }
  return result;
}

}  // namespace api

Engine::Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Engine Engine::load(const std::filesystem::path& path, const BuildOptions& options) {
  backend::EngineFile file = backend::read_engine_file(path);
  return Engine(
      std::make_shared<State>(std::move(file), api::device_of(options), api::backend_options(options)));
}

void Engine::save(const std::filesystem::path& path) const { state_->save(path); }

void Engine::save_tactics(const std::filesystem::path& path) const { state_->save_tactics(path); }

std::string Engine::device_name() const { return state_->device()->name(); }

std::vector<Dims> Engine::shapes() const {
  std::vector<Dims> shapes;
  for (const auto& plan : state_->plans()) shapes.push_back(plan->dims);
  return shapes;
}

Inspection Engine::inspect(const Dims& given) const {
  return api::describe_plan(*state_->plan(backend::resolve_dims(state_->graph(), {}, given)));
}

Context Engine::create_context() const { return Context(state_); }

}  // namespace netrun
