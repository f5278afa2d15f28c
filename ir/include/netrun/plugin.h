#pragma once

// Plugins in C++17 or later. This is all inline, so a plugin's library does not link to netrun.

#include <netrun/plugin_views.h>

#include <exception>
#include <string_view>

namespace netrun::plugin {

/// Override `run_cpu`, `run_gpu` or both, and whatever else you need, publicly. To fail, throw. Objects are
/// default-constructed and cloned by copying. No object is used by two threads at once.
class Plugin {
 public:
  virtual ~Plugin() = default;

  /// Names each field once: `field("slope", slope)`.
  virtual void fields(const Fields& /*field*/) {}
  /// The types and shapes of the outputs. By default, the script's declaration gives them.
  virtual void outputs(const Shapes& /*shapes*/) const {}

  /// Runs once for each call in a network that is being built, and never for a loaded engine.
  virtual void build() {}
  /// What is saved after `build` travels in the engine, and is loaded into each later object.
  virtual std::string save() const { return {}; }
  virtual void load(std::string_view /*state*/) {}

  /// Whether it takes the type and format of `ports[position]`, given those of the ports before it.
  /// By default it takes the script's types, and `linear` or the formats of `@supports`.
  virtual bool supports(int /*position*/, const Operands& /*ports*/) const { return true; }
  /// Whether an input that repeats one item over the batch may come as that item. By default it is repeated.
  virtual bool takes_broadcast(int /*input*/) const { return false; }
  /// Whether the output's items are all alike, given the inputs of which that is so. It then writes one.
  virtual bool gives_broadcast(int /*output*/, const std::vector<bool>& /*inputs*/) const { return false; }

  /// Is told the agreed types and formats, with the largest shapes; a clone is then told its own shapes.
  virtual void configure(const Operands& /*ports*/) {}
  /// The names of the ways in which it can run as configured, the likeliest first. The tuner times them.
  virtual std::vector<std::string> tactics() const { return {}; }
  /// The bytes of scratch memory that a run needs.
  virtual std::size_t workspace(const Operands& /*ports*/, int /*tactic*/) const { return 0; }
  /// Whether `run_gpu` does nothing but enqueue the same work each time, so that a CUDA graph can replay it.
  virtual bool capturable() const { return false; }

  /// Acquires what all clones share, before the first is made. `terminate` follows the last one's end.
  virtual void initialize(const Resources& /*engine*/) {}
  virtual void terminate() noexcept {}
  /// These two bracket the life of a context's clone.
  virtual void attach(const Resources& /*context*/) {}
  virtual void detach() noexcept {}

  virtual void run_cpu(const Run& /*run*/) {}
  virtual void run_gpu(const Run& /*run*/) {}
};

// Hidden, so that libraries which use the same names for their classes stay apart.
#pragma GCC visibility push(hidden)
namespace detail {

/// No exception may cross the boundary.
template <class Action>
NetrunStatus guarded(const Action& action) noexcept {
  thread_local std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  } catch (...) {
    return "it threw something that is no std::exception";
  }
}

inline Plugin& object(void* self) { return *static_cast<Plugin*>(self); }

/// The C functions that call `Plugin`'s methods.
inline NetrunPlugin forwarding_functions() {
  NetrunPlugin c{};
  c.destroy = [](void* self) { delete &object(self); };
  c.fields = [](void* self, const NetrunFields* fields) {
    return guarded([&] { object(self).fields(Fields(*fields)); });
  };
  c.outputs = [](void* self, const NetrunShapes* shapes) {
    return guarded([&] { object(self).outputs(Shapes(*shapes)); });
  };
  c.build = [](void* self) { return guarded([&] { object(self).build(); }); };
  c.save = [](void* self, const NetrunWriter* writer) {
    return guarded([&] {
      const std::string state = object(self).save();
      writer->write(writer->host, state.data(), state.size());
    });
  };
  c.load = [](void* self, const char* state, std::size_t bytes) {
    return guarded([&] { object(self).load({state, bytes}); });
  };
  c.supports = [](void* self, std::int32_t position, const NetrunPorts* ports, std::int32_t* answer) {
    return guarded([&] { *answer = object(self).supports(position, Operands(*ports)) ? 1 : 0; });
  };
  c.takes_broadcast = [](void* self, std::int32_t input, std::int32_t* answer) {
    return guarded([&] { *answer = object(self).takes_broadcast(input) ? 1 : 0; });
  };
  c.gives_broadcast = [](void* self, std::int32_t output, const std::int32_t* inputs, std::int32_t count,
                         std::int32_t* answer) {
    return guarded([&] {
      *answer = object(self).gives_broadcast(output, std::vector<bool>(inputs, inputs + count)) ? 1 : 0;
    });
  };
  c.configure = [](void* self, const NetrunPorts* ports) {
    return guarded([&] { object(self).configure(Operands(*ports)); });
  };
  c.tactics = [](void* self, const NetrunWriter* writer) {
    return guarded([&] {
      for (const std::string& name : object(self).tactics())
        writer->write(writer->host, name.data(), name.size());
    });
  };
  c.workspace = [](void* self, const NetrunPorts* ports, std::int32_t tactic, std::size_t* bytes) {
    return guarded([&] { *bytes = object(self).workspace(Operands(*ports), tactic); });
  };
  c.capturable = [](void* self, std::int32_t* answer) {
    return guarded([&] { *answer = object(self).capturable() ? 1 : 0; });
  };
  c.initialize = [](void* self, const NetrunResources* resources) {
    return guarded([&] { object(self).initialize(Resources(*resources)); });
  };
  c.terminate = [](void* self) { object(self).terminate(); };
  c.attach = [](void* self, const NetrunResources* resources) {
    return guarded([&] { object(self).attach(Resources(*resources)); });
  };
  c.detach = [](void* self) { object(self).detach(); };
  c.run_cpu = [](void* self, const NetrunRun* run) {
    return guarded([&] { object(self).run_cpu(Run(*run)); });
  };
  c.run_gpu = [](void* self, const NetrunRun* run) {
    return guarded([&] { object(self).run_gpu(Run(*run)); });
  };
  return c;
}

/// A pointer to a method has the type of the class that declares it.
template <class Method, class Class>
constexpr bool is_overridden(Method Class::* /*method*/) {
  return !std::is_same_v<Class, Plugin>;
}

inline std::vector<NetrunPlugin>& exported() {
  static std::vector<NetrunPlugin> classes;
  return classes;
}

}  // namespace detail

