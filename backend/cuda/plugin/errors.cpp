// NVRTC reports an error as `path(line): error: message`, then the line without its indentation, then a
// caret. Under a `#line` directive, path and line are the script's.

#include "backend/cuda/plugin/errors.h"

#include <algorithm>
#include <charconv>
#include <sstream>

namespace netrun::backend::cuda {
namespace {

using Lines = std::vector<std::string>;

Lines split_lines(const std::string& text) {
  Lines lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

int number_at(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// Where the script's text lies in a source.
struct Directive {
  std::string path;
  int line = 0;
  /// The lines after it.
  std::span<const std::string> text;
};

std::vector<Directive> find_directives(const Lines& source) {
  constexpr std::string_view start = "#line ";
  std::vector<Directive> directives;
  for (auto line = source.begin(); line != source.end(); ++line) {
    const std::size_t open = line->find('"');
    if (!line->starts_with(start) || open == std::string::npos) continue;
    directives.push_back({line->substr(open + 1, line->size() - open - 2),
                          number_at(std::string_view(*line).substr(start.size())),
                          {line + 1, source.end()}});
  }
  return directives;
}

/// `log` starts at the line that may report one.
std::optional<Diagnostic> read_error(std::span<const std::string> log,
                                     std::span<const Directive> directives) {
  const std::string& head = log.front();
  const Directive* nearest = nullptr;
  int line = 0;
  for (const Directive& directive : directives) {
    if (!head.starts_with(directive.path + '(')) continue;
    line = number_at(std::string_view(head).substr(directive.path.size() + 1));
    if (directive.line <= line && (nearest == nullptr || directive.line > nearest->line))
      nearest = &directive;
  }
  if (nearest == nullptr) return std::nullopt;
  const std::size_t kind = head.find("): ", nearest->path.size());
  const std::size_t colon = head.find(": ", kind + 3);
  if (colon == std::string::npos || head.substr(kind, colon - kind).find("error") == std::string::npos)
    return std::nullopt;

  Diagnostic error{.message = head.substr(colon + 2), .file = nearest->path, .line = line, .column = 1};
  if (line - nearest->line < std::ssize(nearest->text))
    error.source_line = nearest->text[line - nearest->line];
  for (std::size_t i = 2; i < log.size() && !log[i].empty(); ++i) {
    const std::size_t caret = log[i].find_first_not_of(" \t");
    if (caret == std::string::npos || log[i].substr(caret) != "^") continue;
    const std::size_t indentation = error.source_line.find_first_not_of(" \t");
    if (indentation != std::string::npos)
      error.column =
          std::max(1, static_cast<int>(indentation + caret - log[i - 1].find_first_not_of(" \t")) + 1);
    for (const std::string& note : log.subspan(1, i - 2))
      error.notes.push_back(note.substr(std::min(note.find_first_not_of(' '), note.size())));
    break;
  }
  return error;
}

}  // namespace

std::vector<Diagnostic> script_errors(const std::string& source, const std::string& log) {
  const Lines source_lines = split_lines(source);
  const std::vector<Directive> directives = find_directives(source_lines);
  if (directives.empty()) return {};
  Lines log_lines = split_lines(log);
  std::vector<Diagnostic> errors;
  for (std::size_t i = 0; i < log_lines.size(); ++i) {
    if (auto error = read_error(std::span(log_lines).subspan(i), directives))
      errors.push_back(std::move(*error));
  }
  if (!errors.empty()) return errors;
  // The fault showed in a header, or in ptxas.
  std::erase(log_lines, "");
  return {{.message = "this CUDA text does not compile",
           .file = directives.back().path,
           .line = directives.back().line,
           .column = 1,
           .notes = log_lines}};
}

}  // namespace netrun::backend::cuda
