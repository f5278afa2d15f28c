#include <netrun/engine.h>

#include "api/describe.h"
#include "api/state.h"

namespace netrun {

Engine::Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Engine Engine::load(const std::filesystem::path& path, const BuildOptions& options) {
  // The device opens while the file is read.
  const BuildOptions settled = api::with_device(options);
  const auto state = std::make_shared<State>(backend::read_engine_file(path), settled);
  state->load_plans();
  return Engine(state);
}

void Engine::save(const std::filesystem::path& path) const { state_->save(path); }

void Engine::save_tactics(const std::filesystem::path& path) const { state_->save_tactics(path); }

const Device& Engine::device() const { return *state_->options.device; }

std::string Engine::device_name() const { return state_->device()->name(); }

const Signature& Engine::signature() const { return state_->signature; }

std::vector<Dims> Engine::profiles() const { return backend::profiles_of(state_->graph()); }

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
