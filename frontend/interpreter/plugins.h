#pragma once

#include "frontend/interpreter/interpreter.h"
#include "ir/plugin/call.h"

namespace netrun::frontend {

/// Records one call of a plugin, inside the frame of that call.
class PluginRecorder {
 public:
  /// `arguments` pair up with the parameters.
  PluginRecorder(Interpreter& interpreter, const Layer& plugin, Values arguments);

  /// A tensor, or a list of them for several outputs.
  Value record() &&;

 private:
  /// Leaves the call, once an error inside it has been reported.
  struct Abandoned {};

  /// What the declaration says of an output.
  struct Declared {
    std::optional<Type> type;
    std::optional<ir::Shape> shape;
  };

  void read_identity();
  void sort_arguments();
  void convert_inputs();
  Type supported_type(Type own, const syntax::Parameter& parameter) const;
  /// The type that a pattern names outright, as opposed to binding a name such as `T`.
  std::optional<Type> fixed_type(const syntax::Pattern& pattern) const;

  /// Makes the call's definition, and returns its outputs.
  Value define(const Values& inputs);
  /// The value that the body returns, if it has a `return`.
  std::optional<Value> run_body();
  Declared read_declaration(const syntax::Parameter& result);
  Values check_results(const Value& returned);
  Values make_placeholders(const Values& inputs);
  std::optional<std::vector<ir::Value>> ask_class(const Values& inputs) const;

  // inline_kernels.cpp
  void add_kernel(const syntax::Kernel& kernel);
  void set_launch_argument(const std::string& name, const Value& value, ir::InlineKernel& kernel);
  void capture_names(ir::InlineKernel& kernel) const;

  Interpreter& interpreter_;
  Recorder& recorder_;
  const syntax::Statement& statement_;
  const syntax::Layer& definition_;
  /// Where the call is.
  ir::Location site_;
  Values arguments_;
  /// The positions of the arguments that are tensors.
  std::vector<std::size_t> inputs_;
  /// From each type that inputs were converted to for `@supports`, to the one that they had.
  std::map<Type, Type> original_types_;
  ir::PluginCall call_;
};

/// A build-time number, string or list of numbers; constants such as types go by their names.
std::optional<ir::Field> to_field(const Value& value);

}  // namespace netrun::frontend
