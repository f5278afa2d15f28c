#pragma once

#include "frontend/onnx/builder.h"
#include "frontend/onnx/model.h"

namespace netrun::onnx {

/// The user's own code for operators: the script of layers, and the registered plugin classes.
class Suppliers {
 public:
  Suppliers(Builder& builder, Script& script) : builder_(builder), script_(script) {}

  /// A layer takes the place of any operator of its name.
  bool has_layer(const Node& node) const;
  std::vector<Value> call_layer(const Node& node, const std::vector<Value>& inputs);

  /// A class serves only an operator that is otherwise unknown. The script gets its declaration.
  static bool has_plugin(const Node& node);
  std::vector<Value> call_plugin(const Node& node, const std::vector<Value>& inputs);

 private:
  std::vector<Value> call_by_name(std::string name, const Node& node, const std::vector<Value>& inputs);

  Builder& builder_;
  Script& script_;
};

}  // namespace netrun::onnx
