#include "frontend/editor/text.h"

#include <algorithm>

namespace netrun::editor {
namespace {

int units_started_by(unsigned char byte) {
  if ((byte & 0xC0U) == 0x80U) return 0;
  return byte >= 0xF0U ? 2 : 1;
}

}  // namespace

int count_code_points(std::string_view text) {
  return static_cast<int>(std::ranges::count_if(text, [](char byte) { return units_started_by(byte) > 0; }));
}

std::size_t offset_of(std::string_view line, int column) {
  for (std::size_t offset = 0; offset < line.size(); ++offset) {
    if (units_started_by(line[offset]) > 0 && --column <= 0) return offset;
  }
  return line.size();
}

int to_utf16(std::string_view line, int column) {
  int units = 0;
  for (const char byte : line.substr(0, offset_of(line, column))) units += units_started_by(byte);
  return units;
}

int from_utf16(std::string_view line, int units) {
  int column = 1;
  for (std::size_t offset = 0; offset < line.size() && units > 0; ++offset) {
    units -= units_started_by(line[offset]);
    if (units_started_by(line[offset]) > 0) ++column;
  }
  return column;
}

std::vector<std::string> split_lines(std::string_view text) {
  std::vector<std::string> lines(1);
  for (const char byte : text) {
    if (byte == '\n') {
      lines.emplace_back();
    } else {
      lines.back() += byte;
    }
  }
  return lines;
}

}  // namespace netrun::editor
