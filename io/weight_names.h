#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <string>

// How a script spells the parts of a weight's dotted name.

namespace netrun::io {

inline bool is_name_character(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '_';
}

/// Whether the part is an integer as a subscript would write it.
inline bool is_numbered(const std::string& part) {
  return !part.empty() && part.size() < 10 && part.find_first_not_of("0123456789") == std::string::npos &&
         (part == "0" || part[0] != '0');
}

/// `conv1`, `[0]` or `["any-name"]`.
inline std::string spell_part(const std::string& part) {
  if (is_numbered(part)) return fmt::format("[{}]", part);
  const bool is_name =
      !part.empty() && std::ranges::all_of(part, is_name_character) && std::isdigit(part[0]) == 0;
  return is_name ? part : fmt::format("[{:?}]", part);
}

}  // namespace netrun::io
