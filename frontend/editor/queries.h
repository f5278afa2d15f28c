#pragma once

#include "frontend/editor/analysis.h"

// What an editor asks about a script.

namespace netrun::editor {

/// Plain text in two parts.
struct Explanation {
  std::string code;
  std::string comment;
};

/// A layer's signature and the comment above it; for any other value, its type and shape, or itself.
Explanation explain(const frontend::Value& value);
/// Of all the values that the name took. Empty if there is nothing to say.
Explanation hover(const Analysis& analysis, Position at);

std::optional<Place> find_definition(const Analysis& analysis, Position at);

struct Hint {
  Position at;
  std::string label;
};

/// The types and shapes of the tensors that statements bind, where the script does not state them.
std::vector<Hint> shape_hints(const Analysis& analysis);

}  // namespace netrun::editor
