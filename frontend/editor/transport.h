#pragma once

#include <filesystem>
#include <iosfwd>
#include <optional>
#include <string>

// The Language Server Protocol's framing of messages, and its names for files.

namespace netrun::editor {

/// Nothing at the end of the input. A broken header is an `Error`, since no later message could be found.
std::optional<std::string> read_message(std::istream& input);
void write_message(std::ostream& output, const std::string& body);

/// A document that is no file keeps its URI as its name.
std::filesystem::path path_of(const std::string& uri);
std::string uri_of(const std::filesystem::path& path);

}  // namespace netrun::editor
