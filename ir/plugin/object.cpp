#include "ir/plugin/object.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/plugin/fields.h"
#include "ir/plugin/ports.h"
#include "ir/plugin/shapes.h"

namespace netrun::ir {
namespace {

using Texts = std::vector<std::string>;

NetrunWriter writer_into(Texts& texts) {
  return {&texts, [](void* host, const char* bytes, std::size_t count) {
            static_cast<Texts*>(host)->emplace_back(bytes, bytes + count);
          }};
}

/// Tactics files and reports show these names.
bool is_plain_name(const std::string& name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace

template <class Function, class... Arguments>
void PluginObject::call(Function function, std::string_view name, Arguments... arguments) const {
  if (function != nullptr) check(function(self_.get(), arguments...), name);
}

void PluginObject::check(NetrunStatus status, std::string_view name) const {
  if (status != nullptr) throw error(fmt::format("failed in {}: {}", name, status));
}

Error PluginObject::error(std::string_view predicate) const {
  return Error(diagnose(where_, fmt::format("{} {}", to_string(id_), predicate)));
}

PluginObject::PluginObject(const NetrunPlugin& functions, const PluginCall& call, Location where)
    : functions_(functions),
      id_(call.id),
      fields_(call.fields),
      where_(std::move(where)),
      self_(std::shared_ptr<void>(), functions.creator) {
  if (functions_.create != nullptr) {
    void* self = nullptr;
    check(functions_.create(functions_.creator, &self), "its constructor");
    self_.reset(self, functions_.destroy);
  }
  set_fields(largest_dimensions(call, {}));
  if (!call.state) return;
  if (functions_.load == nullptr) throw error("has a saved state in the engine, but its class loads none");
  this->call(functions_.load, "load", call.state->data(), call.state->size());
}

PluginObject PluginObject::clone() const {
  PluginObject copy = *this;
  if (functions_.create == nullptr) return copy;
  void* self = nullptr;
  call(functions_.clone, "clone", &self);
  copy.self_.reset(self, functions_.destroy);
  return copy;
}

void PluginObject::set_fields(const Dims& dimensions) {
  FieldSource source(fields_, dimensions);
  const NetrunFields fields = source.interface();
  call(functions_.fields, "fields", &fields);
  if (const std::optional<std::string> problem = source.problem()) throw error(*problem);
  declared_fields_ = source.declared();
}

void PluginObject::update_fields(const Dims& dimensions) {
  if (!largest_dimensions({.fields = fields_}, {}).empty()) set_fields(dimensions);
}

std::optional<std::vector<Value>> PluginObject::outputs(std::span<const Value> inputs,
                                                        std::size_t count) const {
  if (functions_.outputs == nullptr) return std::nullopt;
  ShapeBuilder builder(inputs, count, fields_);
  const NetrunShapes shapes = builder.interface();
  call(functions_.outputs, "outputs", &shapes);
  if (const std::optional<std::string> problem = builder.problem()) throw error(*problem);
  return builder.outputs();
}

std::string PluginObject::build_state() {
  call(functions_.build, "build");
  Texts parts;
  const NetrunWriter writer = writer_into(parts);
  call(functions_.save, "save", &writer);
  std::string state;
  for (const std::string& part : parts) state += part;
  return state;
}

bool PluginObject::supports(int position, const NetrunPorts& ports) const {
  std::int32_t answer = 1;
  call(functions_.supports, "supports", position, &ports, &answer);
  return answer != 0;
}

bool PluginObject::takes_broadcast(int input) const {
  std::int32_t answer = 0;
  call(functions_.takes_broadcast, "takes_broadcast", input, &answer);
  return answer != 0;
}

bool PluginObject::gives_broadcast(int output, const std::vector<std::int32_t>& input_is_broadcast) const {
  std::int32_t answer = 0;
  call(functions_.gives_broadcast, "gives_broadcast", output, input_is_broadcast.data(),
       static_cast<std::int32_t>(input_is_broadcast.size()), &answer);
  return answer != 0;
}

void PluginObject::configure(const NetrunPorts& ports) { call(functions_.configure, "configure", &ports); }

std::vector<std::string> PluginObject::tactics() const {
  Texts names;
  const NetrunWriter writer = writer_into(names);
  call(functions_.tactics, "tactics", &writer);
  for (const std::string& name : names) {
    if (!is_plain_name(name) || std::ranges::count(names, name) > 1)
      throw error(fmt::format("needs one word of its own for each tactic, which {:?} is not", name));
  }
  return names.empty() ? Texts{"default"} : names;
}

std::size_t PluginObject::workspace(const NetrunPorts& ports, int tactic) const {
  std::size_t bytes = 0;
  call(functions_.workspace, "workspace", &ports, tactic, &bytes);
  constexpr std::size_t more_than_any_device = std::size_t{1} << 48;
  if (bytes >= more_than_any_device) throw error(fmt::format("asks for {} bytes of workspace", bytes));
  return bytes;
}

bool PluginObject::capturable() const {
  std::int32_t answer = 0;
  call(functions_.capturable, "capturable", &answer);
  return answer != 0;
}

void PluginObject::initialize(const NetrunResources& resources) {
  call(functions_.initialize, "initialize", &resources);
}

void PluginObject::terminate() {
  if (functions_.terminate != nullptr) functions_.terminate(self_.get());
}

void PluginObject::attach(const NetrunResources& resources) { call(functions_.attach, "attach", &resources); }

void PluginObject::detach() {
  if (functions_.detach != nullptr) functions_.detach(self_.get());
}

void PluginObject::run(const NetrunRun& run) {
  if (run.ports.on_gpu != 0) {
    call(functions_.run_gpu, "run_gpu", &run);
  } else {
    call(functions_.run_cpu, "run_cpu", &run);
  }
}

}  // namespace netrun::ir
