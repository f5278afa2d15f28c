#include "ir/location.h"

#include <fmt/format.h>

#include <string_view>
#include <utility>

namespace netrun::ir {
namespace {

/// Runaway recursion would otherwise bury the message under its own chain of calls.
constexpr int max_calls_shown = 12;
/// A longer line is a program's work, and a copy for each of its errors could fill the memory.
constexpr std::size_t max_line_shown = 2000;

std::string_view line_of(std::string_view text, int line) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  for (int skipped = 1; skipped < line; ++skipped) {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  text = text.substr(0, text.find('\n'));
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text.size() <= max_line_shown ? text : std::string_view();
}

std::vector<std::string> chain_of_calls(const Location& where) {
  std::vector<std::string> notes;
  int calls = 0;
  for (const Location* inner = &where; inner->caller && inner->caller->source; inner = inner->caller.get()) {
    if (++calls > max_calls_shown) continue;
    const Location& call = *inner->caller;
    notes.push_back(
        fmt::format("in {}, called at {}:{}:{}", inner->layer, call.source->path, call.line, call.column));
  }
  if (calls > max_calls_shown) notes.push_back(fmt::format("and {} more calls", calls - max_calls_shown));
  return notes;
}

}  // namespace

Diagnostic diagnose(const Location& where, std::string message) {
  Diagnostic diagnostic{.message = std::move(message)};
  if (!where.source) return diagnostic;
  diagnostic.file = where.source->path;
  diagnostic.line = where.line;
  diagnostic.column = where.column;
  if (where.line > 0) diagnostic.source_line = line_of(where.source->text, where.line);
  diagnostic.notes = chain_of_calls(where);
  return diagnostic;
}

}  // namespace netrun::ir