/// `T` as the C interface has it. The strings must outlive the result.
template <class T>
NetrunPlugin describe(const char* name, const char* version = "1", const char* name_space = "") {
  using detail::is_overridden;
  constexpr bool saves = is_overridden(&T::save);
  static_assert(is_overridden(&T::run_cpu) || is_overridden(&T::run_gpu), "override run_cpu or run_gpu");
  static_assert(saves == is_overridden(&T::load), "save and load go together");
  static_assert(saves || !is_overridden(&T::build), "what build makes is lost without save and load");

  NetrunPlugin c = detail::forwarding_functions();
  c.abi = NETRUN_PLUGIN_ABI;
  c.name = name;
  c.version = version;
  c.name_space = name_space;
  c.create = [](void* /*creator*/, void** self) {
    return detail::guarded([&] { *self = static_cast<Plugin*>(new T()); });
  };
  c.clone = [](void* self, void** copy) {
    return detail::guarded(
        [&] { *copy = static_cast<Plugin*>(new T(static_cast<const T&>(detail::object(self)))); });
  };
  // For these, netrun has to know that the class has nothing to say.
  if (!saves) c.build = nullptr;
  if (!saves) c.save = nullptr;
  if (!saves) c.load = nullptr;
  if (!is_overridden(&T::outputs)) c.outputs = nullptr;
  if (!is_overridden(&T::supports)) c.supports = nullptr;
  if (!is_overridden(&T::run_cpu)) c.run_cpu = nullptr;
  if (!is_overridden(&T::run_gpu)) c.run_gpu = nullptr;
  return c;
}
#pragma GCC visibility pop

}  // namespace netrun::plugin

extern "C" [[gnu::used, gnu::visibility("default")]] inline const NetrunPlugin* netrun_plugin_at(
    std::size_t position) {
  const std::vector<NetrunPlugin>& classes = netrun::plugin::detail::exported();
  return position < classes.size() ? &classes[position] : nullptr;
}

#define NETRUN_PLUGIN_JOIN(a, b) a##b
#define NETRUN_PLUGIN_VARIABLE(line) NETRUN_PLUGIN_JOIN(netrun_plugin_on_line_, line)

/// Exports a class from a library: `NETRUN_PLUGIN(Gram, "gram", "1", "demo");`. The last two are optional.
#define NETRUN_PLUGIN(Class, ...)                                       \
  [[maybe_unused]] static const bool NETRUN_PLUGIN_VARIABLE(__LINE__) = \
      (::netrun::plugin::detail::exported().push_back(::netrun::plugin::describe<Class>(__VA_ARGS__)), true)
