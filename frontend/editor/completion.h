#pragma once

#include "frontend/editor/queries.h"

namespace netrun::editor {

struct Completion {
  enum class Kind : std::uint8_t { layer, variable, constant, scope, weight };

  Kind kind = Kind::variable;
  /// Replaces the line from `column` up to the cursor.
  std::string text;
  int column = 0;
  Explanation explanation;
};

/// The names in scope, or after a dot those in a weight scope or an imported file.
std::vector<Completion> complete(const std::string& text, const std::filesystem::path& path, Position cursor);

}  // namespace netrun::editor
