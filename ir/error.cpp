#include <fmt/format.h>
#include <netrun/error.h>

#include <utility>

namespace netrun {
namespace {

std::string place(const Diagnostic& diagnostic) {
  if (diagnostic.file.empty()) return {};
  if (diagnostic.line == 0) return fmt::format("{}: ", diagnostic.file);
  if (diagnostic.column == 0) return fmt::format("{}:{}: ", diagnostic.file, diagnostic.line);
  return fmt::format("{}:{}:{}: ", diagnostic.file, diagnostic.line, diagnostic.column);
}

/// Repeats the line's tabs, so that the caret lines up however wide the terminal draws them.
std::string caret_under(std::string_view line, int column) {
  std::string indent;
  for (const char byte : line) {
    if (std::cmp_greater_equal(indent.size() + 1, column)) break;
    const bool continues_code_point = (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
    if (!continues_code_point) indent += byte == '\t' ? '\t' : ' ';
  }
  return indent + '^';
}

std::string join(const std::vector<Diagnostic>& diagnostics) {
  std::string text;
  for (const Diagnostic& diagnostic : diagnostics) {
    if (!text.empty()) text += '\n';
    text += to_string(diagnostic);
  }
  return text;
}

}  // namespace

std::string to_string(const Diagnostic& diagnostic) {
  const char* severity = diagnostic.severity == Diagnostic::Severity::error ? "error" : "warning";
  std::string text = fmt::format("{}{}: {}", place(diagnostic), severity, diagnostic.message);
  if (!diagnostic.source_line.empty()) {
    text += "\n  " + diagnostic.source_line;
    if (diagnostic.column > 0) text += "\n  " + caret_under(diagnostic.source_line, diagnostic.column);
  }
  for (const std::string& note : diagnostic.notes) text += "\n  note: " + note;
  return text;
}

Error::Error(const std::string& message) : Error(Diagnostic{.message = message}) {}

Error::Error(Diagnostic diagnostic) : Error(std::vector<Diagnostic>{std::move(diagnostic)}) {}

Error::Error(std::vector<Diagnostic> diagnostics)
    : std::runtime_error(join(diagnostics)), diagnostics_(std::move(diagnostics)) {}

}  // namespace netrun
