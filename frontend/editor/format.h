#pragma once

#include <string>

namespace netrun::editor {

/// Sets the spaces, the indentation and the blank lines, and keeps the author's line breaks and comments.
/// A syntax error is an `Error`, in which `name` stands for the text.
std::string format(const std::string& script, const std::string& name);

}  // namespace netrun::editor
