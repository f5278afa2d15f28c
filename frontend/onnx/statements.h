#pragma once

#include "frontend/onnx/script.h"

namespace netrun::onnx {

/// One assignment. The values that it alone uses are written into its code, as far as that reads well.
struct Statement {
  Value value;
  Code code;
  /// The repeated part of the model that it belongs to, such as `encoder.layer.3`; may be empty.
  std::string block;
  /// What a person might call the result.
  std::string stem;
  /// Takes the place of `code` for a branch or a loop.
  std::optional<Control> control;
};

std::vector<Statement> form_statements(const Script& script);

/// The variable of each input and of each value that a statement defines. A name is used again once its
/// last holder is no longer needed.
std::map<Value, std::string> name_variables(const Script& script, const std::vector<Statement>& statements);

/// A name for a value, from its module or from its name in the model.
std::string stem_for(const Value& value);
std::string stem_for_scope(const std::string& scope);

}  // namespace netrun::onnx
