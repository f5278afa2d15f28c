#pragma once

#include <deque>
#include <map>
#include <string>

#include "frontend/interpreter/interpreter.h"

namespace netrun::editor {

using frontend::syntax::Position;

struct Place {
  const frontend::File* file = nullptr;
  Position at;
};

using Visible = std::map<std::string, Place>;

/// Where a script's names are bound, going by its text alone, so also in layers that nothing calls.
struct Bindings {
  /// For each name in the script, by line and column: the nearest binding before it.
  std::map<std::pair<int, int>, Place> definitions;
  /// The names that are in scope where `cursor_name` stands.
  Visible at_cursor;
};

/// Stands in the text for the name that is being typed.
inline constexpr std::string_view cursor_name = "_cursor_";

/// `files` are the script and what it imports.
Bindings find_bindings(const std::deque<frontend::File>& files);

}  // namespace netrun::editor
