#pragma once

#include <netrun/plugin_abi.h>

#include "ir/plugin/call.h"

namespace netrun::ir {

/// Hands a call's fields to a plugin, each in the type that the plugin asks for.
class FieldSource {
 public:
  /// Both must outlive it.
  FieldSource(const Fields& fields, const Dims& dimensions) : fields_(fields), dimensions_(dimensions) {}

  NetrunFields interface();

  const std::vector<PluginField>& declared() const { return declared_; }
  /// What is wrong, after the plugin's name: a value does not fit its type, or a field was never asked for.
  std::optional<std::string> problem() const;

 private:
  const void* read(const PluginField& wanted, std::size_t& count);

  const Fields& fields_;
  const Dims& dimensions_;
  std::vector<PluginField> declared_;
  std::vector<Tensor> converted_;
  std::optional<std::string> misfit_;
};

}  // namespace netrun::ir
