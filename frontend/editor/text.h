#pragma once

#include <string>
#include <string_view>
#include <vector>

// Columns in UTF-8 text. The front end counts code points from 1, and editors count UTF-16 units from 0.

namespace netrun::editor {

int count_code_points(std::string_view text);
/// Of a column, or the line's size if it is past the end.
std::size_t offset_of(std::string_view line, int column);
int to_utf16(std::string_view line, int column);
int from_utf16(std::string_view line, int units);

/// At least one, without their newlines.
std::vector<std::string> split_lines(std::string_view text);

}  // namespace netrun::editor
