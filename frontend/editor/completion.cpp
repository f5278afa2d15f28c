#include "frontend/editor/completion.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/editor/text.h"
#include "frontend/operations/builtins.h"
#include "io/weight_names.h"

namespace netrun::editor {
namespace {

using frontend::Lexeme;
using frontend::Value;
using Kind = Completion::Kind;

/// What closes the brackets that `code` leaves open.
std::string closers_of(const std::string& code) {
  std::string closers;
  for (const Lexeme& lexeme : frontend::split_lexemes(code)) {
    if (lexeme.opens()) closers.insert(0, 1, ")]}"[std::string_view("([{").find(lexeme.text)]);
    if (lexeme.closes()) closers.erase(0, 1);
  }
  return closers;
}

/// A line that is being typed seldom parses, so this tries the likely ways to finish it. `head` ends in
/// `cursor_name`.
std::unique_ptr<Analysis> analyse_finished(std::vector<std::string> lines, const std::filesystem::path& path,
                                           int line, const std::string& head, const std::string& tail) {
  const std::string closed = head + closers_of(head);
  const std::string whole = head + tail;
  for (const std::string& finished :
       {whole, whole + closers_of(whole), closed, closed + " = 0", closed + " {}"}) {
    lines[line - 1] = finished;
    auto analysis = std::make_unique<Analysis>(fmt::to_string(fmt::join(lines, "\n")), path);
    if (!analysis->file().statements.empty()) return analysis;
  }
  return nullptr;
}

Completion offer(const std::string& name, const Value& value, int column) {
  return {frontend::is_callable(value) ? Kind::layer : Kind::constant, name, column, explain(value)};
}

using Offers = std::map<std::string, Completion>;

void add_weights(Offers& offers, const frontend::Scope& scope, int column) {
  const std::string prefix = scope.path.empty() ? "" : scope.path + '.';
  for (const auto& [path, tensor] : scope.weights->tensors()) {
    if (!path.starts_with(prefix)) continue;
    const std::size_t end = path.find('.', prefix.size());
    const std::string text = io::spell_part(path.substr(prefix.size(), end - prefix.size()));
    // A subscript replaces the dot too.
    offers[text] = {end == std::string::npos ? Kind::weight : Kind::scope, text,
                    text.starts_with('[') ? column - 1 : column,
                    explain(frontend::Scope{scope.weights, path.substr(0, end)})};
  }
}

void add_members(Offers& offers, const Value& owner, int column) {
  if (const auto* scope = owner.as<frontend::Scope>()) add_weights(offers, *scope, column);
  if (const auto* module = owner.as<frontend::Module>()) {
    for (const auto& [name, value] : module->file->declared) offers[name] = offer(name, value, column);
  }
}

void add_names(Offers& offers, const Analysis* analysis, int column) {
  for (const auto& [name, value] : frontend::global_names()) {
    if (!name.starts_with('_')) offers[name] = offer(name, value, column);
  }
  if (analysis == nullptr) return;
  const frontend::Names& declared = analysis->file().declared;
  for (const auto& [name, place] : analysis->bindings().at_cursor) {
    offers[name] = declared.contains(name) ? offer(name, declared.at(name), column)
                                           : Completion{Kind::variable, name, column};
  }
}

}  // namespace

std::vector<Completion> complete(const std::string& text, const std::filesystem::path& path,
                                 Position cursor) {
  const std::vector<std::string> lines = split_lines(text);
  const std::string& line = lines.at(cursor.line - 1);
  std::size_t start = offset_of(line, cursor.column);
  std::size_t end = start;
  while (start > 0 && io::is_name_character(line[start - 1])) --start;
  while (end < line.size() && io::is_name_character(line[end])) ++end;
  const std::string before = line.substr(0, start);
  const std::string head = before + std::string(cursor_name);
  const int column = count_code_points(before) + 1;
  const std::vector<Lexeme> typed = frontend::split_lexemes(head);
  if (typed.back().text != cursor_name) return {};  // In a comment or a string.

  const std::unique_ptr<Analysis> analysis =
      analyse_finished(lines, path, cursor.line, head, line.substr(end));
  Offers offers;
  if (typed.size() < 2 || typed[typed.size() - 2].text != ".") {
    add_names(offers, analysis.get(), column);
  } else if (const auto name = analysis ? analysis->word_at({cursor.line, column}) : std::nullopt) {
    for (const Value& owner : analysis->owners_of(*name).values) add_members(offers, owner, column);
  }
  std::vector<Completion> completions;
  for (auto& [name, completion] : offers) completions.push_back(std::move(completion));
  return completions;
}

}  // namespace netrun::editor
