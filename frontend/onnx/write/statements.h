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
  /// The lines that open a loop over blocks that are alike, which comes after this statement.
  std::vector<std::string> opens;
  /// Whether it stands in such a loop.
  bool is_repeated = false;
  /// Whether a later statement assigns to the same variable, as such a loop does.
  bool is_provisional = false;
};

std::vector<Statement> form_statements(const Script& script);

/// Writes each run of blocks that differ only in their weights as a loop. Takes names from the script.
std::vector<Statement> roll_blocks(Script& script, std::vector<Statement> statements);

/// Names for the long extents that the script mentions more than once, taken from the script.
std::map<Extent, std::string> name_extents(Script& script);

/// The variable of each input and of each value that a statement defines. A name is used again once its
/// last holder is no longer needed.
std::map<Value, std::string> name_variables(const Script& script, const std::vector<Statement>& statements);

/// A name for a value, from its module or from its name in the model.
std::string stem_for(const Value& value);
std::string stem_for_scope(const std::string& scope);

}  // namespace netrun::onnx
