#include "ir/plugin/instance.h"

#include <fmt/format.h>

namespace netrun::ir {

PluginInstance::PluginInstance(const NetrunPlugin& functions, PluginCall call, std::vector<Value> ports,
                               std::size_t input_count, const Location& where, bool on_gpu)
    : call_(std::move(call)),
      ports_(std::move(ports)),
      input_count_(input_count),
      on_gpu_(on_gpu),
      object_(std::make_unique<PluginObject>(functions, call_, where)) {
  // Only a graph that no engine has taken yet lacks its state.
  if (!call_.state && functions.save != nullptr) object_->build_state();
  const PluginPorts largest(call_, ports_, input_count_, largest_dimensions(call_, ports_), on_gpu_);
  object_->configure(largest.get());
  for (std::string& name : object_->tactics())
    tactics_.push_back(
        {std::move(name), object_->workspace(largest.get(), static_cast<int>(tactics_.size()))});
}

PluginInstance::~PluginInstance() {
  const auto scope = place_.enter();
  if (resources_) object_->terminate();
  object_.reset();
  resources_.reset();
}

void PluginInstance::initialize(const std::function<PluginPlace()>& make_place) {
  const std::scoped_lock lock(mutex_);
  if (resources_) return;
  place_ = make_place();
  auto resources = std::make_unique<PluginResources>(place_.sources);
  resources->explain_refusal([&] { object_->initialize(resources->interface()); });
  resources_ = std::move(resources);
}

PluginObject PluginInstance::clone() {
  const std::scoped_lock lock(mutex_);
  return object_->clone();
}

PluginClone::PluginClone(std::shared_ptr<PluginInstance> instance, PluginResources::Sources sources,
                         const Dims& dimensions, int tactic)
    : instance_(std::move(instance)),
      ports_(instance_->call_, instance_->ports_, instance_->input_count_, dimensions, instance_->on_gpu_),
      tactic_(tactic),
      resources_(std::make_unique<PluginResources>(std::move(sources))),
      object_(std::make_unique<PluginObject>(instance_->clone())) {
  resources_->explain_refusal([&] { object_->attach(resources_->interface()); });
  try {
    resources_->explain_refusal([&] { configure(dimensions); });
  } catch (...) {
    release();
    throw;
  }
}

PluginClone::~PluginClone() { release(); }

void PluginClone::configure(const Dims& dimensions) {
  object_->update_fields(dimensions);
  object_->configure(ports_.get());
  const std::size_t planned = instance_->tactics_[tactic_].workspace;
  if (const std::size_t needed = object_->workspace(ports_.get(), tactic_); needed > planned) {
    throw object_->error(
        fmt::format("needs {} bytes of workspace, but asked for {} at its largest shapes", needed, planned));
  }
}

void PluginClone::release() {
  const auto scope = instance_->place_.enter();
  object_->detach();
  object_.reset();
  resources_.reset();
}

void PluginClone::run(void* workspace, void* stream) {
  const NetrunRun run{.ports = ports_.get(), .workspace = workspace, .stream = stream, .tactic = tactic_};
  resources_->explain_refusal([&] { object_->run(run); });
}

}  // namespace netrun::ir
