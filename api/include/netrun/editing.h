#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>

// Help with writing scripts.

namespace netrun {

/// The script with even spaces and indentation, and with its comments and line breaks kept. A syntax error is
/// an `Error`, in which `name` stands for the text.
std::string format_script(const std::string& script, const std::string& name = "<script>");

/// Whether formatting changes the file, which is then rewritten unless `only_check` is set.
bool format_file(const std::filesystem::path& path, bool only_check = false);

/// Speaks the Language Server Protocol until the editor says `exit` or the input ends. False unless the
/// editor had asked for `shutdown`.
bool serve_editor(std::istream& input, std::ostream& output);

}  // namespace netrun
