#include <fmt/format.h>
#include <netrun/engine.h>

#include "api/runtime/describe.h"
#include "api/runtime/layers.h"
#include "api/runtime/state.h"
#include "backend/engine/refit.h"
#include "io/checkpoint.h"
#include "io/file.h"

namespace netrun {

Engine::Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Engine Engine::load(const std::filesystem::path& path, const BuildOptions& options) {
  // The device opens while the file is read.
  const BuildOptions settled = api::with_device(options);
  return Engine(std::make_shared<State>(backend::read_engine_file(path), settled));
}

void Engine::preload() const { state_->load_plans(); }

void Engine::save(const std::filesystem::path& path) const {
  const std::string extension = io::lowercase_extension(path);
  const bool is_source = extension == ".net" || extension == ".onnx" || io::has_checkpoint_extension(path);
  if (std::error_code unknown;
      is_source && std::filesystem::is_regular_file(path, unknown) && !backend::is_engine_file(path))
    throw Error(
        fmt::format("the engine would replace '{}', which is a network or its weights", path.string()));
  state_->save(path);
}

void Engine::save_tactics(const std::filesystem::path& path) const { state_->save_tactics(path); }

Tensors Engine::weights() const { return backend::weights_of(state_->graph()); }

Engine Engine::refit(const Tensors& weights) const {
  backend::Refitted refitted = backend::refit(state_->graph(), weights);
  BuildOptions options = state_->options;
  options.tactics.clear();
  for (const Diagnostic& warning : refitted.warnings) {
    if (options.on_warning) options.on_warning(warning);
  }
  backend::EngineFile file = state_->choices();
  file.graph = std::move(refitted.graph);
  const auto state = std::make_shared<State>(std::move(file), options);
  state->load_plans();
  return Engine(state);
}

const Device& Engine::device() const { return *state_->options.device; }

std::string Engine::device_name() const { return state_->device()->name(); }

const Signature& Engine::signature() const { return state_->signature; }

std::vector<Dims> Engine::profiles() const { return backend::profiles_of(state_->graph()); }

std::vector<Dims> Engine::shapes() const {
  std::vector<Dims> shapes;
  preload();
  for (const auto& plan : state_->plans()) shapes.push_back(plan->dims);
  return shapes;
}

Inspection Engine::inspect(const Dims& given) const {
  return api::describe_plan(*state_->plan(backend::resolve_dims(state_->graph(), {}, given)));
}

std::vector<LayerInfo> Engine::layers(const Dims& given) const {
  return api::describe_layers(state_->graph(), given);
}

Context Engine::create_context() const { return Context(state_); }

}  // namespace netrun
