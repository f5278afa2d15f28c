#include "frontend/onnx/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/error.h>

#include <algorithm>

#include "frontend/parser/lexemes.h"
#include "frontend/session.h"
#include "io/file.h"

namespace netrun::onnx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_alphanumeric(char c) { return is_digit(c) || is_upper(c) || is_lower(c); }

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

/// Each run of other characters becomes one underscore, except at the ends.
std::string letters_and_digits(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (is_alphanumeric(c)) {
      result += c;
    } else if (!result.empty() && result.back() != '_') {
      result += '_';
    }
  }
  if (result.ends_with('_')) result.pop_back();
  return result;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char c) { return c < 0x20 || c == 0x7f; }, '?');
  try {
    return io::clean_text(result, {});
  } catch (const Error&) {
    std::ranges::replace_if(result, [](unsigned char c) { return c >= 0x80; }, '?');
    return result;
  }
}

std::string identifier(std::string_view text) {
  const std::string name = letters_and_digits(text);
  return !name.empty() && is_digit(name[0]) ? 'x' + name : name;
}

std::string snake_case(std::string_view name) {
  std::string result;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && is_upper(name[i]) && is_lower(name[i - 1])) result += '_';
    result += is_upper(name[i]) ? static_cast<char>(name[i] - 'A' + 'a') : name[i];
  }
  return result;
}

bool is_reserved(const std::string& name) {
  return frontend::is_keyword(name) || name == "true" || name == "false" || name == "none" ||
         frontend::is_library_constant(name);
}

bool is_builtin(const std::string& name) {
  static const std::set<std::string> words{"const",  "dim", "input", "output", "weights", "precision",
                                           "import", "as",  "layer", "plugin", "cuda"};
  return words.contains(name) || is_reserved(name) || frontend::is_library_name(name);
}

std::string claim_name(const std::string& stem, std::set<std::string>& taken) {
  std::string name = stem;
  for (int count = 2; is_reserved(name) || !taken.insert(name).second; ++count)
    name = fmt::format("{}_{}", stem, count);
  return name;
}

std::vector<std::string> path_parts(std::string_view path) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(path, "./")) {
    if (std::string clean = letters_and_digits(part); !clean.empty()) parts.push_back(std::move(clean));
  }
  return parts;
}

std::string join_path(const std::vector<std::string>& parts) {
  return fmt::format("{}", fmt::join(parts, "."));
}

bool is_number(std::string_view part) { return !part.empty() && std::ranges::all_of(part, is_digit); }

std::string scope_text(std::string root, std::string_view path) {
  for (const std::string& part : path_parts(path)) {
    const bool is_index = is_number(part) && part.size() < 10 && (part == "0" || part[0] != '0');
    root += identifier(part) == part ? '.' + part
            : is_index               ? '[' + part + ']'
                                     : fmt::format("[\"{}\"]", part);
  }
  return root;
}

bool is_made_up(std::string_view name) {
  return name.starts_with("onnx::") || name.starts_with('/') || name.starts_with("val_") || is_number(name);
}

std::string scope_of_node_name(std::string_view name) {
  const std::vector<std::string_view> modules = split(name, "/");
  std::string path;
  for (std::size_t i = 0; i + 1 < modules.size(); ++i) {
    // The member of a numbered container repeats the container's name.
    const bool is_repeated =
        i + 2 < modules.size() && modules[i + 1].starts_with(std::string(modules[i]) + '.');
    if (!is_repeated) path += fmt::format("{}.", modules[i]);
  }
  return join_path(path_parts(path));
}

std::string scope_of_name_list(std::string_view list) {
  const std::vector<std::string_view> names = split(list, ",");
  return names.size() < 2 ? "" : join_path(path_parts(names[names.size() - 2]));
}

}  // namespace netrun::onnx
