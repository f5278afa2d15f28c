#pragma once

#include <netrun/error.h>
#include <netrun/plugin_abi.h>

#include "ir/plugin/call.h"

namespace netrun::ir {

/// One object of a plugin's class. It supplies the default for each function that the class leaves out, and
/// turns each failure into an `Error` at the call's place in the script.
class PluginObject {
 public:
  /// Creates it, sets its fields, with any dimension at its greatest, and loads the call's state.
  PluginObject(const NetrunPlugin& functions, const PluginCall& call, Location where);

  PluginObject clone() const;

  const NetrunPlugin& functions() const { return functions_; }
  const std::vector<PluginField>& declared_fields() const { return declared_fields_; }
  /// Sets the fields again if any depends on a dimension.
  void update_fields(const Dims& dimensions);

  /// Nothing if the class leaves them to the script.
  std::optional<std::vector<Value>> outputs(std::span<const Value> inputs, std::size_t count) const;
  /// Builds, and returns what the class then saves.
  std::string build_state();

  bool supports(int position, const NetrunPorts& ports) const;
  bool takes_broadcast(int input) const;
  bool gives_broadcast(int output, const std::vector<std::int32_t>& input_is_broadcast) const;
  void configure(const NetrunPorts& ports);
  /// At least one.
  std::vector<std::string> tactics() const;
  std::size_t workspace(const NetrunPorts& ports, int tactic) const;
  bool capturable() const;

  void initialize(const NetrunResources& resources);
  void terminate();
  void attach(const NetrunResources& resources);
  void detach();
  /// On the device that the run's ports name.
  void run(const NetrunRun& run);

  /// An error that starts with the plugin's name.
  Error error(std::string_view predicate) const;

 private:
  /// Calls a function of the class, if it has that one.
  template <class Function, class... Arguments>
  void call(Function function, std::string_view name, Arguments... arguments) const;
  void check(NetrunStatus status, std::string_view name) const;
  void set_fields(const Dims& dimensions);

  NetrunPlugin functions_;
  PluginId id_;
  Fields fields_;
  Location where_;
  std::vector<PluginField> declared_fields_;
  std::shared_ptr<void> self_;
};

}  // namespace netrun::ir
