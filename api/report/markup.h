#pragma once

#include <string>
#include <string_view>

namespace netrun::report {

/// Text for an element or a quoted attribute of HTML or XML. Control characters become spaces.
inline std::string escape(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (std::string_view("&<>\"'").find(character) != std::string_view::npos) {
      escaped += "&#" + std::to_string(character) + ';';
    } else {
      escaped += static_cast<unsigned char>(character) < ' ' ? ' ' : character;
    }
  }
  return escaped;
}

}  // namespace netrun::report
